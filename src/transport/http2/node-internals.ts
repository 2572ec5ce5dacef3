// Two facts that Node's HTTP/2 keeps to itself. This is the only file that relies on how Node works inside.
import type { ClientHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';

/** Bun and Deno have an HTTP/2 of their own behind the same interface. */
export const IS_NODE = !process.versions.bun && !process.versions.deno;

const END_WAS_SENT = Symbol('endWasSent');

type FollowedStream = ClientHttp2Stream & { [END_WAS_SENT]?: boolean };

function pushAndNoteEnd(this: FollowedStream, chunk: Buffer | null): boolean {
  if (chunk === null && !this.closed) this[END_WAS_SENT] = true;
  return Readable.prototype.push.call(this, chunk);
}

/**
 * Node ends a stream in the same way after END_STREAM and after a reset that names no error. Only the order differs:
 * after END_STREAM, the end is pushed before the stream is marked as closed.
 */
export function followEnd(stream: ClientHttp2Stream): void {
  if (IS_NODE) stream.push = pushAndNoteEnd;
}

/** Whether the server ended its answer with END_STREAM. It needs {@link followEnd} first. */
export function wasEndSent(stream: FollowedStream): boolean {
  return !IS_NODE || stream[END_WAS_SENT] === true;
}

interface SocketHandle {
  /** Returns 0, or the number of an error. */
  getpeername?(address: object): number;
  readStart?(): number;
}

/**
 * Node stops reading while it writes, and after a failed write it neither starts again nor reports the failure. So this
 * asks the system whether the socket is still connected. If not, it has Node read what is left, and then the error.
 */
export function readIfDisconnected(socket: Socket): void {
  const { _handle: handle } = socket as Socket & { _handle?: SocketHandle | null };
  if (IS_NODE && handle?.getpeername?.({})) handle.readStart?.();
}
