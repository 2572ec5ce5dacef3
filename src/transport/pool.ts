import http from 'node:http';
import type { Socket } from 'node:net';
import { callbackify } from 'node:util';
import { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { createDeadline } from '../core/wait.js';
import type { ClientCertificate } from '../pki/certificates.js';
import { type DialOptions, dial } from './dial.js';
import { createDialQueue, type DialQueue } from './dial-queue.js';
import { type DialingOptions, exchange, type Outgoing, type Reply } from './exchange.js';
import { createTlsSettings } from './handshake.js';
import { needsTrust, type Route, usesTls } from './route.js';
import { followTrust, NO_TRUST, type Trust } from './trust.js';

/** Keep-alive connections to one server. Idle ones keep no process alive. */
export interface Pool {
  /** The CA in force. It fails if none could ever be read. */
  trust(): Promise<Trust>;
  /** A changed certificate or CA gets new connections, while requests on the old ones run to their end. */
  send(request: Outgoing, certificate?: ClientCertificate): Promise<Reply>;
  /** Fires at `close`, for whoever waits between two requests. */
  readonly closed: AbortSignal;
  /** Ends every connection, busy or not. */
  close(): void;
}

// Under the 60 s after which common load balancers drop a connection.
const IDLE_TIMEOUT_MS = 50_000;
const MAX_IDLE_SOCKETS = 64;

export function closedError(): KubecredError {
  return new KubecredError('connection-closed', 'the connection has been closed', { fix: 'Call connect() again.' });
}

function retire(agent: http.Agent): void {
  agent.keepSocketAlive = () => false;
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}

export function createPool(route: Route, host: Host, dialTimeout?: number): Pool {
  const closing = new AbortController();
  const sockets = new Set<Socket>();
  const trust = needsTrust(route)
    ? followTrust(route.endpoint.certificateAuthority, host)
    : async (): Promise<Trust> => NO_TRUST;
  let current: { agent: http.Agent; queue: DialQueue; trust: Trust; cert?: string } | undefined;

  const open = async (options: DialOptions): Promise<Socket> => {
    const { signal, release } = createDeadline(0, closedError, closing.signal, options.signal);
    const socket = await dial(route, { ...options, signal }).finally(release);
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    if (closing.signal.aborted) socket.destroy(closedError());
    return socket;
  };

  // A plain agent serves for https too, since `dial` hands it sockets that are already secured.
  const createAgent = (tls: DialOptions['tls']): { agent: http.Agent; queue: DialQueue } => {
    const options = { keepAlive: true, keepAliveMsecs: 30_000, maxFreeSockets: MAX_IDLE_SOCKETS };
    const agent = new http.Agent({ ...options, timeout: IDLE_TIMEOUT_MS });
    const queue = createDialQueue(() => Object.keys(agent.freeSockets).length > 0);
    const createConnection = callbackify(({ dialSignal: signal }: DialingOptions) =>
      queue.track(open({ host, tls, signal, timeout: dialTimeout }), signal),
    );
    // Not at once: the socket's last request is still being taken off it.
    agent.on('free', () => queueMicrotask(queue.advance));
    return { agent: Object.assign(agent, { createConnection }), queue };
  };

  return {
    trust,
    closed: closing.signal,
    async send(request, certificate) {
      const trusted = await trust();
      closing.signal.throwIfAborted();
      if (current?.trust !== trusted || current.cert !== certificate?.cert) {
        const next = createAgent(usesTls(route) ? createTlsSettings(trusted, certificate) : undefined);
        if (current) retire(current.agent);
        current = { ...next, trust: trusted, cert: certificate?.cert };
      }
      const { agent, queue } = current;
      return queue.admit(() => exchange(agent, route, request), request.signal);
    },
    close() {
      closing.abort(closedError());
      for (const socket of sockets) socket.destroy(closedError());
    },
  };
}
