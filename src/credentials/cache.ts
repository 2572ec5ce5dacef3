import { formatDuration } from '../core/duration.js';
import { amend, type KubecredError, toKubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { abortable } from '../core/wait.js';
import { closedError } from '../transport/pool.js';
import { type Credential, type CredentialSource, sameCredential } from './credential.js';
import { backOff, type Schedule, scheduleFiles, scheduleLogin } from './schedule.js';

/** Starts the evidence that counts down a back-off. */
export const LAST_ATTEMPT = "This is the last attempt's result";

/** All refresh logic. Any number of callers may use it at once: the source runs once for all who wait. */
export interface CredentialCache {
  /** The signal ends this caller's wait, not a run that others share. */
  get(signal?: AbortSignal): Promise<Credential>;
  /** The server answered 401 to `used`. If that is still the current credential, the next `get` seeks another. */
  reject(used: Credential): void;
  /** The server accepted `used`. */
  accept(used: Credential): void;
  /** The credential that is held, if any, and why the last attempt to get one failed, if it did. Starts nothing. */
  state(): { readonly credential?: Credential; readonly failure?: KubecredError; readonly running?: boolean };
  /** Ends a run in progress, and waits until it has ended. */
  close(): Promise<void>;
}

/** Presents one credential whatever the server says, and never seeks another. */
export function createFixedCache(credential: Credential): CredentialCache {
  return {
    get: async () => credential,
    reject: () => {},
    accept: () => {},
    state: () => ({ credential }),
    close: async () => {},
  };
}

interface Held extends Schedule {
  readonly credential: Credential;
  used: boolean;
  rejected: boolean;
}

/**
 * `login` is for a source that costs something or may open a browser: it is renewed ahead of expiry while in use, and
 * backs off when it fails or keeps giving what the server refuses. `files` are simply read again.
 */
export function createCredentialCache(source: CredentialSource, kind: 'login' | 'files', host: Host): CredentialCache {
  const { clock } = host;
  const closing = new AbortController();
  let held: Held | undefined;
  let running: Promise<void> | undefined;
  let failure: { error: KubecredError; count: number; retryAt: number; background: boolean } | undefined;
  let refusals = { count: 0, retryAt: 0 };
  let cancelTimer = (): void => {};

  const isValid = (entry: Held | undefined): entry is Held => entry !== undefined && clock.now() < entry.usableUntil;

  const renewAhead = (): void => {
    cancelTimer();
    if (running || closing.signal.aborted || !isValid(held) || held.rejected || held.renewAt === Infinity) return;
    const wait = Math.max(held.renewAt, failure?.retryAt ?? 0) - clock.now();
    if (wait > 0) cancelTimer = clock.after(wait, renewAhead);
    // An idle program's credential is left to expire.
    else if (held.used) running = run(true);
  };

  const run = async (background: boolean): Promise<void> => {
    const previous = held?.credential;
    try {
      const credential = await source(closing.signal, { background, replacing: previous });
      const schedule = kind === 'login' ? scheduleLogin(credential, clock.now(), previous) : scheduleFiles(clock.now());
      held = { credential, ...schedule, used: !background, rejected: false };
      failure = undefined;
    } catch (cause) {
      const count = (failure?.count ?? 0) + 1;
      const retryAt = clock.now() + (kind === 'login' ? backOff(count) : 0);
      failure = { error: toKubecredError(cause), count, retryAt, background };
      // A file that is absent or half written during a rotation leaves the last good one in use.
      if (kind === 'files' && held) held = { ...held, ...scheduleFiles(clock.now()), rejected: false };
      host.onEvent?.({ step: 'credential', message: `failed: ${failure.error.message}` });
    }
    running = undefined;
    renewAhead();
  };

  const mayRun = (): boolean => {
    // A helper that failed unattended may well succeed once it can ask the user.
    const retryAt = failure && !failure.background ? failure.retryAt : 0;
    return clock.now() >= Math.max(retryAt, isValid(held) ? refusals.retryAt : 0);
  };

  const get = async (signal?: AbortSignal): Promise<Credential> => {
    closing.signal.throwIfAborted();
    signal?.throwIfAborted();
    let waited = false;
    while (!(isValid(held) && !held.rejected) && (running || mayRun())) {
      await abortable((running ??= run(false)), signal);
      closing.signal.throwIfAborted();
      waited = true;
      if (!failure?.background) break;
    }
    if (held && (isValid(held) || !failure)) {
      const entry = held;
      if (!entry.used || clock.now() >= entry.renewAt) {
        entry.used = true;
        renewAhead();
      }
      return entry.credential;
    }
    if (!failure || waited) throw failure?.error ?? closedError();
    const pause = formatDuration(failure.retryAt - clock.now());
    throw amend(failure.error, { evidence: [`${LAST_ATTEMPT}. The next is allowed in ${pause}`] });
  };

  return {
    get,
    reject(used) {
      if (!held || held.rejected) return;
      // Files may have been read again, unchanged, while the request was under way.
      if (kind === 'files' ? !sameCredential(held.credential, used) : held.credential !== used) return;
      held.rejected = true;
      // The first refusal is an ordinary revocation. From the second on, logging in again is not helping.
      const count = refusals.count + 1;
      if (kind === 'login') refusals = { count, retryAt: clock.now() + backOff(count - 1) };
    },
    accept(used) {
      if (refusals.count > 0 && held?.credential === used && !held.rejected) refusals = { count: 0, retryAt: 0 };
    },
    state: () => ({ credential: held?.credential, failure: failure?.error, running: running !== undefined }),
    async close() {
      closing.abort(closedError());
      cancelTimer();
      await running;
    },
  };
}
