// The gateway is a TLS proxy on loopback that swaps a grant's secret for the real credential. `run` and the agent each
// start one with `createGateway`, and tell it where each secret leads.
import { type IncomingMessage, ServerResponse } from 'node:http';
import { createServer as createHttpsServer, type Server } from 'node:https';
import { createServer, type Socket } from 'node:net';
import { amend, hasCode, KubecredError, toKubecredError } from '../core/error.js';
import { onAbort } from '../core/wait.js';
import type { Target } from '../kubeconfig/target.js';
import { limitArrivals } from './arrivals.js';
import type { LoopbackCertificate } from './certificate.js';
import { type Call, forward } from './forward.js';
import type { Variables } from './identity.js';
import type { Guard } from './policy/guard.js';
import { listenOn } from './ports.js';
import { sendRefusal } from './refusal.js';
import { bearerOf } from './secrets.js';
import type { Upstreams } from './upstreams.js';

/** What a secret grants. */
export interface Admission {
  readonly context: string;
  /** An error if the context cannot be used. */
  readonly target: Target | KubecredError;
  /** Decides on each request, if the grant has a policy. */
  readonly guard?: Guard;
  /** Those of the caller. By default, the gateway's own apply. */
  readonly variables?: Variables;
  /** The path in the URL of the caller's server, which is not forwarded. */
  readonly path?: string;
  /** Cuts the requests under way. */
  readonly revoked?: AbortSignal;
}

/** Resolves to nothing for a wrong secret. */
export type Admit = (secret: string) => Promise<Admission | undefined>;

export interface Listener {
  readonly port: number;
  /** Also cuts its connections. */
  close(): void;
}

export interface Gateway {
  /** `address` is 127.0.0.1 by default. */
  listen(ports: readonly number[], admit: Admit, address?: string): Promise<Listener>;
  /** Sets up TLS ahead of the first client. It is slow, since Node parses all of its public roots on the way. */
  warmUp(): void;
  close(): void;
}

export interface GatewayOptions {
  readonly certificate: LoopbackCertificate;
  readonly upstreams: Upstreams;
  /** Milliseconds for a server to begin its answer. */
  readonly requestTimeout?: number;
  /** Told the size of each piece of a body or a stream that passes, in either direction. */
  readonly onTraffic?: (bytes: number) => void;
  /** What to do when a login needs a person, and it has no terminal while the gateway serves. */
  terminalFix(target: Target, variables?: Variables): string;
}

// Longer than Go keeps an idle connection, so that the client is the one to close it.
const IDLE_MS = 120_000;
const PROBE_AFTER_MS = 30_000;
// As in Go. A long command line travels in the query of an exec.
const MAX_HEADER_BYTES = 1024 * 1024;

function wrongSecretError(): KubecredError {
  return new KubecredError('gateway-secret-invalid', 'the request lacks the secret for this context', {
    fix: 'Use the kubeconfig that kubecred wrote, with no --token, --user or --cluster. If it is an old copy, get a new one.',
  });
}

/** Node hands over a bare socket for an upgrade, but any answer other than 101 is ordinary HTTP. */
function responseOn(request: IncomingMessage, socket: Socket): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  socket.on('drain', () => response.emit('drain'));
  return response.on('finish', () => socket.resume().destroySoon());
}

/** It listens nowhere: each context's listener hands it connections. */
function createTlsServer(
  certificate: LoopbackCertificate,
  serve: (request: IncomingMessage, response: ServerResponse, upgrades: boolean) => void,
): Server {
  const server = createHttpsServer({
    cert: certificate.cert,
    key: certificate.key.reveal(),
    maxHeaderSize: MAX_HEADER_BYTES,
    keepAliveTimeout: IDLE_MS,
    requestTimeout: 0,
  });
  server.setTimeout(IDLE_MS);
  server.on('request', (request, response) => serve(request, response, false));
  server.on('upgrade', (request, _socket, head) => {
    const { socket } = request;
    socket.on('error', () => {});
    if (head.length > 0) socket.unshift(head);
    // An upgrade that is pipelined behind an unfinished answer has no socket to itself.
    try {
      serve(request, responseOn(request, socket), true);
    } catch {
      socket.destroy();
    }
  });
  return server;
}

export function createGateway(options: GatewayOptions): Gateway {
  const { certificate, upstreams, requestTimeout } = options;
  const listeners = new Map<number, Listener & { readonly admit: Admit }>();

  const count = (chunk: Buffer): void => options.onTraffic?.(chunk.length);

  const send = async (call: Call, { target, variables }: Admission): Promise<void> => {
    const { request, response } = call;
    if (target instanceof KubecredError) throw target;
    if (call.signal.aborted) return;
    request.socket.setTimeout(0);
    const { session, release } = upstreams.borrow(target, variables);
    response.on('close', release);
    await forward(call, session, requestTimeout).catch((error: unknown) => {
      if (!hasCode(error, 'exec-needs-terminal', 'agent-login-waiting')) throw error;
      throw amend(error, { fix: options.terminalFix(target, variables) });
    });
  };

  const pass = async (call: Call): Promise<void> => {
    const { request, response } = call;
    const admitted = await listeners.get(request.socket.localPort ?? 0)?.admit(bearerOf(request));
    onChecked?.(request, admitted !== undefined);
    if (!admitted) throw wrongSecretError();
    const { path, revoked } = admitted;
    if (path && request.url?.startsWith(`${path}/`)) request.url = request.url.slice(path.length);
    if (revoked && !call.signal.aborted)
      response.on(
        'close',
        onAbort(revoked, () => request.socket.destroy()),
      );
    const next = (checked: Call): Promise<void> => send(checked, admitted);
    await (admitted.guard ? admitted.guard.handle(call, admitted.context, next) : next(call));
  };

  const serve = (request: IncomingMessage, response: ServerResponse, upgrades: boolean): void => {
    const gone = new AbortController();
    response.on('close', () => {
      if (response.writableFinished && request.complete) return;
      gone.abort();
      // The rest of an upload is read and dropped, or a client that writes it all first would never see the answer.
      request.unpipe().resume();
    });
    pass({ request, response, upgrades, signal: gone.signal, count }).catch((error: unknown) => {
      if (gone.signal.aborted) return;
      sendRefusal(request, response, toKubecredError(error));
    });
  };

  let server: Server | undefined;
  let onChecked: ReturnType<typeof limitArrivals> | undefined;
  const tlsServer = (): Server => {
    server ??= createTlsServer(certificate, serve);
    onChecked ??= limitArrivals(server);
    return server;
  };

  return {
    async listen(ports, admit, address) {
      const sockets = new Set<Socket>();
      // A client that vanishes in the middle of a stalled upload cannot say so. Only a probe finds out.
      const acceptor = createServer(
        { noDelay: true, keepAlive: true, keepAliveInitialDelay: PROBE_AFTER_MS },
        (socket) => {
          sockets.add(socket.on('close', () => sockets.delete(socket)));
          tlsServer().emit('connection', socket);
        },
      );
      const port = await listenOn(acceptor, ports, address);
      const close = (): void => {
        listeners.delete(port);
        acceptor.close();
        for (const socket of sockets) socket.destroy();
      };
      listeners.set(port, { port, admit, close });
      return { port, close };
    },
    warmUp: () => void tlsServer(),
    close: () => listeners.forEach((listener) => listener.close()),
  };
}
