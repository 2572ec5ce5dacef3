// How much of a stored token's life is left. A cached `get-token` needs this, so it has few imports.
import type { Clock } from '../../core/host.js';

/** Times are milliseconds since the epoch, on this machine's clock. */
export interface TokenTimes {
  readonly receivedAt: number;
  readonly expiresAt: number;
  /** When it was received, as milliseconds since that machine started. Setting the clock does not change this. */
  readonly uptime?: { readonly machine: string; readonly ms: number };
}

const LONGEST_MARGIN_MS = 60_000;
// The two clocks are read a moment apart, and some systems give their uptime in whole seconds.
const NOISE_MS = 2000;

export function readUptime(): NonNullable<TokenTimes['uptime']> {
  const os = process.getBuiltinModule('node:os');
  return { machine: os.hostname(), ms: Math.round(os.uptime() * 1000) };
}

/** When the token expires by the clock as it is set now. After a restart the uptime gives too low an age, never too high. */
export function expiryOf({ receivedAt, expiresAt, uptime }: TokenTimes, clock: Clock): number {
  const [now, current] = [clock.now(), readUptime()];
  const leastAge = uptime?.machine === current.machine ? current.ms - uptime.ms : -1;
  // The clock has been set back, and nothing tells how far.
  if (leastAge < 0) return now < receivedAt - NOISE_MS ? now : expiresAt;
  const setBack = leastAge - (now - receivedAt);
  return setBack > NOISE_MS ? expiresAt - setBack : expiresAt;
}

/** A token is replaced in the last quarter of its life, or its last minute if that is less, or if it is from the future. */
export function isFresh(token: TokenTimes, clock: Clock): boolean {
  const margin = Math.min(Math.max(token.expiresAt - token.receivedAt, 0) / 4, LONGEST_MARGIN_MS);
  return clock.now() >= token.receivedAt - NOISE_MS && clock.now() < expiryOf(token, clock) - margin;
}
