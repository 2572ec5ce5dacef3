import type { ClientHttp2Stream } from 'node:http2';
import { Readable } from 'node:stream';
import { closedEarlyError } from '../../core/streams.js';

const READ_AHEAD_BYTES = 64 * 1024;

/** A reader that waits for the whole body. */
interface Collector {
  readonly chunks: Buffer[];
  readonly resolve: (bytes: Buffer) => void;
  readonly reject: (error: Error) => void;
}

/**
 * The body of a reply. Node's own stream cannot serve: it ends normally when it is reset or its connection closes.
 * A small body is taken in whole even if nobody reads it, which frees its stream.
 */
export class Http2Body extends Readable {
  readonly #stream: ClientHttp2Stream;
  readonly #onDestroy: () => void;
  #hasBegun = false;
  #collector: Collector | undefined;

  constructor(stream: ClientHttp2Stream, onDestroy: () => void) {
    super({ highWaterMark: READ_AHEAD_BYTES });
    this.#stream = stream;
    this.#onDestroy = onDestroy;
  }

  /** Takes a chunk from the connection, or `null` at the end. Returns whether there is room for more. */
  deliver(chunk: Buffer | null): boolean {
    this.#hasBegun = true;
    if (!this.#collector) return this.push(chunk);
    const { chunks, resolve } = this.#collector;
    if (chunk) chunks.push(chunk);
    else {
      this.#collector = undefined;
      resolve((chunks.length === 1 && chunks[0]) || Buffer.concat(chunks));
      this.destroy();
    }
    return true;
  }

  /** All of the body, without the cost of reading it as a stream. Returns nothing once a part has arrived. */
  collect(): Promise<Buffer> | undefined {
    if (this.#hasBegun || this.destroyed) return undefined;
    return new Promise((resolve, reject) => {
      this.#collector = { chunks: [], resolve, reject };
    });
  }

  override _read(): void {
    this.#stream.resume();
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    this.#collector?.reject(error ?? closedEarlyError());
    this.#onDestroy();
    callback(error);
  }
}
