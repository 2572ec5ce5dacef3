/** Runs the work when its turn comes. `succeeded` tells whether its duration says anything about healthy work. */
export type Gate = <T>(work: () => Promise<T>, succeeded?: (result: T) => boolean) => Promise<T>;

const TIMES_USUAL = 4;

/**
 * Bounds how much work runs at once. With `timeoutMs`, work that is overdue goes on but gives up its place, so remotes
 * that never answer cannot fill the gate. Nothing is overdue while `isBusy`, or while successful work is nearly as slow:
 * those are signs of overload, under which letting more in would make all of it time out.
 */
export function createGate(width: number, timeoutMs?: number, isBusy?: () => boolean): Gate {
  const waiting: (() => void)[] = [];
  let free = width;
  let usualMs = 0;
  return async (work, succeeded) => {
    if (free > 0) free -= 1;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    const started = performance.now();
    let holding = true;
    const leave = (): void => {
      if (!holding) return;
      holding = false;
      clearInterval(timer);
      const next = waiting.shift();
      if (next) next();
      else free += 1;
    };
    const leaveIfOverdue = (): void => {
      if (!isBusy?.() && performance.now() - started > TIMES_USUAL * usualMs) leave();
    };
    const timer = timeoutMs ? setInterval(leaveIfOverdue, timeoutMs).unref() : undefined;
    try {
      const result = await work();
      if (succeeded?.(result)) usualMs += (performance.now() - started - usualMs) / 4;
      return result;
    } finally {
      leave();
    }
  };
}
