import type { Credential } from './credential.js';

/** When a credential stops being handed out, and when to fetch the next one ahead of that. */
export interface CredentialSchedule {
  readonly usableUntil: number;
  readonly renewAt: number;
}

const FILE_REREAD_MS = 1000;
const LONGEST_MARGIN_MS = 5 * 60_000;
// A shorter life would have the plugin running most of the time.
const SHORTEST_RENEWED_LIFE_MS = 1500;
// Expired on arrival most often means that a clock is wrong. The server decides, and the plugin is not run again.
const EXPIRED_GRACE_MS = 10_000;
const LONGEST_BACK_OFF_MS = 5 * 60_000;

/** A login is renewed with a third of its life left, or five minutes if that is less. */
export function scheduleLogin({ expiresAt }: Credential, now: number, previous?: Credential): CredentialSchedule {
  const end = expiresAt?.getTime() ?? Infinity;
  if (end <= now) return { usableUntil: now + EXPIRED_GRACE_MS, renewAt: Infinity };
  // A plugin with a cache of its own repeats itself until the end, so asking again earlier gains nothing.
  const isRepeat = previous?.expiresAt?.getTime() === end;
  if (isRepeat || end - now < SHORTEST_RENEWED_LIFE_MS) return { usableUntil: end, renewAt: Infinity };
  return { usableUntil: end, renewAt: end - Math.min((end - now) / 3, LONGEST_MARGIN_MS) };
}

// The time that a fetch is given to finish before the margin starts.
const FETCH_ALLOWANCE_MS = 30_000;
// The reader's 401 is never seen here, so a credential with no stated expiry is replaced at intervals.
const UNDATED_MS = 5 * 60_000;

/** For a reader that takes `margin` milliseconds to notice a new credential. */
export function scheduleWithMargin({ expiresAt }: Credential, now: number, margin: number): CredentialSchedule {
  if (!expiresAt) return { usableUntil: Infinity, renewAt: now + UNDATED_MS };
  const left = expiresAt.getTime() - now;
  if (left <= 0) return { usableUntil: now + EXPIRED_GRACE_MS, renewAt: Infinity };
  const spare = left - margin;
  // With no time before the margin it is late already, and renewing sooner would only keep the plugin running.
  const delay = spare > 2000 ? Math.max(spare - FETCH_ALLOWANCE_MS, spare / 2) : Math.max(left / 3, 1000);
  return { usableUntil: now + left, renewAt: now + delay };
}

/** Files are cheap to read and may be replaced at any time, whatever their expiry. */
export function scheduleFiles(now: number): CredentialSchedule {
  return { usableUntil: now + FILE_REREAD_MS, renewAt: Infinity };
}

/** The pause after the given number of failures in a row: 1 s, doubling up to five minutes. */
export function backOff(failures: number): number {
  return failures < 1 ? 0 : Math.min(1000 * 2 ** (failures - 1), LONGEST_BACK_OFF_MS);
}
