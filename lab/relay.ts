import { connect, createServer, type NetConnectOpts, type Socket } from 'node:net';
import { Transform } from 'node:stream';
import { type Listener, type ListenOptions, listen } from './listen.js';

export interface RelayOptions extends ListenOptions {
  /** Added to every exchange, half in each direction, and once more for TCP's own handshake. */
  readonly roundTripMs?: number;
  /** Limits what each connection carries to the target. It cannot be combined with `roundTripMs`. */
  readonly uploadBytesPerSecond?: number;
}

export interface Relay extends Listener {
  /**
   * Drops all that the open connections carry from here on, and tells neither side, as a VPN or a load balancer may.
   * New connections work.
   */
  stall(): void;
  /** Ends the connection from this port with a TCP reset. */
  reset(clientPort: number): void;
}

/** A URL on loopback, or a function that says where each new connection goes. */
export type RelayTarget = string | (() => NetConnectOpts);

/** Passes bytes through untouched, so the target's certificate holds. `connections()` counts TLS handshakes. */
export async function startRelay(target: RelayTarget, options: RelayOptions = {}): Promise<Relay> {
  const { roundTripMs = 0, uploadBytesPerSecond } = options;
  const clients = new Set<Socket>();
  const stalls = new Set<() => void>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const upstream = connect({ ...addressOf(target), allowHalfOpen: true, noDelay: true });
    const stall = (): void => {
      for (const socket of [client, upstream])
        socket.unpipe().removeAllListeners('data').removeAllListeners('end').resume();
      client.on('end', () => client.destroy());
    };
    stalls.add(stall);
    clients.add(client);
    upstream.on('error', () => stalls.has(stall) && client.destroy());
    client.on('close', () => {
      stalls.delete(stall);
      clients.delete(client);
      setTimeout(() => upstream.destroySoon(), roundTripMs * 2);
    });
    if (uploadBytesPerSecond) return void client.pipe(throttle(uploadBytesPerSecond)).pipe(upstream).pipe(client);
    if (roundTripMs === 0) return void client.pipe(upstream).pipe(client);
    pipeLate(client, upstream, roundTripMs / 2, performance.now() + roundTripMs);
    pipeLate(upstream, client, roundTripMs / 2, 0);
  });
  const stall = (): void => {
    for (const each of stalls) each();
    stalls.clear();
  };
  const reset = (clientPort: number): void => {
    for (const client of clients) if (client.remotePort === clientPort) client.resetAndDestroy();
  };
  return { ...(await listen(server, 'https', options)), stall, reset };
}

function addressOf(target: RelayTarget): NetConnectOpts {
  if (typeof target === 'function') return target();
  const { hostname, port } = new URL(target);
  return { host: hostname, port: Number(port) };
}

function throttle(bytesPerSecond: number): Transform {
  return new Transform({
    transform: (chunk: Buffer, _encoding, done) =>
      void setTimeout(done, (chunk.length * 1000) / bytesPerSecond, null, chunk),
  });
}

/** Delays each chunk by the same time and keeps their order: latency, with no limit on bandwidth. */
function pipeLate(from: Socket, to: Socket, delayMs: number, opensAt: number): void {
  let previous: Promise<unknown> = Promise.resolve();
  const later = (action: () => void): void => {
    const wait = delayMs + Math.max(0, opensAt - performance.now());
    const due = new Promise((resolve) => setTimeout(resolve, wait));
    previous = previous.then(() => due).then(action);
  };
  from.on('data', (chunk) => later(() => to.write(chunk) || from.pause()));
  from.on('end', () => later(() => to.end()));
  to.on('drain', () => from.resume());
}
