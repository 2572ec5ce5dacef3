import http from 'node:http';
import type { Socket } from 'node:net';
import { KubecredError, systemCode } from '../core/error.js';
import { formatAddress } from './address.js';
import { basicAuthorization, type Proxy } from './proxy.js';
import type { Route } from './route.js';
import { describeProxy, proxyAuthError, proxyBypass } from './socket-errors.js';

export function tunnelRefusedError(route: Route, proxy: Proxy, evidence: string): KubecredError {
  return new KubecredError('proxy-refused', `${describeProxy(proxy)} did not connect to ${formatAddress(route)}`, {
    origin: route.endpoint.origin,
    evidence: [evidence],
    fix: `Check that the proxy may and can reach that address.\n${proxyBypass(route, proxy)}`,
  });
}

function connectTunnel(socket: Socket, route: Route, proxy: Proxy): Promise<void> {
  const target = formatAddress(route);
  const headers = { host: target, ...(proxy.login && { 'proxy-authorization': basicAuthorization(proxy.login) }) };
  return new Promise((resolve, reject) => {
    http
      .request({ method: 'CONNECT', path: target, headers, createConnection: () => socket })
      .on('connect', ({ statusCode, statusMessage }) => {
        if (statusCode === 200) resolve();
        else if (statusCode === 407) reject(proxyAuthError(route, proxy));
        else reject(tunnelRefusedError(route, proxy, `It answered ${statusCode} ${statusMessage?.slice(0, 100)}`));
      })
      .on('error', (error) => reject(tunnelRefusedError(route, proxy, `It gave no HTTP answer (${systemCode(error)})`)))
      .end();
  });
}

async function socksTunnel(socket: Socket, route: Route, proxy: Proxy): Promise<void> {
  const { default: socks } = await import('socks');
  const login = { userId: proxy.login?.username, password: proxy.login?.password.reveal() };
  await socks.SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket,
    proxy: { type: 5, host: proxy.hostname, port: proxy.port, ...login },
    destination: { host: route.hostname, port: route.port },
  }).catch((error: unknown) => {
    // The error carries the options, password included, so only its message is used.
    const message = error instanceof Error ? error.message : 'unknown error';
    throw /auth/i.test(message) ? proxyAuthError(route, proxy) : tunnelRefusedError(route, proxy, message);
  });
}

/** Has a proxy join `socket` to the server. The proxy resolves the server's name. */
export function openTunnel(socket: Socket, route: Route, proxy: Proxy): Promise<void> {
  return (proxy.scheme === 'socks5' ? socksTunnel : connectTunnel)(socket, route, proxy);
}
