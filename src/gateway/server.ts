// The gateway is a TLS proxy on loopback that swaps a grant's secret for the real credential. `run` and the agent each
// start one with `createGateway`, and tell it where each secret leads. This file is its edge: pipeline.ts decides on each
// request, and only relay.ts writes to the caller.
import { type IncomingMessage, ServerResponse } from 'node:http';
import { createServer as createHttpsServer, type Server } from 'node:https';
import { createServer, type Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { toKubecredError } from '../core/error.js';
import { limitArrivals } from './arrivals.js';
import type { LoopbackCertificate } from './certificate.js';
import type { FindGrant } from './grants.js';
import { createPipeline, type PipelineOptions } from './pipeline.js';
import { listenOn } from './ports.js';
import { refusalReply } from './refusal.js';
import { relay } from './relay.js';

export interface Listener {
  readonly port: number;
  /** Also cuts its connections. */
  close(): void;
}

export interface Gateway {
  /** `address` is 127.0.0.1 by default. */
  listen(ports: readonly number[], findGrant: FindGrant, address?: string): Promise<Listener>;
  /** Sets up TLS ahead of the first client. It is slow, since Node parses all of its public roots on the way. */
  warmUp(): void;
  close(): void;
}

export interface GatewayOptions extends PipelineOptions {
  readonly certificate: LoopbackCertificate;
  /** Told the size of each piece of a body or a stream that passes, in either direction. */
  readonly onTraffic?: (bytes: number) => void;
}

// Longer than Go keeps an idle connection, so that the client is the one to close it.
const IDLE_MS = 120_000;
const PROBE_AFTER_MS = 30_000;
// As in Go. A long command line travels in the query of an exec.
const MAX_HEADER_BYTES = 1024 * 1024;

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
    // Only so that a caller who presents one can be refused.
    requestCert: true,
    rejectUnauthorized: false,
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
  const listeners = new Map<number, Listener & { readonly findGrant: FindGrant }>();
  const connections = new WeakMap<Socket, { readonly at: number; readonly hasCertificate: boolean }>();
  const pipeline = createPipeline(options);
  const count = (chunk: Buffer): void => options.onTraffic?.(chunk.length);

  const serve = (request: IncomingMessage, response: ServerResponse, upgrades: boolean): void => {
    const { socket, url = '' } = request;
    const { at = Date.now(), hasCertificate = false } = connections.get(socket) ?? {};
    const gone = new AbortController();
    const endings: (() => void)[] = [];
    let hasEnded = false;
    response.on('close', () => {
      hasEnded = true;
      for (const ending of endings) ending();
      if (response.writableFinished && request.complete) return;
      gone.abort();
      // The rest of an upload is read and dropped, or a client that writes it all first would never see the answer.
      request.unpipe().resume();
    });
    const findGrant = async (secret: string): ReturnType<FindGrant> => {
      const grant = await listeners.get(socket.localPort ?? 0)?.findGrant(secret, at);
      onChecked?.(request, grant !== undefined);
      if (grant) socket.setTimeout(0);
      return grant;
    };
    const onEnd = (ending: () => void): void => (hasEnded ? ending() : void endings.push(ending));
    pipeline({ request, upgrades, hasCertificate, signal: gone.signal, findGrant, onEnd, count })
      .catch((error: unknown) => refusalReply(url, toKubecredError(error)))
      .then((reply) => relay(reply, response, socket, count))
      .catch(() => response.destroy());
  };

  let server: Server | undefined;
  let onChecked: ReturnType<typeof limitArrivals> | undefined;
  const tlsServer = (): Server => {
    server ??= createTlsServer(options.certificate, serve).prependListener('secureConnection', (socket: TLSSocket) =>
      connections.set(socket, { at: Date.now(), hasCertificate: socket.getPeerX509Certificate() !== undefined }),
    );
    onChecked ??= limitArrivals(server);
    return server;
  };

  return {
    async listen(ports, findGrant, address) {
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
      listeners.set(port, { port, findGrant, close });
      return { port, close };
    },
    warmUp: () => void tlsServer(),
    close: () => listeners.forEach((listener) => listener.close()),
  };
}
