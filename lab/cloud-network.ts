// A network namespace for the clouds' real plugins. It has no way out, and every name and metadata address of a cloud
// leads to the stand-in, through Unix sockets.
import { once } from 'node:events';
import { connect, createServer, type Server } from 'node:net';
import { pipeline } from 'node:stream';
import { CLOUD_HOSTS, type FakeClouds } from './clouds.js';
import { findProgram } from './find-program.js';
import { type RunOptions, type RunResult, start } from './run.js';
import type { Scratch } from './scratch.js';

export interface CloudNetwork {
  /** As `scratch.run`, and with the stand-in's CA among the trusted ones. */
  run(command: string, args: readonly string[], options?: RunOptions): Promise<RunResult>;
  close(): Promise<unknown>;
}

const METADATA_ADDRESS = '169.254.169.254';

const SET_UP = `ip link set lo up && ip address add ${METADATA_ADDRESS}/32 dev lo && mount --bind hosts /etc/hosts && exec "$@"`;

const FORWARD = `
  const net = require('node:net');
  const forward = (port) => new Promise((ready) => net.createServer({ noDelay: true }, (client) => {
    require('node:stream').pipeline(client, net.connect(port + '.sock'), client, () => {});
  }).listen(port, '0.0.0.0', ready));
  Promise.all(process.argv.slice(1).map(Number).map(forward)).then(() => console.log('ready'));
  process.stdin.on('end', () => process.exit()).resume();`;

/** The servers in `others` keep their loopback URLs inside it. */
export async function startCloudNetwork(
  clouds: FakeClouds,
  scratch: Scratch,
  others: readonly string[] = [],
): Promise<CloudNetwork> {
  const portOf = (url: string): number => Number(new URL(url).port);
  const same = [clouds.url, clouds.plainUrl, ...others].map((url) => [portOf(url), portOf(url)] as const);
  const ports = new Map([[443, portOf(clouds.url)], [80, portOf(clouds.plainUrl)], ...same]);
  const names = CLOUD_HOSTS.map((name) => `${name.endsWith('.internal') ? METADATA_ADDRESS : '127.0.0.1'} ${name}\n`);
  await scratch.write('network/hosts', `127.0.0.1 localhost\n${names.join('')}`);
  const env = { SSL_CERT_FILE: await scratch.write('network/ca.crt', clouds.authority) };
  const servers: Server[] = [];
  for (const [inside, port] of ports) {
    const server = createServer((client) => {
      pipeline(client, connect({ host: '127.0.0.1', port, noDelay: true }), client, () => {});
    });
    servers.push(server.listen(scratch.path(`network/${inside}.sock`)));
    await once(server, 'listening');
  }
  const forwarder = [process.execPath, '-e', FORWARD, ...[...ports.keys()].map(String)];
  const holder = start(
    'unshare',
    ['--user', '--map-root-user', '--net', '--mount', 'sh', '-c', SET_UP, 'sh', ...forwarder],
    {
      cwd: scratch.path('network'),
      timeoutMs: 0,
    },
  );
  await holder.waitFor(/^ready$/m);
  const enter = [
    `--target=${holder.child.pid}`,
    '--user',
    '--net',
    '--mount',
    '--preserve-credentials',
    `--wd=${scratch.dir}`,
  ];
  const nsenter = findProgram('nsenter') ?? 'nsenter';
  return {
    run: (command, args, options) =>
      scratch.run(nsenter, [...enter, command, ...args], { ...options, env: { ...env, ...options?.env } }),
    close: () => holder.stop().finally(() => servers.forEach((server) => server.close())),
  };
}
