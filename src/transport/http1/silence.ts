// HTTP/1.1 has no PING, so a dead connection shows only as a silence that a live server would have broken.
import type { ClientRequest } from 'node:http';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { isLongRunning, isProxied, isRepeatable, isWatch, type Outgoing } from '../exchange.js';

// As in Node's own fetch. An API server gives up on a request after one minute, unless it is set to wait longer.
const ANSWER_SILENCE_MS = 300_000;
// A read is then sent again on a new connection, where it may take any time.
const REUSED_READ_MS = 12_000;
// An API server gives a write 34 s (k8s.io/apiserver, pkg/endpoints/handlers/rest.go, requestTimeoutUpperBound).
const REUSED_WRITE_MS = 41_000;
const RESUMABLE_WATCH_S = 40;
const WATCH_GRACE_S = 5;
const TIMEOUT_SECONDS = /([?&]timeoutSeconds=)(\d+)(?=&|$)/;

function timeoutSecondsOf(path: string): number {
  return Number(TIMEOUT_SECONDS.exec(path)?.[2] ?? 0);
}

/** Asks the server to end a resumable watch early, since only that end proves that the connection is alive. */
export function shortenWatch(request: Outgoing): Outgoing {
  const { path, resumable } = request;
  const asked = resumable ? timeoutSecondsOf(path) : 0;
  if (!resumable || (asked > 0 && asked <= RESUMABLE_WATCH_S)) return request;
  const shortened = TIMEOUT_SECONDS.test(path)
    ? path.replace(TIMEOUT_SECONDS, (_, name: string) => name + RESUMABLE_WATCH_S)
    : `${path}${path.includes('?') ? '&' : '?'}timeoutSeconds=${RESUMABLE_WATCH_S}`;
  return { ...request, path: shortened };
}

/** The longest that a live server stays silent in answer to this path, in milliseconds. 0 is no limit. */
export function silenceLimit(path: string): number {
  if (!isLongRunning(path)) return ANSWER_SILENCE_MS;
  const seconds = isWatch(path) ? timeoutSecondsOf(path) : 0;
  // Node's timers stop at 24 days.
  return seconds > 0 && seconds < 2_000_000 ? (seconds + WATCH_GRACE_S) * 1000 : 0;
}

/** The longest wait for the head of an answer on a connection that was idle, and may have died then. 0 is no limit. */
export function reusedLimit(request: Outgoing): number {
  if (isRepeatable(request)) return REUSED_READ_MS;
  return isProxied(request.path) ? 0 : REUSED_WRITE_MS;
}

/** kubecred's own gateway holds a request for minutes, while a person logs in or approves it. */
export function isGateway(socket: Socket | null): boolean {
  return socket instanceof TLSSocket && socket.getPeerCertificate()?.subject?.CN === 'kubecred gateway';
}

/** Calls back whenever nothing has passed on the request's connection for `limit()` milliseconds. */
export function onSilence(request: ClientRequest, limit: () => number, callback: () => void): void {
  request.once('socket', (socket) => {
    const restart = (): void => void socket.setTimeout(limit());
    const check = (): void => {
      const { bytesRead } = socket;
      // If this process was busy or suspended, the timer fires before the bytes that came meanwhile are read.
      setImmediate(() => {
        if (request.destroyed || socket.bytesRead !== bytesRead) return;
        callback();
        if (!request.destroyed) restart();
      });
    };
    restart();
    socket.on('timeout', check);
    request.on('response', restart);
    request.on('close', () => socket.off('timeout', check));
  });
}
