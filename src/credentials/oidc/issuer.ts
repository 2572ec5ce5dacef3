import { validateHeaderName, validateHeaderValue } from 'node:http';
import * as oauth from 'oauth4webapi';
import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import { KubecredError, usageError } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import { Secret } from '../../core/secret.js';
import { printable, quote } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { readNamedFile } from '../../kubeconfig/named-files.js';
import type { PemSource } from '../../kubeconfig/target.js';
import { callService, clientAuthorization, type ServiceReply, type ServiceRequest } from '../http.js';
import { expandPath } from '../plugin-flags.js';
import { connectionError, invalidIssuerError, oidcError, outageError, refusalError } from './errors.js';
import type { OidcSettings } from './settings.js';

export const httpsUrl = v.pipe(v.string(), v.url(), v.regex(/^https:\/\/[!-~]+$/i));

const names = v.nullish(v.array(v.string()), []);
const metadataSchema = v.object({
  issuer: v.string(),
  token_endpoint: httpsUrl,
  jwks_uri: v.optional(httpsUrl),
  authorization_endpoint: v.optional(httpsUrl),
  device_authorization_endpoint: v.optional(httpsUrl),
  revocation_endpoint: v.optional(httpsUrl),
  scopes_supported: names,
  id_token_signing_alg_values_supported: v.optional(v.array(v.string())),
  authorization_response_iss_parameter_supported: v.optional(v.boolean()),
  /** Only Microsoft Entra has this field. */
  cloud_instance_name: v.optional(v.string()),
});
const refusalSchema = v.object({ error: v.string(), error_description: v.nullish(v.string(), '') });

/** An issuer whose discovery document has been read. */
export interface Issuer {
  readonly settings: OidcSettings;
  readonly host: Host;
  readonly metadata: v.InferOutput<typeof metadataSchema>;
  /** Milliseconds by which the issuer's clock is ahead of the host's, or 0 if the two agree. */
  clockOffset(): number;
  get(url: string, signal?: AbortSignal): Promise<ServiceReply>;
  /** As `get`, but it follows redirects to https. */
  getDocument(url: string, signal?: AbortSignal): Promise<ServiceReply>;
  /** Sends a form as the client, and returns the JSON of a success. */
  post(url: string, form: Readonly<Record<string, string>>, signal?: AbortSignal): Promise<unknown>;
}

// A Date header has whole seconds, and takes time to arrive.
const CLOCK_NOISE_MS = 5000;
const MOST_REDIRECTS = 3;
const SECRET_FIELDS = ['refresh_token', 'token', 'subject_token', 'password', 'code', 'device_code'];

async function loadCa({ flags }: OidcSettings, host: Host): Promise<PemSource | undefined> {
  const files = flags
    .all('certificate-authority')
    .map((file) => readNamedFile('ca', expandPath(file, host), undefined));
  const inline = flags.all('certificate-authority-data').map((data) => Buffer.from(data, 'base64').toString());
  const blocks = [...(await Promise.all(files)), ...inline];
  return blocks.length > 0 ? { data: new Secret(blocks.join('\n')) } : undefined;
}

async function loadClientSecret(settings: OidcSettings, host: Host): Promise<string | undefined> {
  const file = settings.flags.text('oidc-client-secret-file');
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

function ownHeaders({ headers }: OidcSettings): Record<string, string> {
  const own = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value] as const);
  try {
    for (const [name, value] of own) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
  } catch {
    throw usageError('--oidc-request-header is not a valid header', 'Write it like --oidc-request-header=Name=value.');
  }
  return { accept: 'application/json', 'user-agent': `kubecred/${VERSION}`, ...Object.fromEntries(own) };
}

function parseMetadata(settings: OidcSettings, { status, text }: ServiceReply): Issuer['metadata'] {
  if (status !== 200) throw invalidIssuerError(settings, `Its discovery document gave HTTP ${status}`);
  const parsed = v.safeParse(metadataSchema, parseJson(text));
  if (!parsed.success) {
    const [{ path, type }] = parsed.issues;
    const key = path?.[0].key;
    const field = typeof key === 'string' ? key : '';
    if (type === 'regex') {
      const summary = `the ${field} of the issuer ${settings.issuer} is not an https URL`;
      const fix = "Set the issuer's public URL to https. Behind a proxy, it must honour X-Forwarded-Proto.";
      throw oidcError(settings, 'oidc-issuer-insecure', summary, fix);
    }
    throw invalidIssuerError(settings, `Its discovery document ${field ? `has no valid ${field}` : 'is not JSON'}`);
  }
  if (parsed.output.issuer === settings.issuer) return parsed.output;
  const fix = 'If that is your issuer, write it exactly so in --oidc-issuer-url. A final slash counts.';
  throw invalidIssuerError(settings, `It calls itself ${quote(parsed.output.issuer)}`, fix);
}

/** Reads the discovery document (OpenID Connect Discovery, section 4). */
export async function discover(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<Issuer> {
  const trust = {
    certificateAuthority: await loadCa(settings, host),
    insecure: settings.flags.isOn('insecure-skip-tls-verify'),
  };
  const [secret, common] = [await loadClientSecret(settings, host), ownHeaders(settings)];
  let offset: number | undefined;

  const send = async (url: URL, request: ServiceRequest): Promise<ServiceReply> => {
    const headers = { ...common, ...request.headers };
    const reply = await callService(url, { ...request, ...trust, headers }, host).catch((error: unknown) => {
      request.signal?.throwIfAborted();
      throw error instanceof KubecredError ? connectionError(settings, error) : error;
    });
    const { status } = reply;
    host.onEvent?.({
      step: 'credential',
      message: `${request.method} ${printable(url.origin + url.pathname)}: ${status}`,
    });
    if (status >= 500 || status === 429 || status === 408) throw outageError(settings, `It answered HTTP ${status}`);
    const ahead = Date.parse(reply.headers.date ?? '') + Number(reply.headers.age ?? 0) * 1000 - host.clock.now();
    // The answer to a later GET can come from a cache, or from another host.
    if (offset === undefined || request.method === 'POST') offset = Math.abs(ahead) > CLOCK_NOISE_MS ? ahead : 0;
    return reply;
  };
  const get: Issuer['get'] = (url, ownSignal) => send(new URL(url), { method: 'GET', signal: ownSignal });
  const getDocument = async (url: string, ownSignal?: AbortSignal, redirects = 0): Promise<ServiceReply> => {
    const reply = await get(url, ownSignal);
    const next = reply.status >= 300 && reply.headers.location ? URL.parse(reply.headers.location, url) : undefined;
    return next?.protocol === 'https:' && redirects < MOST_REDIRECTS
      ? getDocument(next.href, ownSignal, redirects + 1)
      : reply;
  };

  // Issuers differ on where a client's secret goes. As in golang/oauth2, the header is tried first.
  let secretInForm = false;
  const post: Issuer['post'] = async (url, form, ownSignal) => {
    const authorization = secret && !secretInForm ? clientAuthorization(settings.clientId, secret) : undefined;
    const fields = { ...form, client_id: settings.clientId, ...(secret && secretInForm && { client_secret: secret }) };
    const headers = { 'content-type': 'application/x-www-form-urlencoded', ...(authorization && { authorization }) };
    const body = Buffer.from(String(new URLSearchParams(fields)));
    const { status, text } = await send(new URL(url), { method: 'POST', headers, body, signal: ownSignal });
    const answer = parseJson(text);
    const refusal = v.safeParse(refusalSchema, answer);
    if (status === 200 && !refusal.success) return answer;
    // A proxy in front of the issuer answers like this, and that must not end a login.
    if (!refusal.success) throw outageError(settings, `It answered HTTP ${status}, with no OAuth error`);
    const { error, error_description: description } = refusal.output;
    if (authorization && (error === 'invalid_client' || status === 401)) {
      secretInForm = true;
      return post(url, form, ownSignal);
    }
    const known = [secret, ...SECRET_FIELDS.map((name) => form[name])].filter((value) => value !== undefined);
    throw refusalError(settings, redact(error, known), redact(description, known));
  };

  const address = `${settings.issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const metadata = parseMetadata(settings, await getDocument(address, signal));
  return { settings, host, metadata, clockOffset: () => offset ?? 0, get, getDocument, post };
}

/** The issuer and the client as oauth4webapi takes them. Times in tokens are checked in tokens.ts. */
export function toOauth({ metadata, settings }: Issuer): [oauth.AuthorizationServer, oauth.Client] {
  return [{ ...metadata }, { client_id: settings.clientId, [oauth.clockTolerance]: Number.MAX_SAFE_INTEGER }];
}

/** The scopes of a login by a person. */
export function scopeOf({ settings, metadata }: Issuer): string {
  const isOffline = settings.flags.isOn('oidc-offline-access') && metadata.scopes_supported.includes('offline_access');
  return [...new Set(['openid', ...settings.scopes, ...(isOffline ? ['offline_access'] : [])])].join(' ');
}
