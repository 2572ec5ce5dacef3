import http from 'node:http';
import { Duplex, pipeline } from 'node:stream';
import { bufferBody } from '../client/body.js';
import type { Session } from '../client/session.js';
import type { Reply } from '../transport/exchange.js';
import { openStream } from './streams.js';

const HOP_BY_HOP = /^(?:connection|keep-alive|transfer-encoding)$/i;

/** Two ends of a connection in memory, with as much of a socket's interface as HTTP and `ws` ask for. */
function socketPair(): [Duplex, Duplex] {
  const ends: [Duplex, Duplex] = [createEnd(0), createEnd(1)];
  const waiting: ((() => void) | undefined)[] = [];
  function createEnd(side: 0 | 1): Duplex {
    const other = side === 0 ? 1 : 0;
    const end = new Duplex({
      read(): void {
        const resume = waiting[other];
        waiting[other] = undefined;
        resume?.();
      },
      write(chunk, _encoding, done): void {
        // Pushing at once would let one side's handler run inside the other's write.
        process.nextTick(() => (ends[other].push(chunk) ? done() : (waiting[side] = done)));
      },
      final(done): void {
        ends[other].push(null);
        done();
      },
      destroy(error, done): void {
        if (!end.writableFinished || side === 0) ends[other].destroy(side === 1 ? (error ?? undefined) : undefined);
        done(error);
      },
    });
    const ignore = (): Duplex => end;
    return Object.assign(end.on('error', ignore), { setTimeout: ignore, setNoDelay: ignore, setKeepAlive: ignore });
  }
  return ends;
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
    headers: { ...headers, connection: isUpgrade ? connection : undefined },
    body: Buffer.isBuffer(body) && body.length === 0 ? undefined : body,
    signal,
  });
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
export function createAgent(session: Session): http.Agent {
  const handle = (isUpgrade: boolean) => (request: http.IncomingMessage) => {
    serve(session, request, isUpgrade).catch((error: Error) => request.socket.destroy(error));
  };
  const server = http.createServer({ maxHeaderSize: 1024 * 1024 }, handle(false)).on('upgrade', handle(true));
  const createConnection = (): Duplex => {
    const [client, served] = socketPair();
    server.emit('connection', served);
    return client;
  };
  const [protocol, defaultPort] = session.route.secure ? ['https:', 443] : ['http:', 80];
  return Object.assign(new http.Agent(), { createConnection, protocol, defaultPort });
}
