import { onAbort } from '../core/wait.js';

/**
 * Bounds the connections being opened at once. Without it, a burst of requests would each start a TLS handshake, and
 * could run past the time limit for one. With it, most of the burst takes connections that have come free meanwhile.
 */
export interface DialQueue {
  /** Calls `start` as soon as a connection is idle or may be opened. It must take one or begin to dial at once. */
  admit<T>(start: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /** Counts a dial. If it fails of itself, those waiting would fare no better, and get its error. */
  track<T>(dialing: Promise<T>, signal?: AbortSignal): Promise<T>;
  /** To be called when a connection becomes idle. */
  readonly advance: () => void;
}

const MAX_DIALS = 32;

export function createDialQueue(hasIdle: () => boolean): DialQueue {
  const waiting = new Set<{ go(): void; fail(error: unknown): void }>();
  let dials = 0;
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
        return await dialing;
      } catch (error) {
        if (!signal?.aborted) for (const waiter of waiting) waiter.fail(error);
        throw error;
      } finally {
        dials -= 1;
        advance();
      }
    },
  };
}
