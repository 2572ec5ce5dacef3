/** Runs the work when its turn comes. */
export type Gate = <T>(work: () => Promise<T>) => Promise<T>;

const WIDTH = 64;
const PATIENCE_MS = 2000;

/**
 * Bounds how many links are worked on at once. Work that outlasts `patienceMs` goes on but gives up its place, so
 * remotes that never answer cannot fill the gate.
 */
export function createGate(width = WIDTH, patienceMs = PATIENCE_MS): Gate {
  const waiting: (() => void)[] = [];
  let free = width;
  return async (work) => {
    if (free > 0) free -= 1;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    let holding = true;
    const leave = (): void => {
      if (!holding) return;
      holding = false;
      const next = waiting.shift();
      if (next) next();
      else free += 1;
    };
    const timer = setTimeout(leave, patienceMs).unref();
    try {
      return await work();
    } finally {
      clearTimeout(timer);
      leave();
    }
  };
}
