import pLimit, { type LimitFunction } from 'p-limit';

/** Runs the work on a link when there is room for it. The work returns whether the link is healthy. */
export type Limiter = (work: () => Promise<boolean>) => Promise<boolean>;

const CONCURRENCY = 64;
const CONCURRENCY_PER_SERVER = 16;
const OVERDUE_MS = 2000;
const TIMES_USUAL = 4;
const BUSY = 0.8;

/** Whether this process has hardly been idle lately. Then work is late because of the CPU, and not of a remote. */
function createBusyCheck(): () => boolean {
  let since = performance.eventLoopUtilization();
  let isBusy = false;
  return () => {
    const { idle, active, utilization } = performance.eventLoopUtilization(since);
    if (idle + active >= OVERDUE_MS / 2) [since, isBusy] = [performance.eventLoopUtilization(), utilization > BUSY];
    return isBusy;
  };
}

/**
 * Overdue work continues but frees its slot, so remotes that never answer cannot take every slot. Nothing is overdue
 * while `isBusy`, or while successful work is nearly as slow: under overload, starting more would make all of it time out.
 */
export function createLimiter(concurrency: number, overdueMs: number, isBusy?: () => boolean): Limiter {
  const limit = pLimit(concurrency);
  let usualMs = 0;
  return async (work) => {
    const free = await new Promise<() => void>((enter) => void limit(() => new Promise<void>(enter)));
    const started = performance.now();
    const elapsed = (): number => performance.now() - started;
    const timer = setInterval(() => !isBusy?.() && elapsed() > TIMES_USUAL * usualMs && free(), overdueMs).unref();
    try {
      const isHealthy = await work();
      if (isHealthy) usualMs += (elapsed() - usualMs) / 4;
      return isHealthy;
    } finally {
      clearInterval(timer);
      free();
    }
  };
}

/** Links wait for their own server first, so that a slow one is never overloaded, and delays only its own links. */
export function createServerLimiter(): (server: string, work: () => Promise<boolean>) => Promise<boolean> {
  const all = createLimiter(CONCURRENCY, OVERDUE_MS, createBusyCheck());
  const servers = new Map<string, { readonly limit: LimitFunction; users: number }>();
  return (server, work) => {
    const origin = URL.parse(server)?.origin ?? '';
    const own = servers.get(origin) ?? { limit: pLimit(CONCURRENCY_PER_SERVER), users: 0 };
    servers.set(origin, own);
    own.users += 1;
    return own.limit(all, work).finally(() => --own.users === 0 && servers.delete(origin));
  };
}
