import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { toKubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { readUpTo } from '../../core/streams.js';
import { limitArrivals } from '../arrivals.js';
import type { LoopbackCertificate } from '../certificate.js';
import { listenOn } from '../ports.js';
import { bearerOf, createSeed, isSameSecret } from '../secrets.js';
import { type Handlers, OPERATIONS, type Operation, STOP_PATH, toProblem, versionMismatchError } from './protocol.js';

export interface ControlServer {
  readonly port: number;
  /** Is in no kubeconfig, so a sandbox cannot control the agent. */
  readonly secret: string;
  /** Stops listening. A caller that asked to stop is left waiting for the process to end. */
  close(): void;
}

async function perform(handlers: Handlers, request: IncomingMessage): Promise<unknown> {
  const name = (Object.keys(OPERATIONS) as Operation[]).find((known) => request.url === `/v1/${known}`);
  const body = parseJson((await readUpTo(request, 4 * MIB)).bytes.toString());
  const input = name && v.safeParse(OPERATIONS[name].input, body);
  if (!name || !input?.success) throw versionMismatchError();
  return handlers[name](input.output as never);
}

/** TCP and not a socket file, whose path has a short limit and which Windows lacks. */
export async function createControlServer(
  { cert, key }: LoopbackCertificate,
  handlers: Handlers,
  onStop: () => void,
): Promise<ControlServer> {
  const secret = createSeed();
  const server = createServer({ cert, key: key.reveal() }, (request, response) => {
    const isAdmitted = isSameSecret(bearerOf(request), secret);
    onChecked(request, isAdmitted);
    if (!isAdmitted) return void response.writeHead(401, { connection: 'close' }).end();
    if (request.url === STOP_PATH) {
      response.writeHead(202).flushHeaders();
      return onStop();
    }
    perform(handlers, request).then(
      (output) => response.end(JSON.stringify(output)),
      (error: unknown) => response.writeHead(422).end(JSON.stringify(toProblem(toKubecredError(error)))),
    );
  });
  const onChecked = limitArrivals(server);
  return { port: await listenOn(server), secret, close: () => void server.close() };
}
