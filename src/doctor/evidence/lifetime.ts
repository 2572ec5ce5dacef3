import type { X509Certificate } from 'node:crypto';
import { notAfter, notBefore } from '../../pki/certificates.js';

const DAY_MS = 86_400_000;

export interface Lifetime {
  readonly startsAt?: Date;
  readonly expiresAt?: Date;
}

export function lifetimeOf(certificate: X509Certificate): Lifetime {
  return { startsAt: notBefore(certificate), expiresAt: notAfter(certificate) };
}

/** In the last `share` of its life, and within 30 days of its end. Without a known start, within a day. */
export function isExpiring({ startsAt, expiresAt }: Lifetime, now: number, share: number): boolean {
  if (!expiresAt) return false;
  const margin = startsAt ? (expiresAt.getTime() - startsAt.getTime()) * share : DAY_MS;
  return expiresAt.getTime() - now < Math.min(margin, 30 * DAY_MS);
}
