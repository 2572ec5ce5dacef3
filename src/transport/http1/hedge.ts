import { onAbort } from '../../core/wait.js';
import type { Outgoing, Reply, Send } from '../exchange.js';

const HEDGE_AFTER_MS = 8000;

/**
 * Sends a read with `first`. If no answer has begun after 8 s, it is also sent with `second`, and the earlier outcome
 * counts. So a dead connection is replaced, and a slow answer is not cut.
 */
export function hedge(request: Outgoing, first: Send, second: Send): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const attempts = new Set<AbortController>();
    const start = (send: Send): void => {
      const attempt = new AbortController();
      const release = onAbort(request.signal, () => attempt.abort(request.signal?.reason));
      const cancelOthers = (): void => {
        clearTimeout(timer);
        for (const other of attempts) if (other !== attempt) other.abort();
        attempts.clear();
      };
      attempts.add(attempt);
      send({ ...request, signal: attempt.signal }).then(
        (reply) => {
          reply.body.on('close', release);
          cancelOthers();
          resolve(reply);
        },
        (error: unknown) => {
          release();
          cancelOthers();
          reject(error);
        },
      );
    };
    const timer = setTimeout(start, HEDGE_AFTER_MS, second).unref();
    start(first);
  });
}
