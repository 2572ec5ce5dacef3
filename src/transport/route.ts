import type { Host } from '../core/host.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { type Address, addressOf } from './address.js';
import { chooseProxy, type Proxy } from './proxy.js';

/** The way to a server. */
export interface Route extends Address {
  readonly endpoint: Endpoint;
  readonly secure: boolean;
  /** Scheme, host and port. */
  readonly origin: string;
  /** The value of the Host header. */
  readonly authority: string;
  /** The server's own path, which precedes that of every request. Empty, or without a trailing slash. */
  readonly prefix: string;
  readonly proxy?: Proxy;
}

export function resolveRoute(endpoint: Endpoint, host: Pick<Host, 'env' | 'platform'>): Route {
  const url = new URL(endpoint.server);
  return {
    ...addressOf(url),
    endpoint,
    secure: url.protocol === 'https:',
    origin: url.origin,
    authority: url.host,
    prefix: url.pathname.replace(/\/+/g, '/').replace(/\/$/, ''),
    proxy: chooseProxy(endpoint, host),
  };
}

/** The HTTP proxy that is handed whole requests, and not asked for a tunnel: the way of a server without TLS. */
export function forwardingProxy({ secure, proxy }: Route): Proxy | undefined {
  return secure || proxy?.scheme === 'socks5' ? undefined : proxy;
}

export function usesTls({ secure, proxy }: Route): boolean {
  return secure || proxy?.scheme === 'https';
}

export function needsTrust(route: Route): boolean {
  return usesTls(route) && !route.endpoint.insecure;
}

/** Another path of the same host is outside: behind one address there may be many clusters. */
export function isInCluster({ origin, prefix }: Route, url: URL): boolean {
  return url.origin === origin && `${url.pathname}/`.startsWith(`${prefix}/`);
}
