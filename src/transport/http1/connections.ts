import http from 'node:http';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { callbackify } from 'node:util';
import { hasCode } from '../../core/error.js';
import { type Connections, IDLE_TIMEOUT_MS, isProxied, isRepeatable, type Send } from '../exchange.js';
import type { Route } from '../route.js';
import { createDialQueue } from './dial-queue.js';
import { type DialingOptions, exchange } from './exchange.js';
import { hedge } from './hedge.js';
import { shortenWatch } from './silence.js';

const MAX_IDLE_SOCKETS = 64;
// When Go's server refuses a request that expects 100 Continue, it closes the connection at once. If more of the body
// is still to be written, the refusal is lost. So a larger write goes on a new connection, which needs no confirmation.
const MAX_CONFIRMED_BYTES = 16 * 1024;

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
  // Not at once: the socket's last request is still being taken off it.
  agent.on('free', () => queueMicrotask(queue.advance));
  let confirmsWrites = true;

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

  const writeOnIdle: Send = async (request) => {
    if (!confirmsWrites || isProxied(request.path)) return sendOnce(request);
    if (request.body instanceof Readable || (request.body?.length ?? 0) > MAX_CONFIRMED_BYTES)
      return sendOnNew(request);
    let confirmed = false;
    const reply = await exchange(agent, route, request, () => (confirmed = true));
    // RFC 9110, section 10.1.1: something on the way ignores the expectation, or has refused the request because of it.
    if (!confirmed && (reply.status < 300 || reply.status === 417)) confirmsWrites = false;
    if (confirmed || reply.status !== 417) return reply;
    reply.body.destroy();
    return sendOnNew(request);
  };

  const start: Send = (request) => {
    // An upgrade keeps its connection and cannot be repeated, so it gets a new one.
    if (request.headers?.upgrade) return exchange(createAgent(), route, request);
    if (!hasIdle()) return sendOnce(request);
    return (isRepeatable(request) ? hedge(request, readOnIdle, sendOnNew) : writeOnIdle(request)).catch(
      (error: unknown) => {
        // Also after the caller's own time limit, or each of its tries would wait on another dead connection.
        closeIdle();
        throw error;
      },
    );
  };

  return {
    send: (request) => queue.admit(() => start(shortenWatch(request)), request.signal),
    retire() {
      agent.keepSocketAlive = () => false;
      closeIdle();
    },
  };
}
