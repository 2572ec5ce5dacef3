import { constants, type KeyObject, sign } from 'node:crypto';
import * as v from 'valibot';
import { Secret } from '../../core/secret.js';
import type { CloudContext } from './context.js';
import { askCloudFor, type CloudRequest, tokenSchema } from './service.js';

export interface CloudToken {
  readonly token: Secret;
  readonly expiresAt?: Date;
}

/** Azure's managed identities send numbers as text. */
const seconds = v.fallback(
  v.optional(v.pipe(v.unknown(), v.transform(Number), v.gtValue(0), v.ltValue(1e11))),
  undefined,
);

const answerSchema = v.object({ access_token: tokenSchema, expires_in: seconds, expires_on: seconds });

/** An RFC 3339 time. */
export const momentSchema = v.pipe(
  v.string(),
  v.transform((text) => new Date(text)),
  v.date(),
);

/** A request whose answer is that of RFC 6749, section 5.1. */
export async function requestAccessToken(request: CloudRequest, context: CloudContext): Promise<CloudToken> {
  const askedAt = context.host.clock.now();
  const answer = await askCloudFor(answerSchema, request, context);
  const end = answer.expires_in ? askedAt + answer.expires_in * 1000 : answer.expires_on && answer.expires_on * 1000;
  return { token: new Secret(answer.access_token), expiresAt: end ? new Date(end) : undefined };
}

/** RFC 7518, section 3. */
const ALGORITHMS = {
  RS256: {},
  PS256: { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: constants.RSA_PSS_SALTLEN_DIGEST },
  ES256: { dsaEncoding: 'ieee-p1363' },
} as const;

export function signJwt(
  header: { readonly alg: keyof typeof ALGORITHMS } & Readonly<Record<string, unknown>>,
  claims: object,
  key: KeyObject,
): string {
  const signed = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${signed}.${sign('sha256', Buffer.from(signed), { key, ...ALGORITHMS[header.alg] }).toString('base64url')}`;
}
