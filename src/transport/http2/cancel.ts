// nghttp2 takes each frame that arrives for a stream after its reset as a sign of abuse. From 1.67 on (Node 24), a
// thousand of them end the connection, and one busy log or watch can have that many on the way.
import type { ClientHttp2Session, ClientHttp2Stream } from 'node:http2';

// RFC 9113, section 7.
const CANCEL = 0x8;
// A reset is written within a turn or two of the event loop, unless the socket is full.
const RESET_WRITTEN_MS = 250;

/**
 * Call this from `setImmediate` only. Promises and listeners run inside nghttp2's own callbacks, where closing a stream
 * or a session frees memory that nghttp2 goes on to use.
 */
export function reset(stream: ClientHttp2Stream): void {
  // `close` would first end the upload, and the server could take the part that it has for the whole.
  if (!stream.writableEnded) return void stream.destroy(new Error('cancelled'));
  stream.close(CANCEL);
  // Node keeps a stream until all of its data has been read.
  stream.resume();
}

function resetAll(streams: readonly ClientHttp2Stream[]): Promise<void> {
  const open = new Set(streams.filter((stream) => !stream.destroyed));
  return new Promise((resolve) => {
    if (open.size === 0) return resolve();
    setTimeout(resolve, RESET_WRITTEN_MS).unref();
    for (const stream of open) reset(stream.on('close', () => open.delete(stream) && open.size === 0 && resolve()));
  });
}

/**
 * Returns a function that resets a stream at a moment when none of its data is on the way. It closes the window of every
 * stream (RFC 9113, section 6.9.2), waits until the server has acknowledged that, resets, and opens the windows again.
 * The other streams pause for one round trip, however many are cancelled together.
 */
export function createCanceller(session: ClientHttp2Session, windowBytes: number): (stream: ClientHttp2Stream) => void {
  const waiting: ClientHttp2Stream[] = [];
  let isRunning = false;

  // It never settles on a session that has ended, and no stream is left then.
  const setWindows = (initialWindowSize: number): Promise<void> =>
    new Promise((resolve) => {
      if (!session.destroyed) session.settings({ initialWindowSize }, () => setImmediate(resolve));
    });

  const run = async (): Promise<void> => {
    while (waiting.some((stream) => !stream.closed)) {
      await setWindows(0);
      await resetAll(waiting.splice(0));
      await setWindows(windowBytes);
    }
    waiting.length = 0;
    isRunning = false;
  };

  return (stream) => {
    waiting.push(stream.resume());
    if (!isRunning) setImmediate(() => void run());
    isRunning = true;
  };
}
