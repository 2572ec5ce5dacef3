import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

export const SECRET_PREFIX = 'kubecred_';

export function createSeed(): string {
  return randomBytes(32).toString('base64url');
}

/** The secret of one grant: the right of whoever was given `seed`'s kubeconfig to use one context. */
export function grantSecret(seed: string, context: string, server: string): string {
  return `${SECRET_PREFIX}${createHmac('sha256', seed)
    .update(JSON.stringify([context, server]))
    .digest('base64url')}`;
}

export function bearerOf({ headers }: IncomingMessage): string {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
}

export function isSameSecret(given: string, expected: string): boolean {
  const [first, second] = [Buffer.from(given), Buffer.from(expected)];
  return first.length === second.length && timingSafeEqual(first, second);
}
