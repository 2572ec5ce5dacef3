/** Runs the work when its turn comes. `succeeded` tells whether its duration says anything about healthy work. */
export type Gate = <T>(work: () => Promise<T>, succeeded?: (result: T) => boolean) => Promise<T>;

const WIDTH = 64;
const PATIENCE_MS = 2000;
const TIMES_USUAL = 4;

/**
 * Bounds how many links are worked on at once. Work that is overdue goes on but gives up its place, so remotes that
 * never answer cannot fill the gate. Overdue is past `patienceMs`, and also far past what successful work has lately
 * taken: when all of it is slow the machine or a server is overloaded, and letting more in would make it time out.
 */
export function createGate(width = WIDTH, patienceMs = PATIENCE_MS): Gate {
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
    const timer = setInterval(() => performance.now() - started > TIMES_USUAL * usualMs && leave(), patienceMs).unref();
    try {
      const result = await work();
      if (succeeded?.(result)) usualMs += (performance.now() - started - usualMs) / 4;
      return result;
    } finally {
      leave();
    }
  };
}
