import * as v from 'valibot';
import { Secret } from '../core/secret.js';
import { parseJwt } from '../pki/jwt.js';

const LONGEST_TOKEN = 16 * 1024;
const TOKENS = /(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]+/g;

const seconds = v.pipe(v.number(), v.minValue(0), v.maxValue(2 ** 36));
const withUid = v.object({ uid: v.string() });
const claimsSchema = v.object({
  iss: v.optional(v.string(), ''),
  sub: v.optional(v.string(), ''),
  iat: seconds,
  exp: seconds,
  aud: v.optional(v.array(v.string()), []),
  'kubernetes.io': v.object({ serviceaccount: withUid, secret: v.optional(withUid) }),
});

/** An expiring service-account token, with what it says of itself. Its signature is the remote's to check. */
export interface BoundToken {
  readonly secret: Secret;
  readonly issuer: string;
  readonly subject: string;
  /** Milliseconds, by the issuer's clock. */
  readonly issuedAt: number;
  /** The milliseconds that were granted. */
  readonly lifetime: number;
  readonly audiences: readonly string[];
  readonly accountUid: string;
  readonly handleUid?: string;
}

export function isTokenShaped(text: string): boolean {
  return text.length <= LONGEST_TOKEN && /^[\w-]+\.[\w-]+\.[\w-]+$/.test(text);
}

export function parseBoundToken(secret: Secret): BoundToken | undefined {
  const text = secret.reveal();
  const parsed = v.safeParse(claimsSchema, isTokenShaped(text) ? parseJwt(text) : undefined);
  if (!parsed.success) return undefined;
  const { iss: issuer, sub: subject, iat, exp, aud, 'kubernetes.io': bound } = parsed.output;
  const uids = { accountUid: bound.serviceaccount.uid, handleUid: bound.secret?.uid };
  return { secret, issuer, subject, issuedAt: iat * 1000, lifetime: (exp - iat) * 1000, audiences: aud, ...uids };
}

/** Finds the token in any consumer's format. Nothing else is ever taken from a consumer's Secret. */
export function findToken(text: string): BoundToken | undefined {
  for (const [candidate] of text.matchAll(TOKENS)) {
    const token = parseBoundToken(new Secret(candidate));
    if (token) return token;
  }
  return undefined;
}
