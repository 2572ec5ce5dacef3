import { type KubecredError, toKubecredError } from '../../core/error.js';
import type { Clock } from '../../core/host.js';
import type { CredentialCache } from '../../credentials/cache.js';
import { type Credential, sameCredential } from '../../credentials/credential.js';
import { jwtTime } from '../../pki/jwt.js';

/** client-go reads a token file again 50 s after its last read, and no sooner for a 401. */
export const REREAD_MS = 60_000;
// Leaves the helper half a minute.
const MARGIN_MS = REREAD_MS + 30_000;
const TICK_MS = 1000;
// Nobody here sees the 401 that would end a credential with no stated expiry.
const UNDATED_MS = 5 * 60_000;
const EXPIRED_MS = 10_000;

export function expiryOf({ expiresAt, token }: Credential): Date | undefined {
  return expiresAt ?? (token && jwtTime(token.reveal(), 'exp'));
}

/** How long to keep a login that has `left` milliseconds to live before asking for the next. */
function renewalDelay(left: number | undefined): number {
  if (left === undefined) return UNDATED_MS;
  if (left <= 0) return EXPIRED_MS;
  const spare = left - REREAD_MS;
  // With nothing to spare it is late already, and haste would only keep the helper running.
  return spare > 2 * TICK_MS ? Math.max(left - MARGIN_MS, spare / 2) : Math.max(left / 3, TICK_MS);
}

export interface Refresher {
  readonly credentials: CredentialCache;
  /** Whether it comes from a helper or an issuer. Files are only read again. */
  readonly isLogin: boolean;
  readonly clock: Clock;
  readonly onChange: (credential: Credential) => Promise<void>;
  /** Called once for each new kind of failure. The last good credential stays in place. */
  readonly onProblem: (error: KubecredError) => void;
}

/** Follows a credential from `first` on. Returns a function that stops. */
export function keepFresh(
  first: Credential,
  { credentials, isLogin, clock, onChange, onProblem }: Refresher,
): () => void {
  const dueAfter = (credential: Credential): number => {
    const expiry = expiryOf(credential);
    return isLogin ? clock.now() + renewalDelay(expiry && expiry.getTime() - clock.now()) : Infinity;
  };
  let written = first;
  let held = first;
  let dueAt = dueAfter(first);
  let reported: string | undefined;
  let stopped = false;

  const refresh = async (): Promise<void> => {
    const isDue = clock.now() >= dueAt;
    // The cache's own margin is too small for a short life.
    if (isDue) credentials.reject(held);
    held = await credentials.get();
    credentials.accept(held);
    const { failure } = credentials.state();
    if (failure) throw failure;
    const hasChanged = !sameCredential(written, held);
    if (hasChanged && !stopped) await onChange(held);
    if (hasChanged || isDue) dueAt = dueAfter(held);
    written = held;
    reported = undefined;
  };
  const tick = (): void => {
    void refresh()
      .catch((cause: unknown) => {
        const error = toKubecredError(cause);
        if (!stopped && reported !== error.message) onProblem(error);
        reported = error.message;
      })
      .then(() => {
        if (!stopped) cancel = clock.after(TICK_MS, tick);
      });
  };
  let cancel = clock.after(TICK_MS, tick);
  return () => {
    stopped = true;
    cancel();
  };
}
