import dns from 'node:dns';
import { once } from 'node:events';
import net from 'node:net';
import { formatDuration } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { abortable, withDeadline } from '../core/wait.js';
import { formatAddress } from './address.js';
import { handshake, isHttp2, type TlsSettings } from './handshake.js';
import type { Proxy } from './proxy.js';
import { forwardingProxy, type Route } from './route.js';
import { connectError, connectTimeoutError, describeProxy, proxyBypass } from './socket-errors.js';
import { openTunnel, tunnelRefusedError } from './tunnel.js';

export interface DialOptions {
  readonly host: Host;
  /** Needed for an https server or an https proxy. */
  readonly tls?: TlsSettings;
  readonly signal?: AbortSignal;
  /** Milliseconds for each step. By default client-go's: 30 s to connect, and 10 s for TLS. */
  readonly timeout?: number;
  /** To the server, and never to a proxy. */
  readonly offerHttp2?: boolean;
}

const CONNECT_TIMEOUT_MS = 30_000;
const HANDSHAKE_TIMEOUT_MS = 10_000;
// Keeps NAT and load balancers from forgetting an idle watch, and finds a peer that has vanished.
const TCP_KEEP_ALIVE_MS = 30_000;

/** Waits for one step of opening `socket`, which is destroyed if the step fails. */
async function step(
  socket: net.Socket,
  { signal, timeout = CONNECT_TIMEOUT_MS }: DialOptions,
  timedOut: (ms: number) => Error,
  work: () => Promise<unknown>,
): Promise<net.Socket> {
  try {
    await withDeadline(
      timeout,
      () => timedOut(timeout),
      signal,
      (within) => abortable(work(), within),
    );
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

function connectTcp(route: Route, options: DialOptions): Promise<net.Socket> {
  const socket = net.connect({
    host: route.hostname,
    port: route.port,
    // Node would ask only for the kinds of address that this machine has outside loopback (AI_ADDRCONFIG). With IPv6
    // alone, that hides 127.0.0.1 and every IPv4 entry of /etc/hosts.
    lookup: (name, given, done) => (options.host.lookup ?? dns.lookup)(name, { ...given, hints: 0 }, done),
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: TCP_KEEP_ALIVE_MS,
    // Node gives up each address of a name after 250 ms, which a distant server never meets.
    autoSelectFamilyAttemptTimeout: 2000,
  });
  socket.on('error', () => {});
  const connected = (): Promise<unknown> =>
    once(socket, 'connect').catch((error: unknown) => Promise.reject(connectError(route, error)));
  return step(socket, options, (ms) => connectTimeoutError(route, ms), connected);
}

async function secure(socket: net.Socket, route: Route, options: DialOptions): Promise<net.Socket> {
  const { tls, signal, timeout = HANDSHAKE_TIMEOUT_MS, host, offerHttp2 } = options;
  if (!route.secure || !tls) return socket;
  const { socket: secured } = await handshake(socket, route, tls, { signal, timeout, offerHttp2 });
  const checked = route.endpoint.insecure ? 'not verified' : 'verified';
  const protocol = isHttp2(secured) ? ', HTTP/2' : '';
  const message = `${secured.getProtocol()} with ${formatAddress(route)}, ${checked}${protocol}`;
  host.onEvent?.({ step: 'tls', message });
  return secured;
}

/** An https proxy is verified with the cluster's CA, as in kubectl, but under its own name. */
async function connectProxy(route: Route, proxy: Proxy, options: DialOptions): Promise<net.Socket> {
  const endpoint = { ...route.endpoint, tlsServerName: undefined };
  const toProxy = { ...route, hostname: proxy.hostname, port: proxy.port, secure: proxy.scheme === 'https', endpoint };
  try {
    return await secure(await connectTcp(toProxy, options), toProxy, { ...options, offerHttp2: false });
  } catch (error) {
    if (!(error instanceof KubecredError) || options.signal?.aborted) throw error;
    throw new KubecredError('proxy-unreachable', `cannot use ${describeProxy(proxy)}`, {
      origin: route.endpoint.origin,
      evidence: [`Connecting to it: ${error.message}`, ...error.evidence],
      fix: `Start the proxy, or correct ${proxy.source}.\n${proxyBypass(route, proxy)}`,
    });
  }
}

/** Opens a byte stream to the server, directly or through its proxy, and stops before the server's TLS. */
export async function dialRoute(route: Route, options: DialOptions): Promise<net.Socket> {
  const { proxy } = route;
  const through = proxy ? ` through ${describeProxy(proxy)}` : '';
  options.host.onEvent?.({ step: 'network', message: `connecting to ${formatAddress(route)}${through}` });
  if (!proxy) return connectTcp(route, options);
  const socket = await connectProxy(route, proxy, options);
  if (forwardingProxy(route)) return socket;
  const timedOut = (ms: number): Error => tunnelRefusedError(route, proxy, `No answer within ${formatDuration(ms)}`);
  return step(socket, options, timedOut, () => openTunnel(socket, route, proxy));
}

/** Opens a connection that is ready for HTTP. */
export async function dial(route: Route, options: DialOptions): Promise<net.Socket> {
  return secure(await dialRoute(route, options), route, options);
}
