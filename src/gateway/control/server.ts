import { createServer } from 'node:https';
import { toKubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { readUpTo } from '../../core/streams.js';
import { limitArrivals } from '../arrivals.js';
import type { LoopbackCertificate } from '../certificate.js';
import { bearerOf, createSeed, isSameSecret } from '../grants.js';
import { listenOn } from '../ports.js';
import { type Presence, STOP_PATH } from './client.js';
import { type HandlersOf, type Operations, perform, toProblem } from './protocol.js';

export interface ControlServer {
  /** For a file of the state folder. Its secret is in no kubeconfig, so a sandbox cannot use this server. */
  readonly presence: Presence;
  /** Stops listening. A caller that asked to stop is left waiting for the process to end. */
  close(): void;
}

/** Serves the user's own commands. TCP and not a socket file, whose path has a short limit and which Windows lacks. */
export async function createControlServer<Table extends Operations>(
  { cert, key, ca }: LoopbackCertificate,
  table: Table,
  handlers: HandlersOf<Table>,
  onStop?: () => void,
): Promise<ControlServer> {
  const secret = createSeed();
  const server = createServer({ cert, key: key.reveal() }, (request, response) => {
    const { url = '' } = request;
    const isAdmitted = isSameSecret(bearerOf(request), secret);
    onChecked(request, isAdmitted);
    if (!isAdmitted) return void response.writeHead(401, { connection: 'close' }).end();
    if (url === STOP_PATH && onStop) {
      response.writeHead(202).flushHeaders();
      return onStop();
    }
    const gone = new AbortController();
    response.on('close', () => gone.abort());
    readUpTo(request, 64 * MIB)
      .then(({ bytes }) => perform(table, handlers, { url, body: bytes.toString(), signal: gone.signal }))
      .then(
        (output) => response.end(JSON.stringify(output)),
        (error: unknown) => response.writeHead(422).end(JSON.stringify(toProblem(toKubecredError(error)))),
      );
  });
  const onChecked = limitArrivals(server);
  const port = await listenOn(server);
  return { presence: { version: 1, pid: process.pid, port, ca, secret }, close: () => void server.close() };
}
