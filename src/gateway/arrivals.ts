import type { IncomingMessage } from 'node:http';
import type { Server } from 'node:https';
import type { Socket } from 'node:net';

/** A connection that has not yet shown a valid secret. Any local user can open one. */
interface Arrival {
  readonly socket: Socket;
  readonly timer: NodeJS.Timeout;
  /** Read since the last complete request head. */
  bytes: number;
  /** Requests whose secret is being checked. */
  checking: number;
  stopCounting?: () => void;
}

const TIMEOUT_MS = 15_000;
const MAX_ARRIVALS = 1024;
const MAX_PIPELINED = 4;
// The command line of an exec comes before its secret, so a few heads at a time may be as large as the server allows.
const LARGE_HEAD_BYTES = 32 * 1024;
const MAX_LARGE_HEADS = 8;

/** The same for a TCP socket and for the TLS socket around it. */
function socketKey({ localPort, remoteAddress, remotePort }: Socket): string {
  return `${localPort} ${remoteAddress} ${remotePort}`;
}

/**
 * Bounds the number, the memory and the time of connections with no secret. Returns the function to call for each
 * request, once its secret has been checked. Node's own limits apply only to a server that listens itself.
 */
export function limitArrivals(server: Server): (request: IncomingMessage, isAdmitted: boolean) => void {
  const arrivals = new Map<string, Arrival>();
  const bySecureSocket = new WeakMap<Socket, readonly [key: string, arrival: Arrival]>();
  const large = new Set<Arrival>();

  const forget = (key: string, arrival: Arrival): void => {
    clearTimeout(arrival.timer);
    arrival.stopCounting?.();
    large.delete(arrival);
    if (arrivals.get(key) === arrival) arrivals.delete(key);
  };
  const close = (key: string, arrival: Arrival): void => {
    forget(key, arrival);
    arrival.socket.destroy();
  };

  server.prependListener('connection', (socket: Socket) => {
    const [oldest] = arrivals;
    if (oldest && arrivals.size >= MAX_ARRIVALS) close(...oldest);
    const key = socketKey(socket);
    const timer = setTimeout(() => close(key, arrival), TIMEOUT_MS).unref();
    const arrival: Arrival = { socket, timer, bytes: 0, checking: 0 };
    arrivals.set(key, arrival);
    socket.on('close', () => forget(key, arrival));
  });

  server.on('secureConnection', (socket) => {
    const key = socketKey(socket);
    const arrival = arrivals.get(key);
    if (!arrival) return void socket.destroy();
    const count = (chunk: Buffer): void => {
      if (arrival.checking > 0 || (arrival.bytes += chunk.length) <= LARGE_HEAD_BYTES) return;
      if (large.add(arrival).size > MAX_LARGE_HEADS) close(key, arrival);
    };
    bySecureSocket.set(socket.on('data', count), [key, arrival]);
    arrival.stopCounting = (): void => void bySecureSocket.delete(socket.off('data', count));
  });

  const onHead = ({ socket }: IncomingMessage): void => {
    const [key = '', arrival] = bySecureSocket.get(socket) ?? [];
    if (!arrival) return;
    arrival.bytes = 0;
    if (++arrival.checking > MAX_PIPELINED) close(key, arrival);
  };
  server.prependListener('request', onHead);
  if (server.listenerCount('upgrade') > 0) server.prependListener('upgrade', onHead);

  return ({ socket }, isAdmitted) => {
    const [key = '', arrival] = bySecureSocket.get(socket) ?? [];
    if (!arrival) return;
    if (isAdmitted) forget(key, arrival);
    else arrival.checking -= 1;
  };
}
