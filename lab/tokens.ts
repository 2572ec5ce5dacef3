import { randomBytes } from 'node:crypto';
import { json } from 'node:stream/consumers';
import * as v from 'valibot';
import type { KeyPair } from '../src/pki/create.js';
import { type FakeServer, sendJson, startFakeServer } from './servers.js';

export interface TokenOptions {
  /** A random one by default. */
  readonly token?: string;
  /** "developer" by default. */
  readonly user?: string;
  /** system:masters by default, so the token may do anything. */
  readonly groups?: readonly string[];
  /** Without one, the token lives until it is revoked. */
  readonly lifeMs?: number;
}

/**
 * Tokens that the API server checks with this process, through a TokenReview webhook. The API server remembers any good
 * token for 10 s and has no flag to stop that, so a token dies up to 10 s late unless it goes through a token gate.
 */
export interface Tokens {
  mint(options?: TokenOptions): { token: string; expiresAt?: Date };
  revoke(token: string): void;
  revokeAll(): void;
  /** Whether this is one of these tokens, and expired or revoked. */
  isDead(token: string): boolean;
}

const TokenReview = v.object({ apiVersion: v.string(), spec: v.object({ token: v.string() }) });

export async function startTokenWebhook(authority: KeyPair): Promise<{ tokens: Tokens; webhook: FakeServer }> {
  const minted = new Map<string, { username: string; groups: readonly string[]; diesAt: number }>();
  const tokens: Tokens = {
    mint({
      user = 'developer',
      groups = ['system:masters'],
      lifeMs = Infinity,
      token = `lab-${randomBytes(16).toString('hex')}`,
    } = {}) {
      const diesAt = Date.now() + lifeMs;
      minted.set(token, { username: user, groups, diesAt });
      return lifeMs === Infinity ? { token } : { token, expiresAt: new Date(diesAt) };
    },
    revoke(token) {
      const entry = minted.get(token);
      if (!entry) throw new Error('The lab did not mint this token');
      entry.diesAt = 0;
    },
    revokeAll: () => minted.forEach((entry) => (entry.diesAt = 0)),
    isDead: (token) => (minted.get(token)?.diesAt ?? Infinity) <= Date.now(),
  };
  const webhook = await startFakeServer(
    async (request, response) => {
      const { apiVersion, spec } = v.parse(TokenReview, await json(request));
      const entry = tokens.isDead(spec.token) ? undefined : minted.get(spec.token);
      const user = entry && { username: entry.username, groups: entry.groups };
      sendJson(response, 200, { apiVersion, kind: 'TokenReview', status: { authenticated: Boolean(user), user } });
    },
    { authority },
  );
  return { tokens, webhook };
}
