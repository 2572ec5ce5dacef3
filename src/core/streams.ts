import type { Readable } from 'node:stream';

export function closedEarlyError(): Error {
  return Object.assign(new Error('closed early'), { code: 'ECONNRESET' });
}

/**
 * Collects a stream until it ends, passes `limit` bytes, or has taken `timeoutMs`. A function in place of the limit is
 * asked after each chunk whether the size so far is allowed. If the stream has not ended, `bytes` holds all that was
 * taken and the stream is left paused, for the caller to destroy or to go on with.
 */
export function readUpTo(
  stream: Readable,
  limit: number | ((size: number) => boolean),
  timeoutMs?: number,
): Promise<{ bytes: Buffer; complete: boolean }> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const finish = (complete: boolean): void => {
      clearTimeout(timer);
      if (!complete) stream.pause();
      stream.off('data', take).off('end', end).off('close', closedEarly);
      resolve({ bytes: Buffer.concat(chunks.splice(0), size), complete });
    };
    const take = (chunk: Buffer): void => {
      chunks.push(chunk);
      size += chunk.length;
      if (typeof limit === 'number' ? size > limit : !limit(size)) finish(false);
    };
    const end = (): void => finish(true);
    const closedEarly = (): void => {
      clearTimeout(timer);
      reject(stream.errored ?? closedEarlyError());
    };
    const timer = timeoutMs ? setTimeout(finish, timeoutMs, false) : undefined;
    if (stream.destroyed) closedEarly();
    else stream.on('data', take).on('end', end).on('error', reject).on('close', closedEarly).resume();
  });
}
