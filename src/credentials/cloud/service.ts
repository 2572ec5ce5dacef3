// Requests to a cloud's token services. Each ends in an answer, `cloud-login-refused` or `cloud-unreachable`.
import * as v from 'valibot';
import { formatDuration } from '../../core/duration.js';
import { isMapping, parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { redact } from '../../core/redact.js';
import { printable } from '../../core/text.js';
import { sleep, withDeadline } from '../../core/wait.js';
import type { PemSource } from '../../kubeconfig/target.js';
import { secretValues } from '../exec/call.js';
import { callService, type ServiceReply, type SharedPools } from '../http.js';
import { type CloudContext, invalidError } from './context.js';

type Fields = Readonly<Record<string, string | undefined>>;

export interface CloudRequest {
  /** Its name in messages. */
  readonly service: string;
  readonly url: string | URL;
  /** By default POST with a body, and otherwise GET. */
  readonly method?: string;
  readonly query?: Fields;
  readonly headers?: Fields;
  readonly form?: Fields;
  readonly json?: Readonly<Record<string, unknown>>;
  /** For a metadata server. Through a proxy, the one that answered would be that of the proxy's machine. */
  readonly isDirect?: boolean;
  /** Milliseconds, for an address at which there may be nothing. */
  readonly timeout?: number;
  readonly certificateAuthority?: PemSource;
  readonly pools?: SharedPools;
  /** What to do about a refusal. */
  readonly fix: string;
}

/** What fits in a header. */
export const tokenSchema = v.pipe(v.string(), v.regex(/^[!-~]+$/));

// The vendors' programs also repeat a request that was throttled or met a server error.
const PAUSES_MS = [100, 400];

function given(fields: Fields = {}): [string, string][] {
  return Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]));
}

function urlOf({ service, url: written, query }: CloudRequest): URL {
  const url = URL.parse(String(written));
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw invalidError(
      `the address of ${service} is not a URL`,
      'Correct it in the settings. It starts with https://.',
    );
  }
  for (const [name, value] of given(query)) url.searchParams.set(name, value);
  return url;
}

function unreachableError(request: CloudRequest, evidence: string, status?: number): KubecredError {
  return new KubecredError('cloud-unreachable', `${request.service} at ${urlOf(request).host} is not available`, {
    evidence: [evidence],
    details: { status },
    fix: request.isDirect
      ? 'Check that this machine runs in that cloud, and try again.'
      : "Check the network, HTTPS_PROXY and the trusted CAs, and try again. A proxy's own CA must be among them.",
  });
}

/** A service may quote what it was sent. */
function secretsOf({ headers, form, json }: CloudRequest): string[] {
  const fields = [...given(form), ...Object.entries(json ?? {}).map(([name, value]) => [name, String(value)])];
  const inHeaders = given(headers).flatMap(([name, value]) =>
    /authorization|token|secret|identity/i.test(name) ? value.replace(/^\w+ /, '') : [],
  );
  const secrets = [...secretValues(fields), form?.assertion, form?.client_assertion, ...inHeaders];
  const isSecret = (value: string | undefined): value is string => value !== undefined && !value.startsWith('urn:');
  return secrets.filter(isSecret).flatMap((value) => [value, String(new URLSearchParams({ '': value })).slice(1)]);
}

/** Reads an error of OAuth (RFC 6749, section 5.2), or of Google's, AWS's or DigitalOcean's API. */
function refusedError(request: CloudRequest, { status, text }: ServiceReply): KubecredError {
  const body = parseJson(text);
  const fields = isMapping(body) ? (isMapping(body.error) ? body.error : body) : { message: text };
  const first = (...names: readonly string[]): string | undefined => {
    const value = names.map((name) => fields[name]).find((each) => typeof each === 'string');
    return value && printable(redact(value, secretsOf(request)).trim().split(/\r?\n/)[0] ?? '', 400);
  };
  const [reason, message] = [first('error', 'status', 'id'), first('error_description', 'message', 'Message')];
  return new KubecredError('cloud-login-refused', `${request.service} refused the request for credentials`, {
    evidence: [`It answered: ${[`HTTP ${status}`, reason, message].filter(Boolean).join(': ')}`],
    details: { status, reason, message },
    fix: request.fix,
  });
}

async function send(request: CloudRequest, { host, signal }: CloudContext): Promise<ServiceReply> {
  const { form, json, timeout = 0, certificateAuthority, pools } = request;
  const body = form ? String(new URLSearchParams(given(form))) : json && JSON.stringify(json);
  const type = form ? 'application/x-www-form-urlencoded' : json && 'application/json';
  const headers = given({ 'content-type': type, ...request.headers });
  if (headers.some(([name, value]) => !/^[\w-]+$/.test(name) || !/^[ -~]*$/.test(value))) {
    const fix = 'Write the token alone, on one line.';
    throw invalidError(`a header for ${request.service} holds a character that is not allowed`, fix);
  }
  const url = urlOf(request);
  const outgoing = {
    method: request.method ?? (body ? 'POST' : 'GET'),
    headers: Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value])),
    body: body ? Buffer.from(body) : undefined,
    certificateAuthority,
    pools,
  };
  const caller = request.isDirect ? { ...host, env: { ...host.env, NO_PROXY: '*' } } : host;
  const timedOut = (): Error =>
    new KubecredError('request-timeout', `It did not answer within ${formatDuration(timeout)}`, { fix: '' });
  host.onEvent?.({ step: 'credential', message: `asking ${request.service} at ${url.host}` });
  return withDeadline(timeout, timedOut, signal, (limited) =>
    callService(url, { ...outgoing, signal: limited }, caller),
  ).catch((error: unknown) => {
    throw error instanceof KubecredError && !signal.aborted ? unreachableError(request, error.message) : error;
  });
}

/** Resolves with an answer that reports success. */
export async function askCloud(request: CloudRequest, context: CloudContext): Promise<ServiceReply> {
  const isPassing = ({ status }: ServiceReply): boolean => status === 429 || status >= 500;
  let reply = await send(request, context);
  for (const pause of PAUSES_MS) {
    if (!isPassing(reply)) break;
    await sleep(pause, context.signal);
    reply = await send(request, context);
  }
  const { status, text } = reply;
  // It comes from a proxy or a captive portal, so it says nothing about the credentials.
  const isPage = /^\s*<(?:!doctype|html|head|body)/i.test(text);
  if (isPage) throw unreachableError(request, `It answered HTTP ${status} with a web page`, status);
  if (status < 300) return reply;
  if (status < 400 || isPassing(reply)) throw unreachableError(request, `It answered HTTP ${status}`, status);
  throw refusedError(request, reply);
}

/** Resolves with the JSON of the answer. */
export async function askCloudFor<Schema extends v.GenericSchema>(
  schema: Schema,
  request: CloudRequest,
  context: CloudContext,
): Promise<v.InferOutput<Schema>> {
  const { status, text } = await askCloud(request, context);
  const parsed = v.safeParse(schema, parseJson(text));
  if (parsed.success) return parsed.output;
  throw unreachableError(request, `It answered HTTP ${status}, but not with what was asked for`, status);
}
