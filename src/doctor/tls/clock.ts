import type { ApiAnswer } from '../../kube/api.js';
import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { CheckState } from '../check.js';
import { askAnonymously } from '../evidence/session.js';
import { type Result, warn } from '../result.js';

// Beyond the minute that the API server allows a token, and well within the five that AWS allows a signature.
const TOLERANCE_MS = 2 * 60_000;

const SET_CLOCK: Partial<Record<NodeJS.Platform, string>> = {
  win32: 'w32tm /resync',
  darwin: 'sudo sntp -sS time.apple.com',
};

/** The server's time, from the Date of an answer. */
export function dateOf(answer: ApiAnswer | undefined): Date | undefined {
  const date = new Date(answer?.headers.date ?? NaN);
  return Number.isNaN(date.getTime()) ? undefined : date;
}

/** `asked` is when the request was sent, so that a slow answer is not taken for a wrong clock. */
export function clockError(answer: ApiAnswer | undefined, asked: number, host: Host): KubecredError | undefined {
  const theirs = dateOf(answer);
  const now = host.clock.now();
  if (!theirs || (theirs.getTime() > asked - TOLERANCE_MS && theirs.getTime() < now + TOLERANCE_MS)) return undefined;
  const offset = now - theirs.getTime();
  const summary = `this machine's clock is ${formatDuration(offset)} ${offset > 0 ? 'ahead of' : 'behind'} the server's`;
  return new KubecredError('clock-skew', summary, {
    evidence: [
      `Here it is ${new Date(now).toISOString()}, and the server's Date is ${theirs.toISOString()}`,
      'Tokens and certificates can seem expired, or not valid yet',
    ],
    fix: `Set whichever clock is wrong. If it is this one:\n  ${SET_CLOCK[host.platform] ?? 'sudo timedatectl set-ntp true'}`,
  });
}

export function examineClock(answer: ApiAnswer | undefined, asked: number, host: Host): Result[] {
  const error = clockError(answer, asked, host);
  return error ? [{ ...warn(error), hop: 'tls' }] : [];
}

/** A wrong clock also makes plugins fail. With a credential, the identity check reads the server's time. */
export async function checkClock(state: CheckState): Promise<Result[]> {
  const asked = state.host.clock.now();
  return state.credential ? [] : examineClock(await askAnonymously(state, '/version'), asked, state.host);
}
