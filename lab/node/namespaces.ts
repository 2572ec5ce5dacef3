import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { whenReady } from '../control-plane.js';
import { type Daemon, startDaemon } from '../daemon.js';
import { findProgram } from '../find-program.js';
import type { Scratch } from '../scratch.js';
import type { Teardown } from '../teardown.js';
import { NAMESPACES, PROGRAMS } from './needs.js';

export const NODE_NAME = 'node1';
/** From the range kept for documentation. It exists only on the private network's `lo`, which has no route out. */
export const NODE_ADDRESS = '192.0.2.10';

export interface Namespaces {
  /** Runs a command inside. */
  readonly launcher: readonly string[];
  /** The Unix socket that leads to one of the exposed ports. */
  socketTo(port: number): string;
  /** Makes a loopback port of this machine reachable inside, at the same address. */
  admit(port: number): Promise<void>;
}

/** Unix sockets cross network namespaces, so this joins each to a loopback port. */
export const BRIDGE = `
const net = require('node:net');
for (const [from, to] of JSON.parse(process.argv[1])) {
  const options = { allowHalfOpen: true, noDelay: true };
  net.createServer(options, (client) => {
    const upstream = net.connect({ ...to, ...options });
    client.on('error', () => upstream.destroy()).pipe(upstream).on('error', () => client.destroy()).pipe(client);
  }).listen({ ...from, backlog: 4096 }, () => console.log('listening'));
}`;

/** Private network, mount, PID, UTS and IPC namespaces, with a way in to the `expose` ports. */
export async function startNamespaces(
  scratch: Scratch,
  expose: readonly number[],
  teardown: Teardown,
): Promise<Namespaces> {
  for (const name of PROGRAMS) {
    if (!existsSync(scratch.path(scratch.bin, name))) await scratch.link(name, findProgram(name) ?? name);
  }
  await mkdir(scratch.path('state'));
  const script = await scratch.write('init.sh', await readFile(new URL('init.sh', import.meta.url)));
  const unshare = ['unshare', ...NAMESPACES, '--fork', '--kill-child', '--mount-proc', '--propagation', 'private'];
  const init = startDaemon(scratch, 'init', ['sh', script, NODE_NAME, NODE_ADDRESS], unshare);
  teardown.defer(() => init.stop());
  await whenReady(init, 'the namespaces', () => init.log().includes('namespaces ready'));

  const launcher = ['nsenter', `--target=${init.pid}`, ...NAMESPACES, '--wd', '--'];
  const socketTo = (port: number): string => scratch.path(`${port}.sock`);
  const host = '127.0.0.1';
  const waysIn = expose.map((port) => [{ path: socketTo(port) }, { host, port }]);
  const startBridge = (name: string, routes: object[][], within?: readonly string[]): Promise<Daemon> => {
    const bridge = startDaemon(scratch, name, [process.execPath, '-e', BRIDGE, JSON.stringify(routes)], within);
    teardown.defer(() => bridge.stop());
    return whenReady(bridge, name, () => bridge.log().split('listening').length > routes.length);
  };
  const admit = async (port: number): Promise<void> => {
    const [address, wayOut] = [{ host, port }, { path: scratch.path(`out-${port}.sock`) }];
    await Promise.all([
      startBridge(`bridge-inside-${port}`, [[address, wayOut]], launcher),
      startBridge(`bridge-outside-${port}`, [[wayOut, address]]),
    ]);
  };
  await startBridge('bridge-inside', waysIn, launcher);
  return { launcher, socketTo, admit };
}
