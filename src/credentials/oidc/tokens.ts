import { randomUUID } from 'node:crypto';
import * as oauth from 'oauth4webapi';
import * as v from 'valibot';
import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import { oidcError, outageError } from './errors.js';
import { type Issuer, toOauth } from './issuer.js';
import { needsPerson } from './settings.js';
import { type StoredToken, TOKEN_SHAPE } from './store-path.js';

// Some issuers write the largest integer for "never", which is no date. It counts as no stated life.
const LONGEST_LIFE_SECONDS = 2 ** 32;

const token = v.fallback(v.optional(v.pipe(v.string(), v.nonEmpty())), undefined);
const answerSchema = v.fallback(
  v.object({
    id_token: token,
    access_token: token,
    refresh_token: token,
    expires_in: v.fallback(
      v.optional(v.pipe(v.unknown(), v.transform(Number), v.gtValue(0), v.maxValue(LONGEST_LIFE_SECONDS))),
      undefined,
    ),
  }),
  {},
);

/** What the token endpoint gave, not yet checked. */
export type TokenAnswer = v.InferOutput<typeof answerSchema> & {
  /** What the ID token must repeat. */
  readonly nonce?: string;
};

// The API server allows the same for `nbf`.
const NOT_BEFORE_LEEWAY_MS = 5 * 60_000;
const UNDATED_LIFE_MS = 5 * 60_000;

/** A refresh passes no signal: an answer that is not waited for would be lost for good. */
export async function requestTokens(
  issuer: Issuer,
  form: Readonly<Record<string, string>>,
  signal?: AbortSignal,
): Promise<TokenAnswer> {
  return v.parse(answerSchema, await issuer.post(issuer.metadata.token_endpoint, form, signal));
}

export function invalidTokenError({ settings }: Issuer, evidence: string, fix?: string): KubecredError {
  const summary = `the issuer ${settings.issuer} gave no token that can be used`;
  const advice = fix ?? "Check --oidc-issuer-url and --oidc-client-id, and tell the issuer's administrator.";
  return oidcError(settings, 'oidc-token-invalid', summary, advice, evidence);
}

/** The signature, issuer, audience and nonce (OpenID Connect Core, section 3.1.3.7). */
async function verifyIdToken(issuer: Issuer, idToken: string, nonce?: string, signal?: AbortSignal): Promise<void> {
  const [server, client] = toOauth(issuer);
  // The library checks whole answers only. The rest of the real one is of no use to a cluster, and often irregular.
  const response = Response.json({ id_token: idToken, access_token: 'unused', token_type: 'bearer' });
  const fetchKeys = async (url: string): Promise<Response> => {
    const { status, text } = await issuer.getDocument(url, signal);
    if (status !== 200) throw outageError(issuer.settings, `Its signing keys gave HTTP ${status}`);
    return new Response(text, { headers: { 'content-type': 'application/json' } });
  };
  try {
    await (nonce
      ? oauth.processAuthorizationCodeResponse(server, client, response, { expectedNonce: nonce })
      : oauth.processGenericTokenEndpointResponse(server, client, response));
    await oauth.validateApplicationLevelSignature(server, response, { [oauth.customFetch]: fetchKeys });
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof KubecredError) throw error;
    // The library's messages are fixed text. Its causes hold the token.
    const isOwn = error instanceof oauth.OperationProcessingError || error instanceof oauth.UnsupportedOperationError;
    const { iss, aud } = parseJwt(idToken) ?? {};
    const claims = typeof iss === 'string' ? `. It is from ${quote(iss)}, for ${quote(String(aud))}` : '';
    throw invalidTokenError(
      issuer,
      `The ID token failed a check: ${isOwn ? error.message : 'it is malformed'}${claims}`,
    );
  }
}

/** Dates the token by the issuer's clock, so that a wrong clock on this machine does no harm. */
function toStored(issuer: Issuer, value: string, expiresIn: number | undefined): StoredToken {
  const [now, offset] = [issuer.host.clock.now(), issuer.clockOffset()];
  const [expiry, start] = [jwtTime(value, 'exp'), jwtTime(value, 'nbf') ?? jwtTime(value, 'iat')];
  const expiresAt = expiry ? expiry.getTime() - offset : now + (expiresIn ? expiresIn * 1000 : UNDATED_LIFE_MS);
  const early = start ? start.getTime() - offset - now : 0;
  // Times in a token are whole seconds, so one of a very short life can arrive just after its end.
  if (expiresAt > now - 1000 && early < NOT_BEFORE_LEEWAY_MS)
    return { id: randomUUID(), value, receivedAt: now, expiresAt };
  const when =
    early > 0 ? `is valid only in ${formatDuration(early)}` : `expired ${formatDuration(now - expiresAt)} ago`;
  const fix = "Set this machine's clock. If it is right, the issuer's is wrong: tell its administrator.";
  throw oidcError(issuer.settings, 'oidc-clock-skew', `a clock is wrong: the new token ${when}`, fix);
}

/** Chooses the token for the cluster, and checks it. */
export async function acceptTokens(issuer: Issuer, answer: TokenAnswer, signal?: AbortSignal): Promise<StoredToken> {
  const { settings } = issuer;
  const isAsked = settings.flags.isOn('oidc-use-access-token');
  const usesIdToken = !isAsked && (needsPerson(settings) || answer.id_token !== undefined);
  const value = usesIdToken ? answer.id_token : answer.access_token;
  if (!value) throw invalidTokenError(issuer, `Its answer has no ${usesIdToken ? 'id_token' : 'access_token'}`);
  if (!TOKEN_SHAPE.test(value))
    throw invalidTokenError(issuer, 'The token holds characters that a header cannot carry');
  if (answer.id_token && needsPerson(settings)) await verifyIdToken(issuer, answer.id_token, answer.nonce, signal);
  if (!isAsked && !parseJwt(value)) {
    const fix =
      'Make the issuer give this client JWT access tokens. If the cluster checks tokens with a webhook, add --oidc-use-access-token.';
    throw invalidTokenError(issuer, 'The access token is not a JWT, so the API server cannot verify it', fix);
  }
  return toStored(issuer, value, answer.expires_in);
}
