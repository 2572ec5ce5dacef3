// A work queue, as in controller-runtime: `reconcile(key)` says when to come back, and the queue owns the back-off.
import { type Clock, createSteadyTime } from '../core/host.js';
import { onAbort } from '../core/wait.js';
import { backOff } from '../credentials/schedule.js';

export interface Result {
  /** Milliseconds until the key is due again. Absent, it waits to be added. */
  readonly requeueAfter?: number;
  /** It also comes back after a pause that doubles with each failure in a row. A rejection counts as a failure. */
  readonly failed?: boolean;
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
  cancel?: () => void;
  running?: Promise<void>;
}

/** Up to a fifth shorter, so that keys that began together drift apart. */
export function jittered(ms: number): number {
  return ms * (1 - Math.random() / 5);
}

/** It starts every key that is due, so `reconcile` sets its own limits. It starts nothing once the signal has fired. */
export function createWorkQueue(
  reconcile: (key: string) => Promise<Result>,
  clock: Clock,
  signal: AbortSignal,
): WorkQueue {
  const now = createSteadyTime(clock);
  const items = new Map<string, Item>();
  onAbort(signal, () => items.forEach(({ cancel }) => cancel?.()));

  const run = async (key: string, item: Item): Promise<void> => {
    item.dueAt = Infinity;
    const { failed, requeueAfter = Infinity } = await reconcile(key).catch((): Result => ({ failed: true }));
    item.failures = failed ? item.failures + 1 : 0;
    item.running = undefined;
    schedule(key, item, failed ? Math.min(requeueAfter, jittered(backOff(item.failures))) : requeueAfter);
  };

  const schedule = (key: string, item: Item, delayMs: number): void => {
    item.dueAt = Math.min(item.dueAt, now() + delayMs);
    if (item.running || signal.aborted) return;
    item.cancel?.();
    if (item.dueAt === Infinity) items.delete(key);
    else item.cancel = clock.after(item.dueAt - now(), () => void (item.running = run(key, item)));
  };

  return {
    add(key, delayMs = 0) {
      const item = items.get(key) ?? { dueAt: Infinity, failures: 0 };
      items.set(key, item);
      schedule(key, item, delayMs);
    },
    async settled() {
      await Promise.all([...items.values()].flatMap(({ running }) => running ?? []));
    },
  };
}
