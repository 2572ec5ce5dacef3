import * as http from 'node:http';
import * as http2 from 'node:http2';
import * as https from 'node:https';
import * as net from 'node:net';
import { createAuthority, type KeyPair, signCertificate } from '../src/pki/create.js';
import { type Listener, type ListenOptions, listen } from './listen.js';

export type Handler = (request: http.IncomingMessage, response: http.ServerResponse) => unknown;

export interface FakeServerOptions extends ListenOptions {
  /** A fresh one by default. It also judges client certificates, which are asked for but never required. */
  readonly authority?: KeyPair;
  /** By default one from `authority`, valid for loopback. */
  readonly certificate?: KeyPair;
  /** Offers HTTP/2 too, with these options. The handler then gets the objects of Node's compatibility API. */
  readonly http2?: http2.SecureServerOptions;
}

export interface FakeServer extends Listener {
  readonly authority: KeyPair;
  /** The `cluster` of a kubeconfig that leads here. */
  readonly cluster: { readonly server: string; readonly 'certificate-authority-data': string };
  /** For `upgrade` and other events. */
  readonly server: https.Server;
}

/** A TLS server for what a real API server cannot be made to do. */
export async function startFakeServer(handler: Handler, options: FakeServerOptions = {}): Promise<FakeServer> {
  const authority = options.authority ?? (await createAuthority({ commonName: 'fake-ca' }));
  const { cert, key } = options.certificate ?? (await signLoopbackCertificate(authority));
  const tls = { cert, key: key.reveal(), ca: authority.cert, requestCert: true, rejectUnauthorized: false };
  const server = options.http2
    ? (http2.createSecureServer({ ...tls, allowHTTP1: true, ...options.http2 }) as unknown as https.Server)
    : https.createServer(tls);
  server.on('request', guarded(handler));
  // Like a real API server, it leaves idle connections open.
  server.keepAliveTimeout = 0;
  const listener = await listen(server, 'https', options);
  const cluster = { server: listener.url, 'certificate-authority-data': btoa(authority.cert) };
  return { ...listener, authority, cluster, server };
}

/** A server without TLS. */
export function startHttpServer(handler: Handler, options?: ListenOptions): Promise<Listener> {
  return listen(http.createServer(guarded(handler)), 'http', options);
}

/** Accepts connections and never says a word. */
export function startSilentListener(): Promise<Listener> {
  return listen(
    net.createServer((socket) => socket.resume()),
    'https',
  );
}

export function signLoopbackCertificate(authority: KeyPair, commonName = 'localhost'): Promise<KeyPair> {
  const names = { dnsNames: ['localhost'], ipAddresses: ['127.0.0.1', '::1'] };
  return signCertificate(authority, { commonName, usage: 'server', ...names });
}

export function sendJson(
  response: http.ServerResponse,
  status: number,
  body: unknown,
  headers: http.OutgoingHttpHeaders = {},
): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}

/** A client that hangs up mid-request is ordinary. Any other failure of a handler is left to fail the test. */
function guarded(handler: Handler): http.RequestListener {
  return (request, response) => {
    void Promise.resolve(handler(request, response)).catch((error: unknown) => {
      if (request.socket.destroyed) return;
      response.destroy();
      throw error;
    });
  };
}
