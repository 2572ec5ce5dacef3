/** Stops waiting for `work` when the signal fires. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const release = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(release).catch(reject);
  });
}

// One listener serves all who wait on a signal. With one each, Node would print a warning at the eleventh request.
const waiters = new WeakMap<AbortSignal, Set<() => void>>();

function waitersOf(signal: AbortSignal): Set<() => void> {
  const known = waiters.get(signal);
  if (known) return known;
  const callbacks = new Set<() => void>();
  waiters.set(signal, callbacks);
  return callbacks;
}

function notify(this: AbortSignal): void {
  for (const callback of waitersOf(this)) callback();
  waiters.delete(this);
}

/** Calls back when the signal fires, or at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return () => {};
  const callbacks = waitersOf(signal);
  const own = (): void => callback();
  if (callbacks.add(own).size === 1) signal.addEventListener('abort', notify, { once: true });
  return () => {
    if (callbacks.delete(own) && callbacks.size === 0) signal.removeEventListener('abort', notify);
  };
}

/** Rejects with the own reason of the first signal to fire, which Node's promised timer would wrap. */
export function sleep(ms: number, ...signals: readonly (AbortSignal | undefined)[]): Promise<void> {
  let timer: NodeJS.Timeout;
  let releases: (() => void)[];
  return new Promise<void>((resolve, reject) => {
    timer = setTimeout(resolve, ms);
    releases = signals.map((signal) => onAbort(signal, () => reject(signal?.reason)));
  }).finally(() => {
    clearTimeout(timer);
    for (const release of releases) release();
  });
}

export interface Deadline {
  readonly signal: AbortSignal;
  /** Stops the timer and stops following the parent signals. */
  readonly release: () => void;
}

/**
 * A signal that follows its parents, and fires with `timedOut()` after `ms` of real time (never, for 0).
 * AbortSignal.any would leak on a long-lived parent in Node 20.
 */
export function createDeadline(
  ms: number,
  timedOut: () => Error,
  ...parents: readonly (AbortSignal | undefined)[]
): Deadline {
  const controller = new AbortController();
  const releases = parents.map((parent) => onAbort(parent, () => controller.abort(parent?.reason)));
  const timer = ms > 0 && ms < 2 ** 31 ? setTimeout(() => controller.abort(timedOut()), ms).unref() : undefined;
  return {
    signal: controller.signal,
    release(): void {
      clearTimeout(timer);
      for (const release of releases) release();
    },
  };
}

/** Runs `work` under a {@link createDeadline}. */
export async function withDeadline<T>(
  ms: number,
  timedOut: () => Error,
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = createDeadline(ms, timedOut, parent);
  try {
    deadline.signal.throwIfAborted();
    return await work(deadline.signal);
  } finally {
    deadline.release();
  }
}
