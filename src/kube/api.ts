import * as v from 'valibot';
import { parseJson } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { MIB } from '../core/files.js';
import { readUpTo } from '../core/streams.js';
import { withDeadline } from '../core/wait.js';
import type { HeaderMap, Reply } from '../transport/exchange.js';
import { requestTimeoutError } from '../client/follow.js';
import type { Session } from '../client/session.js';
import { statusError } from '../client/status.js';

export interface ApiCall {
  /** GET by default, or POST with a body. */
  readonly method?: string;
  /** Build it with {@link apiPath}. */
  readonly path: string;
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly headers?: HeaderMap;
  readonly signal?: AbortSignal;
  /** Milliseconds for the whole answer, once logged in. 30 s by default. */
  readonly timeout?: number;
  /** Bytes. 64 MiB by default. */
  readonly limit?: number;
}

export interface ApiAnswer extends Pick<Reply, 'status' | 'headers'> {
  readonly body: Buffer;
  /** False if the body was cut at the limit. */
  readonly complete: boolean;
}

/** A template tag that keeps each value one piece of text: apiPath`/api/v1/namespaces/${name}`. */
export function apiPath(parts: TemplateStringsArray, ...values: readonly (string | number)[]): string {
  const escaped = values.map((value) => {
    // No escaping stops a URL from treating these as steps through the path.
    if (value !== '.' && value !== '..') return encodeURIComponent(value);
    throw new KubecredError('usage', `"${value}" is not a valid name`, { fix: 'Use the name of an object.' });
  });
  return String.raw({ raw: parts }, ...escaped);
}

/** One call, bounded in time and size. Any status is a result. */
export async function askApi(session: Session, call: ApiCall): Promise<ApiAnswer> {
  const { path, timeout = 30_000, limit = 64 * MIB } = call;
  const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
  const method = call.method ?? (body ? 'POST' : 'GET');
  const headers = { ...(body && { 'content-type': 'application/json' }), ...call.headers };
  await session.credentials.get(call.signal);
  const timedOut = (): Error => requestTimeoutError(session.route, timeout);
  return withDeadline(timeout, timedOut, call.signal, async (signal) => {
    const reply = await session.request({ method, path, headers, body, signal });
    const { bytes, complete } = await readUpTo(reply.body, limit).finally(() => reply.body.destroy());
    return { status: reply.status, headers: reply.headers, body: bytes, complete };
  });
}

/** One call that has to succeed. Any other status is an error with that `status`, such as `not-found` or `conflict`. */
export async function callApi<Schema extends v.GenericSchema>(
  session: Session,
  call: ApiCall,
  schema: Schema,
): Promise<v.InferOutput<Schema>> {
  const { status, body, complete } = await askApi(session, call);
  if (status < 200 || status > 299) throw statusError(session, status, body);
  const parsed = complete ? v.safeParse(schema, parseJson(body.toString())) : undefined;
  if (parsed?.success) return parsed.output;
  const problem = parsed ? 'not what a Kubernetes API server sends' : 'over the size limit';
  throw new KubecredError('api-response-invalid', `the answer to ${call.path} is ${problem}`, {
    origin: session.target.endpoint.origin,
    fix: 'Check that server is the address of the API server, and not of a dashboard or a login page.',
  });
}
