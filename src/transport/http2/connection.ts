import type { ClientHttp2Stream, OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { KubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { onAbort } from '../../core/wait.js';
import {
  IDLE_TIMEOUT_MS,
  isLargeUpload,
  isLongRunning,
  isRepeatable,
  type Outgoing,
  type Reply,
  SMALL_UPLOAD_BYTES,
  uploadBytes,
} from '../exchange.js';
import type { Route } from '../route.js';
import { exchangeError, silentError } from '../socket-errors.js';
import { createCanceller, reset } from './cancel.js';
import { type Carrier, exchange } from './exchange.js';
import { type HealthLimits, startHealthCheck } from './health.js';
import { IS_NODE, readIfDisconnected } from './node-internals.js';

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
  /** `alone` asks for the whole connection, until the request ends. */
  hasRoom(request: Outgoing, alone: boolean): boolean;
  /** Whether one request has the whole connection. */
  isReserved(): boolean;
  /** Whether it would take another read now. */
  isAvailable(): boolean;
  /** Set if the server has closed the connection without accepting any request. */
  refusal(): Unanswered | undefined;
  /** To be called only while there is room. */
  send(request: Outgoing, head: OutgoingHttpHeaders, alone: boolean): Promise<Reply | Unanswered>;
  /** Takes no new request until it has answered a PING. */
  suspect(): void;
  /** Takes no new request, and closes after the last one. */
  retire(): void;
}

export interface Http2Options {
  readonly limits: HealthLimits;
  /** The limit on streams to assume until the server has stated its own. */
  readonly assumedStreams?: number;
  /** Whether another connection could take the next request, so that this one need not stay for long when idle. */
  readonly isSpare: () => boolean;
  /** Ends the connection and its requests. */
  readonly closed: AbortSignal;
  readonly onClose: (wasSilent: boolean) => void;
  readonly onHttp1Required: () => void;
}

// The most that one unread body holds in memory, and the most that it can have on the way.
const STREAM_WINDOW_BYTES = MIB;
// Node acknowledges data for the connection as it arrives, so unread bodies never use this up.
const CONNECTION_WINDOW_BYTES = 1024 * MIB;
// RFC 9113, section 7.
const REFUSED_STREAM = 0x7;
const HTTP_1_1_REQUIRED = 0xd;
// As in client-go (x/net/http2, initialMaxConcurrentStreams). Waiting for the server's limit would cost a round trip.
const ASSUMED_STREAMS = 100;
// A stream is sure of half its window only. Past that, a proxy may stop reading all that it has for this connection.
const STALLED_BYTES = STREAM_WINDOW_BYTES / 4;
// Each may yet get a head and an end, and nghttp2 allows a thousand such frames. See cancel.ts.
const MAX_UNANSWERED_RESETS = 300;
const SPARE_IDLE_TIMEOUT_MS = 5000;

const OPTIONS = {
  settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES },
  // In megabytes. Uploads count too, and past the default of 10 Node resets every stream that gets an answer.
  maxSessionMemory: 1_000_000,
  // An answer can have any number of warnings.
  maxHeaderListPairs: 10_000,
  // Those of an upload wait in the buffers along the way.
  maxOutstandingPings: 500,
};

/** Starts HTTP/2 on a socket that has negotiated it. While no request is open, it keeps no process alive. */
export function createHttp2Connection(
  socket: Socket,
  route: Route,
  { limits, assumedStreams = ASSUMED_STREAMS, isSpare, closed, onClose, onHttp1Required }: Http2Options,
): Http2Connection {
  // Only a process that needs the module pays for loading it.
  const session = process
    .getBuiltinModule('node:http2')
    .connect(route.origin, { ...OPTIONS, createConnection: () => socket });
  socket.unref();
  const load = { open: 0, waiting: 0 };
  // The open streams that nobody waits for any more, and those whose reader has been behind.
  const cancelled = new Set<ClientHttp2Stream>();
  const paused = new Set<ClientHttp2Stream>();
  // What the server may not have read yet: the bodies of the requests that it has not answered.
  let unansweredBytes = 0;
  let unansweredResets = 0;
  let answersPings = false;
  let isReserved = false;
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
    // See `reset` in cancel.ts.
    setImmediate(closeIfIdle);
  };
  const release = onAbort(closed, () => setImmediate(close, closed.reason));
  let idleMs = 0;
  const idleTimer = setTimeout(() => {
    if (load.open > 0) return;
    idleMs += SPARE_IDLE_TIMEOUT_MS;
    if (idleMs >= IDLE_TIMEOUT_MS || isSpare()) closeIfIdle();
    else idleTimer.refresh();
  }, SPARE_IDLE_TIMEOUT_MS).unref();
  const onIdle = (): void => {
    if (isRetired) return retire();
    idleMs = 0;
    isReserved = false;
    idleTimer.refresh();
  };
  const updateProcessHold = (): void => health.keepProcessAlive(!isReady || load.open > cancelled.size);
  const ping = (): void => {
    if (!session.destroyed) session.ping((error) => (answersPings ||= !error));
  };
  const health = startHealthCheck(
    {
      bytesRead: () => socket.bytesRead,
      // Others may be waiting for the server's first frame.
      load: () => (isReady ? load : { open: 1, waiting: 1 }),
      answersPromptly: () => !isReady || (answersPings && unansweredBytes <= SMALL_UPLOAD_BYTES),
      ping() {
        ping();
        // Some front ends ignore a PING, and after a GOAWAY Node sends none. A server must acknowledge SETTINGS too.
        if (!session.destroyed && !session.pendingSettingsAck) session.settings({});
      },
      onTick: () => readIfDisconnected(socket),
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
      updateProcessHold();
      resolve();
    });
    socket.on('close', () => reject(failure));
  });
  ready.catch(() => {});
  session.on('connect', () => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW_BYTES));
  session.on('goaway', (code: number, lastStreamId: number) => {
    if (code === HTTP_1_1_REQUIRED) onHttp1Required();
    lastAccepted = lastStreamId;
    retire();
  });
  session.on('error', close);
  // Ahead of the first request, so that whoever has an answer also knows whether the server answers PINGs.
  ping();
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

  const resetWhenQuiet = createCanceller(session, STREAM_WINDOW_BYTES);
  const broken = new WeakMap<ClientHttp2Stream, KubecredError>();
  const carrier: Carrier = {
    ping,
    onPause: (stream) => stream.destroyed || paused.add(stream),
    explain(stream) {
      const error = failure ?? exchangeError(route, { code: `HTTP/2 error ${stream.rstCode}` });
      broken.set(stream, error);
      return error;
    },
    cancel(stream, request, hasAnswer) {
      if (stream.destroyed) return;
      cancelled.add(stream);
      updateProcessHold();
      // The rest of a large upload may be in the buffers, ahead of any later request.
      const isLarge = isLargeUpload(request);
      if (isLarge || (!hasAnswer && ++unansweredResets > MAX_UNANSWERED_RESETS)) retire();
      if (IS_NODE && !isLarge) resetWhenQuiet(stream);
      else setImmediate(reset, stream);
    },
  };

  const hasStalledReader = (): boolean =>
    paused.size > 0 && [...paused].some((stream) => !stream.closed && stream.readableLength >= STALLED_BYTES);
  const isAvailable = (): boolean => {
    if (isReserved || isRetired || load.open >= maxStreams || session.closed || session.destroyed) return false;
    return !health.isSuspect() && !hasStalledReader();
  };

  /** Rethrows an error that is final. */
  const toUnanswered = (stream: ClientHttp2Stream, thrown: unknown): Unanswered => {
    const error = broken.get(stream);
    if (!error || thrown !== error || error.code !== 'connection-lost') throw thrown;
    const servedOthers = lastAccepted > 0 && lastAccepted < Infinity;
    // The code of a GOAWAY is put on every stream, even on those that the server has started.
    const needsHttp1 = stream.rstCode === HTTP_1_1_REQUIRED && !failure;
    if (needsHttp1) onHttp1Required();
    const isRefused = needsHttp1 || stream.rstCode === REFUSED_STREAM || (stream.id ?? 0) > lastAccepted;
    if (!isRefused && !(failure && (isReady || lastAccepted < Infinity))) throw error;
    return { error, reason: isRefused ? 'refused' : 'lost', servedOthers };
  };

  return {
    ready,
    retire,
    isAvailable,
    isReserved: () => isReserved,
    suspect: () => health.suspect(),
    maxStreams: () => maxStreams,
    hasRoom(request, alone) {
      // The first stream is within any limit. A later one may have to be sent again, which only a read allows.
      return (load.open === 0 || (!alone && (isReady || isRepeatable(request)))) && isAvailable();
    },
    refusal() {
      if (lastAccepted > 0 && (!failure || lastAccepted < Infinity)) return undefined;
      return refused('GOAWAY', false);
    },
    async send(request, head, alone) {
      const stream = session.request(head, { endStream: request.body === undefined });
      if (load.open++ === cancelled.size) health.keepProcessAlive(true);
      isReserved = alone;
      load.waiting += 1;
      // Stream numbers end at 2^31.
      if ((stream.id ?? 0) > 2 ** 30) retire();
      // A watch or a log may be quiet once it has begun. Any other answer is expected until its end.
      const mayBeQuiet = isLongRunning(request.path);
      stream.on('close', () => {
        early.delete(stream);
        if (!mayBeQuiet) load.waiting -= 1;
        load.open -= 1;
        if (cancelled.size + paused.size > 0) for (const set of [cancelled, paused]) set.delete(stream);
        if (failure) return;
        updateProcessHold();
        if (load.open === 0) onIdle();
      });
      const bytes = uploadBytes(request);
      unansweredBytes += bytes;
      try {
        const reply = exchange(stream, request, carrier);
        const outcome = await (isReady ? reply : unlessWithdrawn(stream, reply));
        // A server may begin its answer while a large upload goes on.
        if (bytes > SMALL_UPLOAD_BYTES && !stream.destroyed) stream.on('close', () => (unansweredBytes -= bytes));
        else unansweredBytes -= bytes;
        return outcome;
      } catch (error) {
        return toUnanswered(stream, error);
      } finally {
        if (mayBeQuiet) load.waiting -= 1;
      }
    },
  };
}
