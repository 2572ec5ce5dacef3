import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import * as https from 'node:https';
import { text as readText } from 'node:stream/consumers';
import type { KeyPair } from '../src/pki/create.js';

export interface ApiResponse<Body = unknown> {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
  /** Parsed if it is JSON. Its type is the caller's word, and is not checked. */
  readonly body: Body;
}

export interface ApiRequest {
  readonly method?: string;
  /** Sent as JSON; for PATCH, as a merge patch. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly token?: string;
  readonly certificate?: KeyPair;
  readonly ca: string;
  readonly agent?: https.Agent;
}

/** One request with nothing of kubecred's in its way, so that it can judge kubecred. */
export async function sendRequest<Body = unknown>(url: string, options: ApiRequest): Promise<ApiResponse<Body>> {
  const { method = 'GET', body, token, certificate, ca, agent = false } = options;
  const payload = body === undefined ? undefined : JSON.stringify(body);
  const headers = {
    ...(payload && {
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'content-length': Buffer.byteLength(payload),
    }),
    ...(token && { authorization: `Bearer ${token}` }),
    ...options.headers,
  };
  const tls = { ca, cert: certificate?.cert, key: certificate?.key.reveal() };
  const request = https.request(url, { method, headers, agent, ...tls, signal: AbortSignal.timeout(60_000) });
  const [response] = (await once(request.end(payload), 'response')) as [IncomingMessage];
  const text = await readText(response);
  const isJson = text !== '' && response.headers['content-type']?.startsWith('application/json');
  return { status: response.statusCode ?? 0, headers: response.headers, text, body: isJson ? JSON.parse(text) : text };
}

/** The body of a request that has to succeed. */
export async function bodyOf<Body>(pending: Promise<ApiResponse<Body>>): Promise<Body> {
  const { status, text, body } = await pending;
  if (status >= 300) throw new Error(`The API server answered ${status}: ${text}`);
  return body;
}
