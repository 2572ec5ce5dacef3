import { createHash } from 'node:crypto';
import type { Labels } from '../kube/manifests.js';
import type { BoundToken } from './token.js';

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;
/** What a rolling renewer asks for itself. */
export const ROLLING_LIFE = 30 * DAY;
/** Beyond this, two clocks are taken to disagree. It is the API server's own leeway. */
export const CLOCK_TOLERANCE = 60_000;

const RECEIVED_AT = 'kubecred/received-at';
const EXPIRES_AT = 'kubecred/expires-at';
const TOKEN_HASH = 'kubecred/token-hash';
const JITTER = 0.1;

/** Milliseconds, by the local clock. */
export interface Schedule {
  readonly receivedAt: number;
  readonly renewAt: number;
  readonly expiresAt: number;
}

function hashOf(token: BoundToken): string {
  return createHash('sha256').update(token.secret.reveal()).digest('hex').slice(0, 16);
}

/** Annotations to write with the token, so that its life is counted from receipt and the remote's clock does not matter. */
export function receiptAnnotations(token: BoundToken, receivedAt: number): Labels {
  return {
    [RECEIVED_AT]: new Date(receivedAt).toISOString(),
    [EXPIRES_AT]: new Date(receivedAt + token.lifetime).toISOString(),
    [TOKEN_HASH]: hashOf(token),
  };
}

function schedule(token: BoundToken, annotations: Labels | undefined, interval: number): Schedule {
  const hash = hashOf(token);
  // A stamp that was left by another token, as after a restore, says nothing about this one.
  const stamped = annotations?.[TOKEN_HASH] === hash ? Date.parse(annotations[RECEIVED_AT] ?? '') : NaN;
  const receivedAt = stamped > 0 && stamped < 2 ** 46 ? stamped : token.issuedAt;
  // Drawn from the token, so that every process arrives at the same time and none has to store it.
  const jitter = (JITTER * Number.parseInt(hash.slice(0, 8), 16)) / 2 ** 32;
  const renewAt = receivedAt + Math.round(interval * (1 - jitter));
  return { receivedAt, renewAt, expiresAt: receivedAt + token.lifetime };
}

/** At half of the life that was granted, or up to a tenth sooner. */
export function scheduleAccess(token: BoundToken, annotations?: Labels): Schedule {
  return schedule(token, annotations, token.lifetime / 2);
}

/** A rolling renewer is kept young, since what is left of its life is the outage that it survives. */
export function rollingInterval(lifetime: number): number {
  return Math.min(HOUR, lifetime / 4);
}

export function scheduleRenewer(token: BoundToken, annotations?: Labels): Schedule {
  return schedule(token, annotations, rollingInterval(token.lifetime));
}

/** A token from the future was stamped by a wrong clock, and its age is unknown. */
export function isDue({ receivedAt, renewAt }: Schedule, now: number): boolean {
  return now >= renewAt || receivedAt > now + 5 * CLOCK_TOLERANCE;
}

/**
 * Old enough to be renewed along with another. Of any two tokens of one life, one is this old when the other is due,
 * so from then on they are renewed together.
 */
export function isHalfwayDue({ receivedAt, renewAt }: Schedule, now: number): boolean {
  return now >= (receivedAt + renewAt) / 2;
}
