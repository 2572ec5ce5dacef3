import http from 'node:http';
import { type Duplex, duplexPair, pipeline } from 'node:stream';
import { bufferBody } from '../client/body.js';
import { peek } from '../client/reply.js';
import type { Session } from '../client/session.js';
import { statusError } from '../client/status.js';
import { KubecredError } from '../core/error.js';
import type { HeaderMap, Reply } from '../transport/exchange.js';
import { openStream } from './streams.js';

const HOP_BY_HOP = /^(?:connection|keep-alive|transfer-encoding)$/i;
// How many of the latest credentials an agent recognizes.
const RECOGNIZED = 100;

export interface SessionAgent extends http.Agent {
  /** A request with this Authorization gets the session's current one in its place, and is replayed after a 401. */
  recognize(authorization: string): void;
}

/** Two ends of a connection in memory, with as much of a socket's interface as HTTP and `ws` ask for. */
function openSockets(): { client: Duplex; served: Duplex } {
  const [client, served] = duplexPair();
  for (const end of [client, served]) {
    const ignore = (): Duplex => end;
    Object.assign(end.on('error', ignore), { setTimeout: ignore, setNoDelay: ignore, setKeepAlive: ignore });
  }
  client.on('close', () => served.destroy());
  // Node 24's own method would destroy the client without the error.
  served._destroy = (error, done): void => {
    // After a whole answer, the client may still be reading it.
    if (!served.writableFinished) client.destroy(error ?? undefined);
    done(error);
  };
  return { client, served };
}

/** Node joins the values of a repeated header, which would make one group of several. */
function impersonationOf({ headersDistinct }: http.IncomingMessage): HeaderMap {
  return Object.fromEntries(Object.entries(headersDistinct).filter(([name]) => name.startsWith('impersonate-')));
}

function headOf({ status, statusText, rawHeaders, socket }: Reply): Buffer {
  const lines = rawHeaders.flatMap((name, index) =>
    index % 2 === 1 || (!socket && HOP_BY_HOP.test(name)) ? [] : `${name}: ${rawHeaders[index + 1]}\r\n`,
  );
  return Buffer.from(
    `HTTP/1.1 ${status} ${statusText}\r\n${lines.join('')}${socket ? '' : 'Connection: close\r\n'}\r\n`,
    'latin1',
  );
}

/** `ws` would report the status alone. Programs match its words, so the message starts with them. */
async function refusedUpgradeError(session: Session, reply: Reply): Promise<KubecredError> {
  const { start } = await peek(reply).finally(() => reply.body.destroy());
  const error = statusError(session, reply.status, start);
  return new KubecredError(error.code, `Unexpected server response: ${reply.status} (${error.message})`, error);
}

async function serve(session: Session, request: http.IncomingMessage, isUpgrade: boolean): Promise<void> {
  const { socket, method = 'GET', url = '/' } = request;
  const gone = new AbortController();
  socket.on('close', () => gone.abort());
  const { signal } = gone;
  const { 'accept-encoding': _, host, connection, ...headers } = request.headers;
  const body = isUpgrade ? undefined : await bufferBody(request, signal);
  const reply = await openStream(session, {
    method,
    path: `//${host}${url}`,
    headers: { ...headers, ...impersonationOf(request), connection: isUpgrade ? connection : undefined },
    body: Buffer.isBuffer(body) && body.length === 0 ? undefined : body,
    signal,
  });
  if (isUpgrade && reply.status >= 400) throw await refusedUpgradeError(session, reply);
  // Each connection carries one request, so its end can mark the end of the body.
  socket.write(headOf(reply));
  if (reply.socket) pipeline(socket, reply.socket, socket, () => {});
  else pipeline(reply.body, socket, () => {});
}

/**
 * What client-node hands to `ws` for Exec, Attach, Cp and PortForward, and in release 1 to `node-fetch`. Those write
 * straight to a socket and cannot try again after a 401. So their socket leads to a server in memory, which sends each
 * request on through the session. It listens on no port.
 */
export function createAgent(session: Session): SessionAgent {
  let recognized: string[] = [];
  const recognize = (authorization: string): void => {
    if (recognized[0] !== authorization) recognized = [authorization, ...recognized].slice(0, RECOGNIZED);
  };
  const handle = (isUpgrade: boolean) => (request: http.IncomingMessage) => {
    if (recognized.includes(request.headers.authorization ?? '')) delete request.headers.authorization;
    serve(session, request, isUpgrade).catch((error: Error) => request.socket.destroy(error));
  };
  const server = http.createServer({ maxHeaderSize: 1024 * 1024 }, handle(false)).on('upgrade', handle(true));
  const createConnection = (): Duplex => {
    const { client, served } = openSockets();
    server.emit('connection', served);
    return client;
  };
  const [protocol, defaultPort] = session.route.secure ? ['https:', 443] : ['http:', 80];
  return Object.assign(new http.Agent(), { createConnection, protocol, defaultPort, recognize });
}
