import type { OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import { hasCode } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { abortable, onAbort, sleep } from '../../core/wait.js';
import { createDialQueue } from '../dial-queue.js';
import {
  type Connections,
  canResend,
  isLargeUpload,
  isLog,
  isProxied,
  isRepeatable,
  isWatch,
  type Outgoing,
  type Reply,
} from '../exchange.js';
import { isHttp2 } from '../handshake.js';
import { createHttp1Connections } from '../http1/connections.js';
import type { Route } from '../route.js';
import { createHttp2Connection, type Http2Connection, type Unanswered } from './connection.js';
import { toHttp2Headers } from './headers.js';
import { resolveHealthLimits } from './health.js';

type Sent = Promise<Reply | Unanswered>;

/** One connection in the making. It is given up when the last request stops waiting for it. */
interface Dial {
  readonly controller: AbortController;
  /** Has no value if the server chose HTTP/1.1. */
  readonly result: Promise<Http2Connection | undefined>;
  waiters: number;
}

// Enough for the watches of a few terminals. An operator's hundreds share connections, as they do in client-go.
const MAX_LONE_WATCHES = 16;
const MAX_LOST = 2;
const MAX_REFUSED = 6;
const REFUSED_BACKOFF_MS = 25;

/**
 * Offers HTTP/2, and shares as few connections as the server's limit on streams allows. A request that could hold up
 * others gets a connection to itself. Once a server has declined, and for what HTTP/2 cannot carry, it uses HTTP/1.1.
 */
export function createHttp2Connections(
  route: Route,
  host: Host,
  closed: AbortSignal,
  open: (signal: AbortSignal | undefined, offerHttp2?: boolean) => Promise<Socket>,
  servesManyPrograms = false,
): Connections {
  const limits = resolveHealthLimits(host);
  const connections = new Set<Http2Connection>();
  // The dial that requests share, and those for a connection of one request's own.
  let dial: Dial | undefined;
  let loneDials = 0;
  const queue = createDialQueue(() => false);
  let isRetired = false;
  let isDeclined = false;
  // The socket on which the server declined.
  let spare: Socket | undefined;
  const takeSpare = (): Socket | undefined => {
    const socket = spare;
    spare = undefined;
    return socket;
  };
  const http1 = createHttp1Connections(route, async (signal) => takeSpare() ?? open(signal));

  const adopt = (socket: Socket): Http2Connection | undefined => {
    if (!isHttp2(socket)) {
      takeSpare()?.destroy();
      [isDeclined, spare] = [true, socket];
      setImmediate(() => takeSpare()?.destroy());
      return undefined;
    }
    const connection: Http2Connection = createHttp2Connection(socket, route, {
      limits,
      assumedStreams: [...connections].at(-1)?.maxStreams(),
      closed,
      isSpare: () => [...connections].some((other) => other !== connection && other.isAvailable()),
      onHttp1Required() {
        isDeclined = true;
        for (const each of connections) each.retire();
      },
      onClose(wasSilent) {
        connections.delete(connection);
        // What ends one connection has most often ended them all.
        if (wasSilent) for (const other of connections) other.suspect();
      },
    });
    connections.add(connection);
    return connection;
  };

  const startDial = (): Dial => {
    const controller = new AbortController();
    const started = { controller, waiters: 0, result: open(controller.signal, true).then(adopt) };
    const forget = (): void => {
      if (dial === started) dial = undefined;
    };
    const release = onAbort(controller.signal, forget);
    // Until the server has stated its limit, nobody can know whether another connection is needed.
    void started.result.then((connection) => (release(), connection?.ready)).then(forget, forget);
    return started;
  };

  const joinDial = (signal: AbortSignal | undefined): Dial['result'] => {
    const joined = (dial ??= startDial());
    joined.waiters += 1;
    return abortable(joined.result, signal).finally(() => --joined.waiters === 0 && joined.controller.abort());
  };

  /**
   * A proxy may carry all streams of a connection on one of its own, and stop reading that when one reader is behind, as
   * haproxy does. A log, and an answer from a pod, can be of any size, and often go to a pager.
   */
  const needsOwnConnection = (request: Outgoing): boolean => {
    const { path } = request;
    if (isLargeUpload(request) || isProxied(path) || isLog(path)) return true;
    if (!servesManyPrograms || !isWatch(path)) return false;
    return [...connections].filter((each) => each.isReserved()).length + loneDials < MAX_LONE_WATCHES;
  };

  const sendOn = (connection: Http2Connection, request: Outgoing, head: OutgoingHttpHeaders, alone: boolean): Sent => {
    const outcome = connection.send(request, head, alone);
    if (isRetired) connection.retire();
    return outcome;
  };

  const sendOnNew = async (request: Outgoing, head: OutgoingHttpHeaders): Sent => {
    const { signal } = request;
    loneDials += 1;
    const dialing = queue.admit(() => queue.track(open(signal, true), signal), signal);
    const connection = adopt(await dialing.finally(() => (loneDials -= 1)));
    return connection ? sendOn(connection, request, head, true) : http1.send(request);
  };

  const sendOnce = async (request: Outgoing, head: OutgoingHttpHeaders): Sent => {
    const alone = needsOwnConnection(request);
    for (let dials = 0; ; dials++) {
      request.signal?.throwIfAborted();
      closed.throwIfAborted();
      for (const connection of connections) {
        if (connection.hasRoom(request, alone)) return sendOn(connection, request, head, alone);
      }
      if (isDeclined) return http1.send(request);
      if (alone) return sendOnNew(request, head);
      // A load balancer may have one bad backend, so the requests that only joined a dial do not fail with it.
      const mayRetry = dials === 0 && dial !== undefined;
      try {
        const opened = await joinDial(request.signal);
        if (opened && !opened.hasRoom(request, false)) await abortable(opened.ready, request.signal);
        const refusal = opened?.refusal();
        if (refusal) return refusal;
      } catch (error) {
        if (!mayRetry || !hasCode(error, 'tls-handshake-failed')) throw error;
      }
    }
  };

  return {
    async send(request) {
      const head = isDeclined ? undefined : toHttp2Headers(route, request);
      if (!head) return http1.send(request);
      for (let [lost, refused] = [0, 0]; ; ) {
        const outcome = await sendOnce(request, head);
        if (!('error' in outcome)) return outcome;
        if (outcome.reason === 'lost') {
          if (!isRepeatable(request) || ++lost > MAX_LOST) throw outcome.error;
        } else if (!canResend(request)) throw outcome.error;
        // An API server closes the connection after each 401 and each anonymous request, so a burst may need many.
        else if (!outcome.servedOthers) {
          if (++refused > MAX_REFUSED) throw outcome.error;
          await sleep(REFUSED_BACKOFF_MS * 2 ** refused, request.signal, closed);
        }
      }
    },
    retire() {
      isRetired = true;
      http1.retire();
      for (const connection of connections) connection.retire();
    },
  };
}
