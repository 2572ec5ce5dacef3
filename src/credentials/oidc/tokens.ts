import { randomUUID } from 'node:crypto';
import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTPayload, jwtVerify } from 'jose';
import { formatDuration } from '../../core/duration.js';
import type { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import { readUptime } from './age.js';
import { invalidIssuerError, oidcError } from './errors.js';
import type { Issuer } from './issuer.js';
import { needsPerson } from './settings.js';
import { type StoredToken, TOKEN_SHAPE } from './store-path.js';
import type { TokenAnswer } from './token-answer.js';

// The API server allows the same for `nbf`.
const NOT_BEFORE_LEEWAY_MS = 5 * 60_000;
const UNDATED_LIFE_MS = 5 * 60_000;

export function invalidTokenError({ settings }: Issuer, evidence: string, fix?: string): KubecredError {
  const summary = `the issuer ${settings.issuer} gave no token that can be used`;
  const advice = fix ?? "Check --oidc-issuer-url and --oidc-client-id, and tell the issuer's administrator.";
  return oidcError(settings, 'oidc-token-invalid', summary, advice, evidence);
}

async function verifyJwt({ settings }: Issuer, token: string, keys: unknown): Promise<JWTPayload> {
  // Its times are judged in `toStored`, by the issuer's clock.
  const options = { issuer: settings.issuer, audience: settings.clientId, clockTolerance: Number.MAX_SAFE_INTEGER };
  try {
    return (await jwtVerify(token, createLocalJWKSet(keys as JSONWebKeySet), options)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    // The token names no key.
    for await (const key of error) {
      const verified = await jwtVerify(token, key, options).catch(() => undefined);
      if (verified) return verified.payload;
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

/** The signature, issuer, audience and nonce (OpenID Connect Core, section 3.1.3.7). */
async function verifyIdToken(issuer: Issuer, idToken: string, nonce?: string, signal?: AbortSignal): Promise<void> {
  const { settings, metadata } = issuer;
  if (!metadata.jwks_uri) throw invalidIssuerError(settings, 'Its discovery document has no jwks_uri');
  const keys = await issuer.getDocument(metadata.jwks_uri, 'set of signing keys', signal);
  const failed = (check: string): KubecredError => {
    const { iss, aud } = parseJwt(idToken) ?? {};
    const claims = typeof iss === 'string' ? `. It is from ${quote(iss)}, for ${quote(String(aud))}` : '';
    return invalidTokenError(issuer, `The ID token failed a check: ${check}${claims}`);
  };
  const payload = await verifyJwt(issuer, idToken, keys).catch((error: unknown) => {
    // The library's messages are fixed text. Its errors hold the token's claims.
    throw failed(error instanceof errors.JOSEError ? error.message : 'it is malformed');
  });
  if (nonce && payload.nonce !== nonce) throw failed('its nonce is that of another login');
}

/** Dates the token by the issuer's clock, so that a wrong clock on this machine does no harm. */
function toStored(issuer: Issuer, value: string, expiresIn: number | undefined): StoredToken {
  const [now, offset] = [issuer.host.clock.now(), issuer.clockOffset()];
  const [expiry, start] = [jwtTime(value, 'exp'), jwtTime(value, 'nbf') ?? jwtTime(value, 'iat')];
  const expiresAt = expiry ? expiry.getTime() - offset : now + (expiresIn ? expiresIn * 1000 : UNDATED_LIFE_MS);
  const early = start ? start.getTime() - offset - now : 0;
  // Times in a token are whole seconds, so one of a very short life can arrive just after its end.
  if (expiresAt > now - 1000 && early < NOT_BEFORE_LEEWAY_MS)
    return { id: randomUUID(), value, receivedAt: now, expiresAt, uptime: readUptime() };
  const when =
    early > 0 ? `is valid only in ${formatDuration(early)}` : `expired ${formatDuration(now - expiresAt)} ago`;
  const fix = "Set this machine's clock. If it is right, the issuer's is wrong: tell its administrator.";
  throw oidcError(issuer.settings, 'oidc-clock-skew', `a clock is wrong: the new token ${when}`, fix);
}

/** Chooses the token for the cluster, and checks it. */
export async function acceptTokens(issuer: Issuer, answer: TokenAnswer, signal?: AbortSignal): Promise<StoredToken> {
  const { settings } = issuer;
  const isAsked = settings.usesAccessToken;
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
