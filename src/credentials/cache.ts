import { formatDuration } from '../core/duration.js';
import { amend, type KubecredError, toKubecredError } from '../core/error.js';
import { createSteadyTime, type Host } from '../core/host.js';
import { abortable } from '../core/wait.js';
import { closedError } from '../transport/pool.js';
import { type Credential, sameCredential } from './credential.js';
import type { LoginMethod } from './method.js';
import { backOff, type CredentialSchedule, scheduleFiles, scheduleLogin, scheduleWithMargin } from './schedule.js';

/** All refresh logic. Any number of callers may use it at once: the source runs once for all who wait. */
export interface CredentialCache {
  /** The signal ends this caller's wait, not a run that others share. */
  get(signal?: AbortSignal): Promise<Credential>;
  /** Fetches a credential now, whatever is held and whatever the back-off. It joins a run in progress. */
  refresh(signal?: AbortSignal): Promise<Credential>;
  /** Takes a credential that was fetched elsewhere, as at a terminal. It ends a run in progress and any back-off. */
  seed(credential: Credential): void;
  /** Drops what is held, a run in progress and any back-off. */
  forget(): void;
  /** The server answered 401 to `used`. If that is still the current credential, the next `get` seeks another. */
  reject(used: Credential): void;
  /** The server accepted `used`. */
  accept(used: Credential): void;
  /** The credential that is held, if any, and why the last attempt to get one failed, if it did. Starts nothing. */
  state(): { readonly credential?: Credential; readonly failure?: KubecredError; readonly running?: boolean };
  /** Ends a run in progress, and waits until it has ended. */
  close(): Promise<void>;
}

export interface CacheOptions {
  /**
   * For a credential that is handed to another program: the milliseconds that it takes to notice a new one. A login
   * is then replaced that long before it expires, and may ask the user.
   */
  readonly margin?: (credential: Credential) => number;
}

/** Presents one credential whatever the server says, and never seeks another. */
export function createFixedCache(credential: Credential): CredentialCache {
  return {
    get: async () => credential,
    refresh: async () => credential,
    seed: () => {},
    forget: () => {},
    reject: () => {},
    accept: () => {},
    state: () => ({ credential }),
    close: async () => {},
  };
}

/** A run that every caller has given up does not keep Node alive. A caller that still waits does. */
function waitFor(run: Promise<void>, signal?: AbortSignal): Promise<void> {
  const keepAlive = setInterval(() => {}, 2 ** 30);
  return abortable(run, signal).finally(() => clearInterval(keepAlive));
}

interface Held extends CredentialSchedule {
  readonly credential: Credential;
  used: boolean;
  rejected: boolean;
}

/**
 * A login costs something or may open a browser: it is renewed ahead of expiry while in use, and backs off when it
 * fails or keeps giving what the server refuses. Files are simply read again.
 */
export function createCredentialCache(
  { source, renewal: kind, isOutdated }: Pick<LoginMethod, 'source' | 'renewal' | 'isOutdated'>,
  host: Host,
  { margin }: CacheOptions = {},
): CredentialCache {
  const { clock } = host;
  const now = createSteadyTime(clock);
  const closing = new AbortController();
  let held: Held | undefined;
  let running: Promise<void> | undefined;
  let current: AbortController | undefined;
  let failure: { error: KubecredError; count: number; retryAt: number; background: boolean } | undefined;
  let refusals = { count: 0, retryAt: 0 };
  let cancelTimer = (): void => {};

  const isValid = (entry: Held | undefined): entry is Held => entry !== undefined && now() < entry.usableUntil;

  const renewAhead = (): void => {
    cancelTimer();
    if (running || closing.signal.aborted || !isValid(held) || held.rejected || held.renewAt === Infinity) return;
    const wait = Math.max(held.renewAt, failure?.retryAt ?? 0) - now();
    if (wait > 0) cancelTimer = clock.after(wait, renewAhead);
    // An idle program's credential is left to expire.
    else if (held.used) running = run(!margin, false);
  };

  const hold = (credential: Credential, used: boolean): void => {
    const time = clock.now();
    const { usableUntil, renewAt } =
      kind === 'files'
        ? scheduleFiles(time)
        : margin
          ? scheduleWithMargin(credential, time, margin(credential))
          : scheduleLogin(credential, time, held?.credential);
    const offset = now() - clock.now();
    held = { credential, usableUntil: usableUntil + offset, renewAt: renewAt + offset, used, rejected: false };
    failure = undefined;
  };

  const run = async (background: boolean, wanted = true): Promise<void> => {
    const own = (current = new AbortController());
    try {
      const context = { background, replacing: held?.credential, refused: held?.rejected, unref: !background };
      const credential = await source(own.signal, context);
      if (current !== own) return;
      hold(credential, wanted);
    } catch (cause) {
      if (current !== own) return;
      const count = (failure?.count ?? 0) + 1;
      const retryAt = now() + (kind === 'login' ? backOff(count) : 0);
      failure = { error: toKubecredError(cause), count, retryAt, background };
      // A file that is absent or half written during a rotation leaves the last good one in use.
      if (kind === 'files' && held) held = { ...held, ...scheduleFiles(now()), rejected: false };
      host.onEvent?.({ step: 'credential', message: `failed: ${failure.error.message}` });
    }
    running = undefined;
    renewAhead();
  };

  const mayRun = (): boolean => {
    // A plugin that failed in the background may succeed once it can ask the user.
    const retryAt = failure && !failure.background ? failure.retryAt : 0;
    return now() >= Math.max(retryAt, isValid(held) ? refusals.retryAt : 0);
  };

  const get = async (signal?: AbortSignal): Promise<Credential> => {
    closing.signal.throwIfAborted();
    signal?.throwIfAborted();
    // A new login ends a back-off. Refusals still count, or two processes would keep restarting each other.
    if (!running && (held || failure) && isOutdated?.()) held = failure = undefined;
    let waited = false;
    while (!(isValid(held) && !held.rejected) && (running || mayRun())) {
      await waitFor((running ??= run(false)), signal);
      closing.signal.throwIfAborted();
      waited = true;
      if ((held || failure) && !failure?.background) break;
    }
    if (held && (isValid(held) || !failure)) {
      const entry = held;
      if (!entry.used || now() >= entry.renewAt) {
        entry.used = true;
        renewAhead();
      }
      return entry.credential;
    }
    if (!failure || waited) throw failure?.error ?? closedError();
    const retryIn = failure.retryAt - now();
    const evidence = [`This is the last attempt's result. The next is allowed in ${formatDuration(retryIn)}`];
    throw amend(failure.error, { evidence, details: { retryIn } });
  };

  const forget = (): void => {
    current?.abort(closedError());
    cancelTimer();
    current = running = held = failure = undefined;
    refusals = { count: 0, retryAt: 0 };
  };

  return {
    get,
    async refresh(signal) {
      closing.signal.throwIfAborted();
      await waitFor((running ??= run(false)), signal);
      if (failure?.background) await waitFor((running ??= run(false)), signal);
      closing.signal.throwIfAborted();
      if (failure || !held) throw failure?.error ?? closedError();
      return held.credential;
    },
    seed(credential) {
      forget();
      hold(credential, true);
      renewAhead();
    },
    forget,
    reject(used) {
      if (!held || held.rejected) return;
      // Files may have been read again, unchanged, while the request was under way.
      if (kind === 'files' ? !sameCredential(held.credential, used) : held.credential !== used) return;
      held.rejected = true;
      // The first refusal is an ordinary revocation. From the second on, logging in again is not helping.
      const count = refusals.count + 1;
      if (kind === 'login') refusals = { count, retryAt: now() + backOff(count - 1) };
    },
    accept(used) {
      if (refusals.count > 0 && held?.credential === used && !held.rejected) refusals = { count: 0, retryAt: 0 };
    },
    state: () => ({ credential: held?.credential, failure: failure?.error, running: running !== undefined }),
    async close() {
      closing.abort(closedError());
      current?.abort(closedError());
      cancelTimer();
      if (running) await waitFor(running);
    },
  };
}
