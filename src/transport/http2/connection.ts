import type { ClientHttp2Stream, OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { KubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { onAbort } from '../../core/wait.js';
import { isLongRunning, isRepeatable, type Outgoing, type Reply } from '../exchange.js';
import type { Route } from '../route.js';
import { exchangeError, silentError } from '../socket-errors.js';
import { exchange, reset } from './exchange.js';
import { type HealthLimits, startHealthCheck } from './health.js';

/** A request that got no answer for a reason that another connection may not have. */
export interface Unanswered {
  readonly error: KubecredError;
  /** `refused`: the server says that it did nothing. `lost`: the connection broke, and the server may have acted. */
  readonly reason: 'refused' | 'lost';
  /** Whether the server accepted other requests on this connection before it closed it. */
  readonly servedOthers: boolean;
}

export interface Http2Connection {
  /** Settles when the server has stated its limits, or the connection has failed first. */
  readonly ready: Promise<void>;
  /** How many requests the server takes at once, as far as is known. */
  maxStreams(): number;
  hasRoom(request: Outgoing): boolean;
  /** Set if the server has closed the connection without accepting any request. */
  refusal(): Unanswered | undefined;
  /** To be called only while there is room. */
  send(request: Outgoing, head: OutgoingHttpHeaders): Promise<Reply | Unanswered>;
  /** Takes no new request until it has answered a PING. */
  suspect(): void;
  /** Takes no new request, and closes after the last one. */
  retire(): void;
}

export interface Http2Options {
  readonly limits: HealthLimits;
  /** The limit on streams to assume until the server has stated its own. */
  readonly assumedStreams?: number;
  /** Milliseconds without a request, after which it closes. */
  readonly idleTimeout: number;
  /** Ends the connection and its requests. */
  readonly closed: AbortSignal;
  readonly onClose: (wasSilent: boolean) => void;
}

// The most that one unread body holds in memory, and the most that it can have on the way.
const STREAM_WINDOW_BYTES = MIB;
// Node acknowledges data for the connection as it arrives, so unread bodies never use this up.
const CONNECTION_WINDOW_BYTES = 1024 * MIB;
// RFC 9113, section 7.
const REFUSED_STREAM = 0x7;
// As in client-go (x/net/http2, initialMaxConcurrentStreams). Waiting for the server's limit would cost a round trip.
const ASSUMED_STREAMS = 100;

const OPTIONS = {
  settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES },
  // In megabytes. Uploads count too, and past the default of 10 Node resets every stream that gets an answer.
  maxSessionMemory: 1_000_000,
  // An answer can have any number of warnings.
  maxHeaderListPairs: 10_000,
};

/** Starts HTTP/2 on a socket that has negotiated it. While no request is open, it keeps no process alive. */
export function createHttp2Connection(
  socket: Socket,
  route: Route,
  { limits, assumedStreams = ASSUMED_STREAMS, idleTimeout, closed, onClose }: Http2Options,
): Http2Connection {
  // Only a process that needs the module pays for loading it.
  const session = process
    .getBuiltinModule('node:http2')
    .connect(route.origin, { ...OPTIONS, createConnection: () => socket });
  socket.unref();
  const load = { open: 0, waiting: 0 };
  let maxStreams = assumedStreams;
  // The streams that were opened before the server stated its limit, each with the function that takes it back.
  const early = new Map<ClientHttp2Stream, () => void>();
  let isReady = false;
  let isRetired = false;
  let lastAccepted = Infinity;
  let failure: KubecredError | undefined;

  const close = (cause: unknown, wasSilent = false): void => {
    if (failure) return;
    failure = exchangeError(route, cause);
    health.stop();
    release();
    clearTimeout(idleTimer);
    // Without an error, Node would end the open streams as if they were complete.
    session.destroy(load.open > 0 ? failure : undefined);
    socket.destroy();
    onClose(wasSilent);
  };
  const closeIfIdle = (): void => {
    if (load.open === 0) close({ code: 'idle' });
  };
  const retire = (): void => {
    isRetired = true;
    // See `reset` in exchange.ts.
    setImmediate(closeIfIdle);
  };
  const release = onAbort(closed, () => setImmediate(close, closed.reason));
  const idleTimer = setTimeout(closeIfIdle, idleTimeout).unref();
  const onIdle = (): void => {
    if (isRetired) return retire();
    idleTimer.refresh();
    health.keepProcessAlive(!isReady);
  };
  const health = startHealthCheck(
    {
      bytesRead: () => socket.bytesRead,
      // Others may be waiting for the server's first frame.
      load: () => (isReady ? load : { open: 1, waiting: 1 }),
      ping() {
        if (session.destroyed) return;
        // After a GOAWAY, Node sends no PING. A server must acknowledge SETTINGS too.
        if (session.closed) session.settings({});
        else session.ping(() => {});
      },
      onDead: (silentMs) => close(silentError(route, silentMs), true),
    },
    limits,
  );

  const ready = new Promise<void>((resolve, reject) => {
    session.on('remoteSettings', ({ maxConcurrentStreams = Infinity }) => {
      [maxStreams, isReady] = [Math.max(1, maxConcurrentStreams), true];
      // A stream beyond the limit could wait inside Node, perhaps behind endless watches.
      for (const withdraw of [...early.values()].slice(maxStreams)) withdraw();
      early.clear();
      health.keepProcessAlive(load.open > 0);
      resolve();
    });
    socket.on('close', () => reject(failure));
  });
  ready.catch(() => {});
  session.on('connect', () => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW_BYTES));
  session.on('goaway', (_code, lastStreamId: number) => {
    lastAccepted = lastStreamId;
    retire();
  });
  session.on('error', close);
  socket.prependListener('error', close).prependListener('close', () => close({ code: 'ECONNRESET' }));

  const refused = (code: string, servedOthers: boolean): Unanswered => ({
    error: failure ?? exchangeError(route, { code }),
    reason: 'refused',
    servedOthers,
  });
  const unlessWithdrawn = (stream: ClientHttp2Stream, reply: Promise<Reply>): Promise<Reply | Unanswered> =>
    new Promise((resolve, reject) => {
      reply.then(resolve, reject);
      early.set(stream, () => {
        setImmediate(reset, stream);
        resolve(refused('too many streams', true));
      });
    });

  return {
    ready,
    retire,
    suspect: () => health.suspect(),
    maxStreams: () => maxStreams,
    hasRoom(request) {
      // The first stream is within any limit. A later one may have to be sent again, which only a read allows.
      const fits = load.open < maxStreams && (isReady || load.open === 0 || isRepeatable(request));
      return fits && !isRetired && !session.closed && !session.destroyed && !health.isSuspect();
    },
    refusal() {
      if (lastAccepted > 0 && (!failure || lastAccepted < Infinity)) return undefined;
      return refused('GOAWAY', false);
    },
    async send(request, head) {
      const stream = session.request(head, { endStream: request.body === undefined });
      if (load.open++ === 0) health.keepProcessAlive(true);
      load.waiting += 1;
      // Stream numbers end at 2^31.
      if ((stream.id ?? 0) > 2 ** 30) retire();
      // A watch or a log may be quiet once it has begun. Any other answer is expected until its end.
      const mayBeQuiet = isLongRunning(request.path);
      stream.on('close', () => {
        early.delete(stream);
        if (!mayBeQuiet) load.waiting -= 1;
        if (--load.open === 0 && !failure) onIdle();
      });
      let broken: KubecredError | undefined;
      const explain = (): Error =>
        (broken = failure ?? exchangeError(route, { code: `HTTP/2 error ${stream.rstCode}` }));
      try {
        const reply = exchange(stream, request, explain);
        return await (isReady ? reply : unlessWithdrawn(stream, reply));
      } catch (error) {
        if (!broken || error !== broken || broken.code !== 'connection-lost') throw error;
        const servedOthers = lastAccepted > 0 && lastAccepted < Infinity;
        const isRefused = stream.rstCode === REFUSED_STREAM || (stream.id ?? 0) > lastAccepted;
        if (!isRefused && !(failure && isReady)) throw error;
        return { error: broken, reason: isRefused ? 'refused' : 'lost', servedOthers };
      } finally {
        if (mayBeQuiet) load.waiting -= 1;
      }
    },
  };
}
