// The network of an isolated command. It has only loopback, where kubecred serves the gateway's ports and a proxy.
import type { ChildProcess } from 'node:child_process';
import { connect, Server, type Socket } from 'node:net';
import { realPath } from '../../core/files.js';
import { loadKubeconfigFile } from '../../kubeconfig/load.js';
import { type Address, addressOf, formatAddress, isLoopback } from '../../transport/address.js';
import { LOOPBACK } from '../ports.js';
import type { HostRule } from './hosts.js';
import { joinSockets } from './join.js';
import type { SandboxVariables } from './layout.js';
import { LISTEN_VARIABLE } from './listen-inside.js';
import type { ProxyOptions } from './proxy.js';

export interface Network {
  readonly variables: SandboxVariables;
  /** What runs inside: it opens the ports, and then becomes the command. `channel` is its descriptor for messages. */
  wrap(command: readonly string[], channel: number): string[];
  /** Takes the ports from the sandbox's first program. */
  serve(child: ChildProcess): void;
  isReady(): boolean;
  close(): void;
}

interface Port {
  readonly inside: Address;
  /** Absent for the proxy. */
  readonly outside?: Address;
}

// Not 3128 or 8080, which the command may want for itself.
const FIRST_PROXY_PORT = 13_128;

async function gatewaysIn(kubeconfig: string): Promise<Address[]> {
  const clusters = (await loadKubeconfigFile(kubeconfig))?.clusters.values() ?? [];
  return [...clusters].map(({ fields }) => addressOf(new URL(fields.server)));
}

/** Many clients never use a proxy for loopback, so a port there is opened at the same address inside. */
function planPorts(rules: readonly HostRule[]): { ports: Port[]; proxy: Address } {
  const direct = new Map<string, Port>();
  for (const { kind, hostname, port } of rules) {
    if (kind !== 'name' || !port || !isLoopback(hostname)) continue;
    const inside = { hostname: hostname === 'localhost' ? LOOPBACK : hostname, port };
    direct.set(formatAddress(inside), { inside, outside: { hostname, port } });
  }
  let port = FIRST_PROXY_PORT;
  while (direct.has(`${LOOPBACK}:${port}`)) port++;
  const proxy = { hostname: LOOPBACK, port };
  return { ports: [...direct.values(), { inside: proxy }], proxy };
}

function proxyVariables(proxy: Address, allowed: readonly HostRule[]): SandboxVariables {
  const url = `http://${formatAddress(proxy)}`;
  // Loopback is the command's own, as for kubectl port-forward, unless the user asks for this machine's.
  const isShared = (name: string): boolean =>
    allowed.some(({ hostname, port = 0 }) => hostname === name && port < 1024);
  const own = ['localhost', LOOPBACK, '::1'].filter((name) => !isShared(name)).join();
  const usual = Object.entries({ HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: own });
  return {
    ...Object.fromEntries([...usual, ...usual.map(([name, value]) => [name.toLowerCase(), value])]),
    // Without it, Node's own clients ignore the others. Some versions warn of it, so it is set only when it can help.
    ...(allowed.length > 0 && { NODE_USE_ENV_PROXY: '1' }),
  };
}

export async function createNetwork(kubeconfig: string, options: Omit<ProxyOptions, 'signal'>): Promise<Network> {
  const gateways = (await gatewaysIn(kubeconfig)).map((address): HostRule => ({ kind: 'name', ...address }));
  const rules = [...options.rules, ...gateways];
  const { ports, proxy } = planPorts(rules);
  const closed = new AbortController();
  const open = new Set<Server | Socket>();
  const track = (socket: Socket): Socket => {
    open.add(socket);
    return socket.on('error', () => {}).on('close', () => open.delete(socket));
  };
  let proxyServer: Promise<Server> | undefined;
  const accept = async (socket: Socket, { outside }: Port): Promise<void> => {
    track(socket).setNoDelay().allowHalfOpen = true;
    if (outside)
      return joinSockets(socket, track(connect({ host: outside.hostname, port: outside.port, noDelay: true })));
    proxyServer ??= import('./proxy.js').then(({ createProxy }) =>
      createProxy({ ...options, rules, signal: closed.signal }),
    );
    (await proxyServer).emit('connection', socket);
  };

  let received = 0;
  return {
    variables: {
      ...proxyVariables(proxy, options.rules),
      [LISTEN_VARIABLE]: JSON.stringify(ports.map(({ inside }) => inside)),
    },
    wrap(command, channel) {
      const own = [process.execPath, process.argv[1] ?? ''].map(realPath);
      const steps = [
        'NODE_OPTIONS= NODE_USE_ENV_PROXY= "$1" "$2" </dev/null',
        'shift 2',
        `unset ${LISTEN_VARIABLE} NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE`,
        `exec "$@" ${channel}>&-`,
      ];
      return ['/bin/sh', '-c', steps.join(' && '), 'kubecred', ...own, ...command];
    },
    serve(child) {
      child.on('message', (index, server) => {
        const port = received < ports.length ? ports[Number(index)] : undefined;
        if (!port) return;
        if (server instanceof Server) open.add(server.on('connection', (socket) => void accept(socket, port)));
        if (++received === ports.length) child.send('done', () => {});
      });
    },
    isReady: () => received === ports.length,
    close() {
      closed.abort();
      for (const each of open) {
        if (each instanceof Server) each.close();
        else each.destroy();
      }
    },
  };
}
