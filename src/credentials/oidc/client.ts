// The one HTTP client of an issuer, for single sign-on and for the kubeconfig's auth-provider.
import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import { Secret } from '../../core/secret.js';
import { printable } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { readPem } from '../../kubeconfig/named-files.js';
import type { PemSource } from '../../kubeconfig/target.js';
import { basicAuthorization } from '../../transport/proxy.js';
import { callService, type ServiceReply, type ServiceRequest } from '../http.js';
import { expandPath } from '../plugin-flags.js';
import { connectionError, invalidIssuerError, oidcError, outageError, refusalError } from './errors.js';
import type { ClientSettings } from './settings.js';

export type Form = Readonly<Record<string, string>>;

/** Where a client names itself and gives its secret (RFC 6749, section 2.3.1). */
type SecretPlace = 'header' | 'form';

export interface Client {
  /** Milliseconds by which the issuer's clock is ahead of the host's, or 0 if the two agree. */
  clockOffset(): number;
  get(url: string, signal?: AbortSignal): Promise<ServiceReply>;
  /** As `get`, but it follows redirects and returns the JSON of a success. `name` is for errors. */
  getDocument(url: string, name: string, signal?: AbortSignal): Promise<unknown>;
  /** The discovery document, not yet checked (OpenID Connect Discovery, section 4). */
  getMetadata(signal: AbortSignal): Promise<unknown>;
  /** Sends a form as the client, and returns the text of a success. */
  post(url: string, form: Form, signal?: AbortSignal, first?: SecretPlace): Promise<string>;
}

// A Date header has whole seconds, and takes time to arrive.
const CLOCK_NOISE_MS = 5000;
// As in Go's net/http.
const MAX_REDIRECTS = 10;
const SECRET_FIELDS = ['refresh_token', 'token', 'subject_token', 'password', 'code', 'device_code'];

/** Errors about the grant, which show that the issuer has accepted the client. */
const GRANT_ERRORS = /^(?:invalid_grant|invalid_scope|access_denied|authorization_pending|slow_down|expired_token)$/;
const OTHER_ERRORS = /^(?:invalid_\w+|unauthorized_client|unsupported_\w+|(?:login|consent|interaction)_required)$/;

const refusalSchema = v.object({ error: v.string(), error_description: v.nullish(v.string(), '') });
type Refusal = v.InferOutput<typeof refusalSchema>;

/** Nothing for a failure that can be a proxy's, which must not end a login. */
function parseRefusal({ status, text }: ServiceReply): Refusal | undefined {
  const parsed = v.safeParse(refusalSchema, parseJson(text));
  if (!parsed.success) return undefined;
  const { error } = parsed.output;
  // Dex answers so when its connector cannot refresh, as after the user's session there has ended.
  if (status === 500 && error === 'invalid_request') return parsed.output;
  if (isOutage(status)) return undefined;
  const isOwnWord = (status === 400 || status === 401) && /^[a-z]+(?:_[a-z]+)+$/.test(error);
  return isOwnWord || GRANT_ERRORS.test(error) || OTHER_ERRORS.test(error) ? parsed.output : undefined;
}

function isOutage(status: number): boolean {
  return status >= 500 || status === 429 || status === 408;
}

async function loadCa({ certificateAuthorities }: ClientSettings, host: Host): Promise<PemSource | undefined> {
  const read = (source: PemSource): Promise<string> =>
    readPem('ca', 'file' in source ? { ...source, file: expandPath(source.file, host) } : source);
  const blocks = await Promise.all(certificateAuthorities.map(read));
  const origin = certificateAuthorities[0]?.origin;
  return blocks.length > 0 ? { data: new Secret(blocks.join('\n')), origin } : undefined;
}

async function loadClientSecret(settings: ClientSettings, host: Host): Promise<string | undefined> {
  const file = settings.clientSecretFile;
  if (!file) return settings.clientSecret?.reveal();
  // The path is not shown: people paste the secret in its place.
  const unreadable = (problem: string): KubecredError =>
    oidcError(
      settings,
      'oidc-secret-unreadable',
      `cannot read the file of --oidc-client-secret-file: ${problem}`,
      "Write the client's secret into a file that only you can read, and give its full path.",
    );
  const bytes = await readLimited(expandPath(file, host), MIB).catch((error: unknown) => {
    throw unreadable(fileProblem(error));
  });
  return decodeText(bytes).trim() || Promise.reject(unreadable('it is empty'));
}

/** The client is named in one place only, since Okta refuses a request that names it in both. */
function formatPost(form: Form, id: string, secret: string | undefined, place: SecretPlace): ServiceRequest {
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  const encode = (fields: Form): Buffer => Buffer.from(String(new URLSearchParams(fields)));
  if (place === 'form') {
    const body = encode({ ...form, client_id: id, ...(secret && { client_secret: secret }) });
    return { method: 'POST', headers, body };
  }
  const login = { username: encodeURIComponent(id), password: new Secret(encodeURIComponent(secret ?? '')) };
  return { method: 'POST', headers: { ...headers, authorization: basicAuthorization(login) }, body: encode(form) };
}

/** Reads the client's files. The issuer is reached with its own CA, never the cluster's. */
export async function loadClient(settings: ClientSettings, host: Host): Promise<Client> {
  const trust = { certificateAuthority: await loadCa(settings, host), insecure: settings.insecure };
  const secret = await loadClientSecret(settings, host);
  const ownHeaders = Object.entries(settings.headers).map(([name, value]) => [name.toLowerCase(), value]);
  const common = { accept: 'application/json', 'user-agent': `kubecred/${VERSION}`, ...Object.fromEntries(ownHeaders) };
  // Only an auth-provider can have an issuer on plain http.
  const protocols = ['https:', URL.parse(settings.issuer)?.protocol];
  let offset: number | undefined;

  const send = async (address: string, request: ServiceRequest): Promise<ServiceReply> => {
    const url = URL.parse(address);
    if (!url?.protocol.startsWith('http') || !protocols.includes(url.protocol)) {
      throw invalidIssuerError(settings, 'The issuer, its redirect or one of its endpoints is not an https URL');
    }
    const headers = { ...common, ...request.headers };
    const reply = await callService(url, { ...request, ...trust, headers }, host).catch((error: unknown) => {
      request.signal?.throwIfAborted();
      throw error instanceof KubecredError ? connectionError(settings, error) : error;
    });
    const message = `${request.method} ${printable(url.origin + url.pathname)}: ${reply.status}`;
    host.onEvent?.({ step: 'credential', message });
    const ahead = Date.parse(reply.headers.date ?? '') + Number(reply.headers.age ?? 0) * 1000 - host.clock.now();
    // The answer to a later GET can come from a cache, or from another host.
    if (offset === undefined || request.method === 'POST') offset = Math.abs(ahead) > CLOCK_NOISE_MS ? ahead : 0;
    return reply;
  };

  const get: Client['get'] = async (url, signal) => {
    const reply = await send(url, { method: 'GET', signal });
    if (isOutage(reply.status)) throw outageError(settings, `It answered HTTP ${reply.status}`);
    return reply;
  };

  // The request holds no secret, so a redirect may lead to any origin.
  const getDocument: Client['getDocument'] = async (start, name, signal) => {
    let url = start;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const { status, headers, text } = await get(url, signal);
      if (status === 200) return parseJson(text);
      if (status >= 400 || !headers.location) throw invalidIssuerError(settings, `Its ${name} gave HTTP ${status}`);
      url = URL.parse(headers.location, url)?.href ?? '';
    }
    throw invalidIssuerError(settings, `The request for its ${name} was redirected more than ${MAX_REDIRECTS} times`);
  };

  // Issuers differ on where the secret goes. As in golang/oauth2, both places are tried and the right one is kept.
  let accepted: SecretPlace | undefined = secret === undefined ? 'form' : undefined;
  const post: Client['post'] = async (url, form, signal, first = accepted ?? 'header') => {
    const sendWith = async (place: SecretPlace): Promise<ServiceReply> => {
      const reply = await send(url, { ...formatPost(form, settings.clientId, secret, place), signal });
      if (reply.status === 200 || GRANT_ERRORS.test(parseRefusal(reply)?.error ?? '')) accepted = place;
      return reply;
    };
    let reply = await sendWith(first);
    const mayBePlace = [400, 401, 403].includes(reply.status) && !GRANT_ERRORS.test(parseRefusal(reply)?.error ?? '');
    if (mayBePlace && secret !== undefined) reply = await sendWith(first === 'header' ? 'form' : 'header');

    const { status, text } = reply;
    const refusal = parseRefusal(reply);
    if (!refusal && status === 200) return text;
    if (!refusal) throw outageError(settings, `It answered HTTP ${status}`);
    const known = [secret, ...SECRET_FIELDS.map((name) => form[name])].filter((value) => value !== undefined);
    throw refusalError(settings, redact(refusal.error, known), redact(refusal.error_description, known), status);
  };

  const metadataUrl = `${settings.issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  return {
    clockOffset: () => offset ?? 0,
    get,
    getDocument,
    getMetadata: (signal) => getDocument(metadataUrl, 'discovery document', signal),
    post,
  };
}
