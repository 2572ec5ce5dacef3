// A holder is whoever was given one of the gateway's kubeconfigs. It has a secret for each context, and each secret is a grant.
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { KubecredError } from '../core/error.js';
import { ENTRY_PREFIX } from '../kubeconfig/marker.js';
import type { Target } from '../kubeconfig/target.js';
import { type ContextSpec, toBase64 } from '../kubeconfig/write.js';
import type { Offer } from './contexts.js';
import type { Variables } from './environment.js';
import type { Policy } from './policy/policy.js';
import type { Journal } from './policy/journal.js';

export interface GrantHolder {
  readonly kind: 'run' | 'shell' | 'app';
  /** For the person who approves its requests. */
  readonly description: string;
  /** With one, even an empty one, the holder is not told the details of a failed login. */
  readonly policy?: Policy;
  readonly journal?: Journal;
  /** Cuts its requests under way. */
  readonly revoked?: AbortSignal;
}

export interface Grant {
  readonly holder: GrantHolder;
  readonly context: string;
  /** The API server, also behind another gateway. */
  readonly server: string;
  /** An error if the context cannot be used. */
  readonly target: Target | KubecredError;
  /** Whether the target is another gateway, which then has the login. */
  readonly isNested?: boolean;
  /** Those of the caller. By default, the gateway's own apply. */
  readonly variables?: Variables;
  /** The path in the URL of the caller's server, which is not forwarded. */
  readonly path?: string;
}

/** Resolves to nothing for a wrong secret. `connectedAt` is when the caller's connection was accepted. */
export type FindGrant = (secret: string, connectedAt: number) => Promise<Grant | undefined>;

export const SECRET_PREFIX = 'kubecred_';

export function createSeed(): string {
  return randomBytes(32).toString('base64url');
}

/** The secret of the holder of `seed` for one context. */
export function grantSecret(seed: string, context: string, server: string): string {
  const digest = createHmac('sha256', seed).update(JSON.stringify([context, server]));
  return SECRET_PREFIX + digest.digest('base64url');
}

export function bearerOf({ headers }: IncomingMessage): string {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
}

export function isSameSecret(given: string, expected: string): boolean {
  const [first, second] = [Buffer.from(given), Buffer.from(expected)];
  return first.length === second.length && timingSafeEqual(first, second);
}

/** The entries of a grant in its holder's kubeconfig. `extensions` is the cluster's marker. */
export function grantEntries(
  { name, namespace }: Offer,
  { url, ca, secret, extensions }: { url: string; ca: string; secret: string; extensions: unknown },
): ContextSpec {
  return {
    name,
    namespace,
    clusterName: ENTRY_PREFIX + name,
    userName: ENTRY_PREFIX + name,
    cluster: { server: url, 'certificate-authority-data': toBase64(ca), extensions },
    user: { token: secret },
  };
}
