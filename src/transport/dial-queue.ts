import { onAbort } from '../core/wait.js';

/**
 * Bounds the connections being opened at once. Without it, a burst of requests would each start a TLS handshake, and
 * could run past the time limit for one. With it, most of the burst takes connections that have come free meanwhile.
 */
export interface DialQueue {
  /** Calls `start` as soon as a connection is idle or may be opened. It must take one or begin to dial at once. */
  admit<T>(start: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /** Counts a dial. Once a whole round of them has failed, those waiting would fail too, and get the error. */
  track<T>(dialing: Promise<T>, signal?: AbortSignal): Promise<T>;
  /** To be called when a connection becomes idle. */
  readonly advance: () => void;
}

const MAX_DIALS = 32;

export function createDialQueue(hasIdle: () => boolean): DialQueue {
  const waiting = new Set<{ go(): void; fail(error: unknown): void }>();
  let dials = 0;
  // Since the last dial that succeeded.
  let failures: unknown[] = [];
  const hasRoom = (): boolean => dials < MAX_DIALS || hasIdle();
  const advance = (): void => {
    for (const waiter of waiting) {
      if (!hasRoom()) return;
      waiter.go();
    }
  };
  return {
    advance,
    admit(start, signal) {
      if (hasRoom()) return start();
      return new Promise((resolve, reject) => {
        let release = (): void => {};
        const leave = (settle: () => void): void => {
          waiting.delete(waiter);
          release();
          settle();
        };
        const waiter = {
          go: (): void => leave(() => resolve(start())),
          fail: (error: unknown): void => leave(() => reject(error)),
        };
        waiting.add(waiter);
        release = onAbort(signal, () => waiter.fail(signal?.reason));
      });
    },
    async track(dialing, signal) {
      dials += 1;
      try {
        const opened = await dialing;
        failures = [];
        return opened;
      } catch (error) {
        if (!signal?.aborted) failures.push(error);
        throw error;
      } finally {
        dials -= 1;
        if (failures.length === 0) advance();
        else if (dials === 0 || failures.length >= MAX_DIALS) {
          for (const waiter of waiting) waiter.fail(failures.at(-1));
          failures = [];
        }
      }
    },
  };
}
