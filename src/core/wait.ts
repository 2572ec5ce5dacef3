/** Stops waiting for `work` when the signal fires. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const release = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(release).catch(reject);
  });
}

/** Calls back when the signal fires, or at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  else signal?.addEventListener('abort', callback, { once: true });
  return () => signal?.removeEventListener('abort', callback);
}

/** Rejects with the signal's own reason, which Node's promised timer would wrap. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout;
  return abortable(new Promise<void>((resolve) => (timer = setTimeout(resolve, ms))), signal).finally(() =>
    clearTimeout(timer),
  );
}

export interface Deadline {
  readonly signal: AbortSignal;
  /** Stops the timer and lets go of the parent signals. */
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
