import { createHash } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { KubecredError, systemCode } from '../core/error.js';

export const LOOPBACK = '127.0.0.1';
// Below the ports that systems hand to outgoing connections, and below Kubernetes' node ports.
const FIRST_PORT = 20_000;
const PORT_COUNT = 10_000;
const CANDIDATES = 8;

/** The same ports for the same key. kubectl files its discovery cache by address, so a new one costs it a refill. */
export function stablePorts(...key: readonly string[]): number[] {
  const digest = createHash('sha256').update(JSON.stringify(key)).digest();
  return Array.from({ length: CANDIDATES }, (_, index) => FIRST_PORT + (digest.readUInt32BE(index * 4) % PORT_COUNT));
}

/** Listens on the first of `ports` that is free, or else on any. Returns the port. */
export async function listenOn(server: Server, ports: readonly number[] = [], address = LOOPBACK): Promise<number> {
  let cause: unknown;
  for (const port of [...ports, 0]) {
    try {
      await once(server.listen({ host: address, port, backlog: 4096 }), 'listening');
      // A failed accept, as when file descriptors run out, concerns that one client.
      server.on('error', () => {});
      return (server.address() as AddressInfo).port;
    } catch (error) {
      cause = error;
    }
  }
  throw new KubecredError('gateway-cannot-listen', `cannot listen on ${address} (${systemCode(cause)})`, {
    fix:
      address === LOOPBACK
        ? 'Run kubecred outside the sandbox, with loopback up and enough open files allowed. run --files needs no port.'
        : 'Name an address of this machine, such as that of the container bridge.',
    cause,
  });
}
