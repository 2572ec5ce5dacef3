// Two plain requests. OIDC libraries verify the new ID token and throw if they dislike it, which would lose a refresh
// token that has already been rotated. kubectl leaves that judgement to the API server, and so does this.
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import type { OidcSpec } from '../../kubeconfig/target.js';
import type { Outgoing } from '../../transport/exchange.js';
import { callService, clientAuthorization } from '../http.js';

export interface OidcTokens {
  readonly idToken?: string;
  readonly refreshToken?: string;
}

// As in Go's net/http.
const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;

const text = v.fallback(v.optional(v.string()), undefined);
const answerSchema = v.fallback(
  v.object({ token_endpoint: text, id_token: text, refresh_token: text, error: text, error_description: text }),
  {},
);
type Answer = v.InferOutput<typeof answerSchema> & { readonly status: number; readonly location?: string };

export function refreshFailed(spec: OidcSpec, ...evidence: string[]): KubecredError {
  return new KubecredError('oidc-refresh-failed', `the id-token could not be refreshed at ${spec.issuer}`, {
    origin: spec.origin,
    evidence,
    fix: 'Check idp-issuer-url, and idp-certificate-authority if the issuer has a private CA. Then try again.',
  });
}

/** The issuer is reached with its own CA, never the cluster's. */
async function ask(spec: OidcSpec, address: string, request: Omit<Outgoing, 'path'>, host: Host): Promise<Answer> {
  const url = URL.parse(address);
  if (url?.protocol !== 'https:' && !(url?.protocol === 'http:' && spec.issuer.startsWith('http:'))) {
    throw refreshFailed(spec, 'The issuer, its redirect or its token endpoint is not an https URL');
  }
  const headers = { accept: 'application/json', ...request.headers };
  try {
    const reply = await callService(
      url,
      { ...request, headers, certificateAuthority: spec.certificateAuthority },
      host,
    );
    return { ...v.parse(answerSchema, parseJson(reply.text)), status: reply.status, location: reply.headers.location };
  } catch (error) {
    request.signal?.throwIfAborted();
    throw refreshFailed(spec, `Reaching ${url.host}: ${error instanceof Error ? error.message : 'unknown error'}`);
  }
}

/** The request holds no secret, so a redirect may lead to any origin. */
export async function discoverTokenEndpoint(spec: OidcSpec, host: Host, signal: AbortSignal): Promise<string> {
  let address = `${spec.issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const { status, location, token_endpoint: endpoint } = await ask(spec, address, { method: 'GET', signal }, host);
    if (status === 200 && endpoint) return endpoint;
    if (!location || !REDIRECTS.includes(status)) {
      throw refreshFailed(spec, `Its discovery document names no token endpoint (HTTP ${status})`);
    }
    address = URL.parse(location, address)?.href ?? '';
  }
  throw refreshFailed(spec, `The request for its discovery document was redirected more than ${MAX_REDIRECTS} times`);
}

/** Spends the refresh token. It takes no signal: an answer that is not waited for would be lost for good. */
export async function refreshTokens(
  spec: OidcSpec,
  endpoint: string,
  refresh: string,
  host: Host,
): Promise<OidcTokens> {
  const secret = spec.clientSecret?.reveal() ?? '';
  const post = (fields: Record<string, string>, authorization?: string): Promise<Answer> => {
    const body = Buffer.from(
      String(new URLSearchParams({ grant_type: 'refresh_token', refresh_token: refresh, ...fields })),
    );
    const headers = { 'content-type': 'application/x-www-form-urlencoded', authorization };
    return ask(spec, endpoint, { method: 'POST', headers, body }, host);
  };
  // Issuers differ on where the client's identity goes. As in Go, the header is tried first.
  let answer = await post({}, clientAuthorization(spec.clientId, secret));
  if (answer.status >= 400 && answer.status < 500 && answer.error !== 'invalid_grant') {
    answer = await post({ client_id: spec.clientId, ...(secret && { client_secret: secret }) });
  }
  if (answer.status === 200 && !answer.error) return { idToken: answer.id_token, refreshToken: answer.refresh_token };

  const words = [answer.status, answer.error, answer.error_description].filter(Boolean).join(' ');
  const said = `It answered: ${redact(words, [refresh, secret])}`;
  if (answer.status >= 500 || answer.status === 429 || !answer.error) throw refreshFailed(spec, said);
  throw new KubecredError('oidc-refresh-rejected', `${spec.issuer} refused the refresh token`, {
    origin: spec.origin,
    evidence: [said],
    fix: 'Log in again with the tool that wrote this entry. A refresh token often works once, so a copy of the file that uses it makes it invalid.',
  });
}
