// The transport layer gets a request to a server and its reply back, and knows nothing of logins. `createPool` is the
// way in: it chooses a proxy, dials, verifies the server, and speaks HTTP/2 where the server offers it.
import type { Socket } from 'node:net';
import { KubecredError } from '../core/error.js';
import { envOf, type Host } from '../core/host.js';
import { createDeadline } from '../core/wait.js';
import { dial } from './dial.js';
import type { Connections, Send } from './exchange.js';
import { createTlsSettings, isHttp2, type TlsSettings } from './handshake.js';
import { createHttp1Connections } from './http1/connections.js';
import { createHttp2Connections } from './http2/connections.js';
import { needsTrust, type Route, usesTls } from './route.js';
import { followTrust, NO_TRUST, type Trust } from './trust.js';

/** Connections to one server. Idle ones keep no process alive. */
export interface Pool {
  /** The CA in force. It fails if none could ever be read. */
  trust(): Promise<Trust>;
  /** A changed certificate or CA gets new connections, while requests on the old ones run to their end. */
  readonly send: Send;
  /** Fires at `close`, for whoever waits between two requests. */
  readonly closed: AbortSignal;
  /** Ends every connection, busy or not. */
  close(): void;
}

export interface PoolOptions {
  /** Milliseconds for each step of opening a connection. */
  readonly dialTimeout?: number;
  /** False keeps to HTTP/1.1. So does any value of DISABLE_HTTP2, as in client-go. */
  readonly http2?: boolean;
  /** Set by a gateway. The first few watches then get a connection each, so that no program holds up another's. */
  readonly servesManyPrograms?: boolean;
}

export function closedError(): KubecredError {
  return new KubecredError('connection-closed', 'the connection has been closed', { fix: 'Call connect() again.' });
}

export function createPool(route: Route, host: Host, options: PoolOptions = {}): Pool {
  const { dialTimeout, http2 = true, servesManyPrograms } = options;
  const closing = new AbortController();
  const sockets = new Set<Socket>();
  const trust = needsTrust(route)
    ? followTrust(route.endpoint.certificateAuthority, host)
    : async (): Promise<Trust> => NO_TRUST;
  let current: { connections: Connections; trust: Trust; cert?: string } | undefined;

  const createConnections = (tls: TlsSettings | undefined): Connections => {
    const open = async (given?: AbortSignal, offerHttp2?: boolean): Promise<Socket> => {
      const { signal, release } = createDeadline(0, closedError, closing.signal, given);
      const socket = await dial(route, { host, tls, signal, timeout: dialTimeout, offerHttp2 }).finally(release);
      if (closing.signal.aborted) socket.destroy();
      closing.signal.throwIfAborted();
      // An HTTP/2 connection closes its own socket.
      if (!isHttp2(socket)) sockets.add(socket.on('close', () => sockets.delete(socket)));
      return socket;
    };
    return route.secure && http2 && !envOf(host, 'DISABLE_HTTP2')
      ? createHttp2Connections(route, host, closing.signal, open, servesManyPrograms)
      : createHttp1Connections(route, open);
  };

  return {
    trust,
    closed: closing.signal,
    async send(request) {
      const { certificate } = request;
      const trusted = await trust();
      closing.signal.throwIfAborted();
      if (current?.trust !== trusted || current.cert !== certificate?.cert) {
        const connections = createConnections(usesTls(route) ? createTlsSettings(trusted, certificate) : undefined);
        current?.connections.retire();
        current = { connections, trust: trusted, cert: certificate?.cert };
      }
      return current.connections.send(request);
    },
    close() {
      closing.abort(closedError());
      for (const socket of sockets) socket.destroy(closedError());
    },
  };
}
