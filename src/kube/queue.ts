// A work queue, as in controller-runtime: `reconcile(key)` says when to come back, and the queue owns all waiting.
import { type Clock, createSteadyTime } from '../core/host.js';
import { onAbort } from '../core/wait.js';
import { backOff } from '../credentials/schedule.js';

export interface Requeue {
  /** Milliseconds until the key is due again. Absent, it waits to be added. */
  readonly requeueAfter?: number;
  /** It also comes back after a pause that doubles with each failure in a row. A rejection counts as a failure. */
  readonly failed?: boolean;
  /** A key that writes again and again competes with another writer, so the pause after each write doubles too. */
  readonly wrote?: boolean;
}

export interface WorkQueue {
  /** Of several times for one key the earliest counts. A key that is being reconciled runs again afterwards. */
  add(key: string, delayMs?: number): void;
  /** Resolves when the reconciles that are running have ended. */
  settled(): Promise<void>;
}

interface Item {
  dueAt: number;
  failures: number;
  /** Writes in quick succession, and the end of the pause after the last. */
  writes: number;
  pausedUntil: number;
  cancel?: () => void;
  running?: Promise<void>;
}

const QUIET_MS = 10_000;

/** Up to a fifth shorter, so that keys that began together drift apart. */
function jittered(ms: number): number {
  return ms * (1 - Math.random() / 5);
}

/**
 * It starts every key that is due, so `reconcile` sets its own limits, and starts nothing once the signal has fired.
 * A key that asks to come back does so within `resyncMs`, unless it is backing off.
 */
export function createWorkQueue(
  reconcile: (key: string) => Promise<Requeue>,
  clock: Clock,
  signal: AbortSignal,
  resyncMs = Infinity,
): WorkQueue {
  const now = createSteadyTime(clock);
  const items = new Map<string, Item>();
  onAbort(signal, () => items.forEach(({ cancel }) => cancel?.()));

  const run = async (key: string, item: Item): Promise<void> => {
    item.dueAt = Infinity;
    const { failed, wrote, requeueAfter } = await reconcile(key).catch((): Requeue => ({ failed: true }));
    item.failures = failed ? item.failures + 1 : 0;
    item.running = undefined;
    if (wrote) {
      item.writes = now() < item.pausedUntil + QUIET_MS ? item.writes + 1 : 1;
      item.pausedUntil = now() + backOff(item.writes);
    }
    const longest = failed ? backOff(item.failures) : requeueAfter === undefined ? Infinity : resyncMs;
    schedule(key, item, Math.min(requeueAfter ?? Infinity, jittered(longest)));
  };

  const schedule = (key: string, item: Item, delayMs: number): void => {
    item.dueAt = Math.max(Math.min(item.dueAt, now() + delayMs), item.pausedUntil);
    if (item.running || signal.aborted) return;
    item.cancel?.();
    if (item.dueAt === Infinity) items.delete(key);
    else item.cancel = clock.after(item.dueAt - now(), () => void (item.running = run(key, item)));
  };

  return {
    add(key, delayMs = 0) {
      const item = items.get(key) ?? { dueAt: Infinity, failures: 0, writes: 0, pausedUntil: -Infinity };
      items.set(key, item);
      schedule(key, item, delayMs);
    },
    async settled() {
      await Promise.all([...items.values()].flatMap(({ running }) => running ?? []));
    },
  };
}
