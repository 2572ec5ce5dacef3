// Bun replaces node-fetch and undici with its own fetch, which ignores an agent and a dispatcher. All that still reaches
// it from a KubeConfig is a URL and headers. So on Bun, Watch, Log and Metrics call a loopback server, which sends each
// request on through its session.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { bufferBody } from '../client/body.js';
import type { Session } from '../client/session.js';
import { toKubecredError } from '../core/error.js';
import { openStream } from './streams.js';

export interface Relay {
  /** What stands in for the session's server. */
  urlOf(session: Session): string;
  /** Without these the relay refuses a request, so other users of the machine cannot use it. */
  readonly headers: Readonly<Record<string, string>>;
  close(): void;
}

async function forward(
  session: Session,
  path: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const gone = new AbortController();
  response.on('close', () => gone.abort());
  const { signal } = gone;
  const { method = 'GET' } = request;
  const {
    'accept-encoding': _,
    host: _host,
    connection: _connection,
    authorization: _secret,
    ...headers
  } = request.headers;
  const body = method === 'GET' ? undefined : await bufferBody(request, signal);
  const reply = await openStream(session, { method, path, headers, body, signal });
  response.writeHead(reply.status, { 'content-type': reply.headers['content-type'] ?? 'application/json' });
  response.flushHeaders();
  await pipeline(reply.body, response);
}

export async function startRelay(): Promise<Relay> {
  const sessions: Session[] = [];
  const authorization = `Bearer ${randomBytes(32).toString('hex')}`;
  const server = createServer((request, response) => {
    const [given, expected] = [Buffer.from(request.headers.authorization ?? ''), Buffer.from(authorization)];
    const [, index, path = ''] = /^\/(\d+)(\/.*)$/.exec(request.url ?? '') ?? [];
    const session = given.length === expected.length && timingSafeEqual(given, expected) && sessions[Number(index)];
    if (!session) return void response.writeHead(401).end();
    forward(session, path, request, response).catch((error: unknown) => {
      if (response.headersSent) return void response.destroy();
      const { code, message, fix } = toKubecredError(error);
      response.writeHead(502, { 'content-type': 'application/json' }).end(JSON.stringify({ code, message, fix }));
    });
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const { port } = server.address() as AddressInfo;
  return {
    urlOf(session) {
      if (!sessions.includes(session)) sessions.push(session);
      return `http://127.0.0.1:${port}/${sessions.indexOf(session)}`;
    },
    headers: { authorization },
    close: () => void server.close(),
  };
}
