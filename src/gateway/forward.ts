import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { bufferBody } from '../client/body.js';
import { requestTimeoutError } from '../client/follow.js';
import type { Session } from '../client/session.js';
import { KubecredError } from '../core/error.js';
import { withDeadline } from '../core/wait.js';
import type { HeaderMap, Outgoing, Reply } from '../transport/exchange.js';
import { replyHeaders, upstreamHeaders, upstreamPath } from './translate.js';

/** One request to the gateway, and its response. */
export interface Call {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Whether the caller asked to switch protocols. The request's socket is then ours. */
  readonly upgrades: boolean;
  /** Fires when the caller disconnects before the end. */
  readonly signal: AbortSignal;
  /** Sees each chunk that passes. */
  readonly count: (chunk: Buffer) => void;
  /** Sent in place of the caller's headers of the same names. */
  readonly headers?: HeaderMap;
  /** Sees the server's answer before the caller does. If it throws, the caller gets that error instead. */
  readonly onReply?: (reply: Reply) => void;
}

// Time for the server to read what the client sent before it disconnected.
const LINGER_MS = 5000;

/** After a 101, bytes pass in both directions unread, so SPDY and WebSocket need no code of their own. */
function splice({ request: { socket: client }, count }: Call, server: Socket, { statusText, rawHeaders }: Reply): void {
  server.on('error', () => {});
  if (client.destroyed) return void server.destroy();
  const lines = rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  client.write(`HTTP/1.1 101 ${statusText}\r\n${lines.join('')}\r\n`, 'latin1');
  server.on('close', () => client.resume().destroySoon());
  client.on('close', () => server.setTimeout(LINGER_MS, () => server.destroy()).destroySoon());
  client.pipe(server).pipe(client);
  for (const socket of [client, server]) socket.on('data', count);
}

function relay({ response, count }: Call, reply: Reply, session: Session): void {
  // A body that is cut short must not look complete.
  reply.body.on('error', () => response.destroy());
  if (response.destroyed || reply.body.errored) {
    reply.body.destroy();
    return void response.destroy();
  }
  response.on('close', () => reply.body.destroy());
  response.writeHead(reply.status, replyHeaders(reply, session.route));
  // A watch may send no event for minutes, and its client waits for the headers.
  if (!reply.headers['content-length'] && reply.body.readableLength === 0) response.flushHeaders();
  reply.body.on('data', count).pipe(response);
}

async function sendWithin(session: Session, outgoing: Outgoing, timeout: number): Promise<Reply> {
  if (timeout === 0) return session.send(outgoing);
  // Logging in has a time limit of its own.
  await session.credentials.get(outgoing.signal);
  const timedOut = (): Error => requestTimeoutError(session.route, timeout);
  return withDeadline(timeout, timedOut, outgoing.signal, (signal) => session.send({ ...outgoing, signal }));
}

/** Resolves once the answer has begun. `timeout` bounds the wait for that, and never a stream. */
export async function forward(call: Call, session: Session, timeout = 0): Promise<void> {
  const { request, upgrades, signal } = call;
  const { method = 'GET', url = '', headers: given } = request;
  const path = upstreamPath(session.route, method, url);
  const headers = {
    ...upstreamHeaders(request, session.target.auth.impersonation),
    ...call.headers,
    ...(upgrades && { connection: 'Upgrade', upgrade: given.upgrade }),
  };
  const hasBody = !upgrades && (given['transfer-encoding'] !== undefined || Number(given['content-length']) > 0);
  const body = hasBody ? await bufferBody(request.on('data', call.count), signal) : undefined;
  const reply = await sendWithin(session, { method, path, headers, body, signal }, timeout);
  try {
    call.onReply?.(reply);
  } catch (error) {
    (reply.socket ?? reply.body).destroy();
    throw error;
  }
  if (!reply.socket) return relay(call, reply, session);
  if (upgrades) return splice(call, reply.socket, reply);
  reply.socket.destroy();
  throw new KubecredError('api-response-invalid', 'the server switched protocols without being asked', {
    fix: 'Check that server is the address of the API server.',
  });
}
