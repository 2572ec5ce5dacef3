import type { Readable } from 'node:stream';
import { MIB } from '../core/files.js';
import { readUpTo } from '../core/streams.js';
import { onAbort } from '../core/wait.js';
import type { Outgoing } from '../transport/exchange.js';

// Above the 3 MiB that an API server accepts for an object.
const REPLAYABLE_BYTES = 8 * MIB;
// For all the bodies of this process together.
const TOTAL_BYTES = 32 * MIB;
// A stream would buffer as much. So large uploads never cost an ordinary write its replay.
const UNCOUNTED_BYTES = 64 * 1024;
// A body that arrives this slowly is a live stream, which the server should not be kept from seeing.
const TIMEOUT_MS = 2000;

/** What one body takes of the total. */
interface Share {
  bytes: number;
}

let held = 0;
const shares = new WeakMap<Buffer | Readable, Share>();

function resize(share: Share, bytes: number): void {
  held += bytes - share.bytes;
  share.bytes = bytes;
}

// For a body that is dropped without being sent.
const unsent = new FinalizationRegistry<Share>((share) => resize(share, 0));

/**
 * Holds a request body in memory, so that it can be sent again after a 401. One that is larger than 8 MiB, is still
 * arriving after 2 s, or would take the process's total over 32 MiB, is handed back as a whole stream, to be sent once.
 * It counts towards the total until a session has its answer.
 */
export async function bufferBody(stream: Readable, signal?: AbortSignal): Promise<Buffer | Readable> {
  const share = { bytes: 0 };
  const fits = (size: number): boolean => {
    if (size <= UNCOUNTED_BYTES) return true;
    resize(share, size);
    return size <= REPLAYABLE_BYTES && held <= TOTAL_BYTES;
  };
  const release = onAbort(signal, () => stream.on('error', () => {}).destroy(signal?.reason));
  try {
    const { bytes, complete } = await readUpTo(stream, fits, TIMEOUT_MS);
    if (!complete && bytes.length > 0) stream.unshift(bytes);
    const body = complete ? bytes : stream;
    if (share.bytes > 0) {
      shares.set(body, share);
      unsent.register(body, share);
    }
    return body;
  } catch (error) {
    resize(share, 0);
    throw error;
  } finally {
    release();
  }
}

/** The outermost middleware: once it has the reply, nothing sends the body again. */
export function releaseBody<Request extends Outgoing, Result>(
  next: (request: Request) => Promise<Result>,
): (request: Request) => Promise<Result> {
  return (request) => {
    const share = request.body && shares.get(request.body);
    return share ? next(request).finally(() => resize(share, 0)) : next(request);
  };
}
