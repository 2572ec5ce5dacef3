import { Readable, type Writable } from 'node:stream';
import { SMALL_UPLOAD_BYTES } from '../exchange.js';

// Even at 64 kbit/s, this much is sent within the time that a connection may stay silent.
const PING_EVERY_BYTES = 256 * 1024;

function* slices(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length; at += SMALL_UPLOAD_BYTES) yield bytes.subarray(at, at + SMALL_UPLOAD_BYTES);
}

/**
 * Writes a large body with PINGs among its parts. A server with large windows sends nothing while it reads, and their
 * answers tell a slow upload from a dead connection. Returns a function that stops writing.
 */
export function startUpload(body: Buffer | Readable, stream: Writable, ping: () => void): () => void {
  const source = body instanceof Readable ? body : Readable.from(slices(body));
  let sincePing = 0;
  const count = (chunk: Buffer): void => {
    sincePing += chunk.length;
    if (sincePing < PING_EVERY_BYTES) return;
    sincePing = 0;
    ping();
  };
  source.on('data', count).pipe(stream);
  return () => void source.off('data', count).unpipe(stream);
}
