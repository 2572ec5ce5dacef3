import * as v from 'valibot';
import { apiPath, callApi } from './api.js';
import type { Session } from '../client/session.js';
import { formatDuration } from '../core/duration.js';
import { usageError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { jwtTime } from '../pki/jwt.js';

export const SHORTEST_MS = 600_000;
// The most that a CertificateSigningRequest can ask for. A TokenRequest's limit is twice that.
export const LONGEST_MS = (2 ** 31 - 1) * 1000;

export interface TokenSpec {
  readonly namespace: string;
  readonly name: string;
  /** The account's. With it, one that was deleted and recreated is a `conflict`. */
  readonly uid?: string;
  /** Milliseconds. The server may grant less. */
  readonly duration: number;
  /** The API server's own by default. */
  readonly audiences?: readonly string[];
  /** A Secret in the account's namespace, whose deletion revokes the token. */
  readonly boundTo?: { readonly name: string; readonly uid?: string };
}

export interface MintedToken {
  readonly token: Secret;
  /** By the server's clock. */
  readonly expiresAt: Date;
  /** Milliseconds granted, whatever the two clocks say. */
  readonly lifetime: number;
}

const answerSchema = v.object({
  spec: v.optional(v.object({ expirationSeconds: v.optional(v.number()) })),
  status: v.object({
    token: v.pipe(v.string(), v.regex(/^[\x21-\x7e]+$/)),
    expirationTimestamp: v.pipe(
      v.string(),
      v.transform((text) => new Date(text)),
      v.date(),
    ),
  }),
});

/** The API server's limits for tokens and certificates alike. */
export function checkDuration(duration: number): void {
  if (typeof duration !== 'number' || Number.isNaN(duration)) {
    throw usageError('the duration is not a number', 'Pass a number of milliseconds.');
  }
  if (duration < SHORTEST_MS) {
    const summary = `a duration of ${formatDuration(Math.max(duration, 0))} is under the API server's minimum of 10 minutes`;
    throw usageError(summary, 'Ask for 10m or more.');
  }
  if (duration > LONGEST_MS)
    throw usageError('the duration is over the limit of 68 years', 'Ask for less, such as 365d.');
}

/** Never call this for a dry run: the server answers even `?dryRun=All` with a token that works. */
export async function mintToken(
  session: Session,
  { namespace, name, uid, duration, audiences, boundTo }: TokenSpec,
  bounds: { readonly signal?: AbortSignal; readonly timeout?: number } = {},
): Promise<MintedToken> {
  const body = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    metadata: { uid },
    spec: {
      audiences,
      expirationSeconds: Math.round(duration / 1000),
      boundObjectRef: boundTo && { apiVersion: 'v1', kind: 'Secret', name: boundTo.name, uid: boundTo.uid },
    },
  };
  const path = apiPath`/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
  const { spec, status } = await callApi(session, { ...bounds, path, body, limit: 64 * 1024 }, answerSchema);
  const { token, expirationTimestamp: expiresAt } = status;
  const issuedAt = jwtTime(token, 'iat');
  const stated = (spec?.expirationSeconds ?? body.spec.expirationSeconds) * 1000;
  const lifetime = issuedAt ? Math.min(expiresAt.getTime() - issuedAt.getTime(), stated) : stated;
  return { token: new Secret(token), expiresAt, lifetime };
}
