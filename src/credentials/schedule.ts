import type { Credential } from './credential.js';

/** When a credential stops being handed out, and when to fetch the next one ahead of that. */
export interface Schedule {
  readonly usableUntil: number;
  readonly renewAt: number;
}

const FILE_REREAD_MS = 1000;
const LONGEST_MARGIN_MS = 5 * 60_000;
// A shorter life would have the helper running most of the time.
const SHORTEST_RENEWED_LIFE_MS = 1500;
// Expired on arrival most often means that a clock is wrong. The server decides, and the helper is spared.
const EXPIRED_GRACE_MS = 10_000;
const LONGEST_BACK_OFF_MS = 5 * 60_000;

/** A login is renewed with a third of its life left, or five minutes if that is less. */
export function scheduleLogin({ expiresAt }: Credential, now: number, previous?: Credential): Schedule {
  const end = expiresAt?.getTime() ?? Infinity;
  if (end <= now) return { usableUntil: now + EXPIRED_GRACE_MS, renewAt: Infinity };
  // A helper with a cache of its own repeats itself until the end, so asking again earlier gains nothing.
  const isRepeat = previous?.expiresAt?.getTime() === end;
  if (isRepeat || end - now < SHORTEST_RENEWED_LIFE_MS) return { usableUntil: end, renewAt: Infinity };
  return { usableUntil: end, renewAt: end - Math.min((end - now) / 3, LONGEST_MARGIN_MS) };
}

/** Files are cheap to read and may be replaced at any time, whatever their expiry. */
export function scheduleFiles(now: number): Schedule {
  return { usableUntil: now + FILE_REREAD_MS, renewAt: Infinity };
}

/** The pause after the given number of failures in a row: 1 s, doubling up to five minutes. */
export function backOff(failures: number): number {
  return failures < 1 ? 0 : Math.min(1000 * 2 ** (failures - 1), LONGEST_BACK_OFF_MS);
}
