// The first program in a sandbox with a network of its own. It opens ports there, hands them to kubecred outside, and
// exits. A socket stays in the network in which it was made, so nothing has to keep running inside.
import type { Address } from '../../transport/address.js';

/** Holds the addresses, as JSON. */
export const LISTEN_VARIABLE = 'KUBECRED_LISTEN_INSIDE';

/** Each message is the index of an address, with its server. One that cannot be opened, as without IPv6, has none. */
export function listenInside(list: string): void {
  const addresses = JSON.parse(list) as Address[];
  addresses.forEach(({ hostname, port }, index) => {
    const server = process.getBuiltinModule('node:net').createServer();
    server.on('error', () => process.send?.(index));
    server.listen(port, hostname, () => process.send?.(index, server));
  });
  process.on('message', () => process.exit(0)).on('disconnect', () => process.exit(1));
}
