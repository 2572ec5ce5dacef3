import type { Readable } from 'node:stream';
import { MIB } from '../core/files.js';
import { readUpTo } from '../core/streams.js';
import { onAbort } from '../core/wait.js';

// Above the 3 MiB that an API server accepts for an object.
const REPLAYABLE_BYTES = 8 * MIB;
// A body that arrives this slowly is a live stream, which the server should not be kept from seeing.
const TIMEOUT_MS = 2000;

/**
 * Holds a request body in memory, so that it can be sent again after a 401. One that is larger than 8 MiB, or that is
 * still arriving after 2 s, is handed back as a whole stream, to be sent once.
 */
export async function bufferBody(stream: Readable, signal?: AbortSignal): Promise<Buffer | Readable> {
  const release = onAbort(signal, () => stream.on('error', () => {}).destroy(signal?.reason));
  const { bytes, complete } = await readUpTo(stream, REPLAYABLE_BYTES, TIMEOUT_MS).finally(release);
  if (complete) return bytes;
  if (bytes.length > 0) stream.unshift(bytes);
  return stream;
}
