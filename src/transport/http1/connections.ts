import http from 'node:http';
import type { Socket } from 'node:net';
import { callbackify } from 'node:util';
import { hasCode } from '../../core/error.js';
import { createDialQueue } from '../dial-queue.js';
import { type Connections, IDLE_TIMEOUT_MS, isLargeUpload, isRepeatable, type Send } from '../exchange.js';
import type { Route } from '../route.js';
import { type DialingOptions, exchange } from './exchange.js';
import { shortenWatch } from './silence.js';

const MAX_IDLE_SOCKETS = 64;
// A write cannot be sent again, so it takes only a connection that has just shown itself to be alive.
const RECENT_MS = 4000;

/** Keep-alive connections. One that has been idle may have died unnoticed, so a request on it takes precautions. */
export function createHttp1Connections(route: Route, open: (signal?: AbortSignal) => Promise<Socket>): Connections {
  const idleSockets = (): Socket[] => Object.values(agent.freeSockets).flatMap((sockets) => sockets ?? []);
  const hasIdle = (): boolean => idleSockets().some((socket) => !socket.destroyed);
  const closeIdle = (): void => idleSockets().forEach((socket) => socket.destroy());
  const queue = createDialQueue(hasIdle);
  const createConnection = callbackify(({ dialSignal }: DialingOptions) => queue.track(open(dialSignal), dialSignal));
  // A plain agent serves for https too, since `open` hands it sockets that are already secured.
  const createAgent = (options?: http.AgentOptions): http.Agent =>
    Object.assign(new http.Agent(options), { createConnection });
  const agent = createAgent({
    keepAlive: true,
    keepAliveMsecs: 30_000,
    maxFreeSockets: MAX_IDLE_SOCKETS,
    timeout: IDLE_TIMEOUT_MS,
  });
  let lastFreed = 0;
  agent.on('free', () => {
    lastFreed = Date.now();
    // Not at once: the socket's last request is still being taken off it.
    queueMicrotask(queue.advance);
  });

  const sendOnce: Send = (request) => exchange(agent, route, request);
  // What ends one idle connection has most often ended them all.
  const sendOnNew: Send = (request) => {
    closeIdle();
    return queue.admit(() => sendOnce(request), request.signal);
  };

  const readOnIdle: Send = (request) =>
    sendOnce(request).catch((error: unknown) =>
      hasCode(error, 'connection-lost') && !request.signal?.aborted ? sendOnNew(request) : Promise.reject(error),
    );

  const writeOnIdle: Send = (request) =>
    !isLargeUpload(request) && Math.abs(Date.now() - lastFreed) < RECENT_MS ? sendOnce(request) : sendOnNew(request);

  const start: Send = (request) => {
    // An upgrade keeps its connection and cannot be repeated, so it gets a new one.
    if (request.headers?.upgrade) return exchange(createAgent(), route, request);
    if (!hasIdle()) return sendOnce(request);
    return (isRepeatable(request) ? readOnIdle(request) : writeOnIdle(request)).catch((error: unknown) => {
      // Also after the caller's own time limit, or each of its tries would wait on another dead connection.
      closeIdle();
      throw error;
    });
  };

  return {
    send: (request) => queue.admit(() => start(shortenWatch(request)), request.signal),
    retire() {
      agent.keepSocketAlive = () => false;
      closeIdle();
    },
  };
}
