// The HTTP proxy that is an isolated command's only way to other hosts.
import { lookup, type LookupAddress } from 'node:dns';
import http from 'node:http';
import { isIP, type LookupFunction, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { KubecredError, toKubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { type Address, formatAddress } from '../../transport/address.js';
import { dialRoute } from '../../transport/dial.js';
import { createTlsSettings } from '../../transport/handshake.js';
import { basicAuthorization } from '../../transport/proxy.js';
import { forwardingProxy, resolveRoute, type Route } from '../../transport/route.js';
import { connectError } from '../../transport/socket-errors.js';
import { loadTrust } from '../../transport/trust.js';
import { allowsAddress, findRules, type HostRule, parseAddress } from './hosts.js';
import { joinSockets } from './join.js';

export interface ProxyOptions {
  readonly rules: readonly HostRule[];
  readonly host: Host;
  readonly signal: AbortSignal;
  /** Told of each refused host, once. */
  readonly onProblem: (error: KubecredError) => void;
}

const MAX_REPORTED = 100;
const PROXY_HEADER = /^(?:host|proxy-.*|connection|keep-alive)$/;

function refusedError(address: Address, isMatched: boolean): KubecredError {
  const name = formatAddress(address);
  return new KubecredError('isolate-host-refused', `the command is not allowed to reach ${name}`, {
    evidence: isMatched ? ['Its address is private or on this machine, which a pattern does not cover'] : [],
    fix: `To allow it, add:\n  ${shellCommand('--allow-host', name)}`,
  });
}

function lookUp({ hostname }: Address, host: Host): Promise<LookupAddress[]> {
  if (isIP(hostname)) return Promise.resolve([{ address: hostname, family: isIP(hostname) }]);
  return new Promise((resolve, reject) => {
    (host.lookup ?? (lookup as LookupFunction))(hostname, { all: true }, (error, found, family = 4) =>
      error ? reject(error) : resolve(typeof found === 'string' ? [{ address: found, family }] : found),
    );
  });
}

/** Connects to the very addresses that were checked, or through the user's own proxy. */
async function connect(route: Route, { rules, host, signal }: ProxyOptions): Promise<Socket> {
  const matched = findRules(route, rules);
  if (matched.length === 0) throw refusedError(route, false);
  const found = await lookUp(route, host).catch((error: unknown) => {
    // Behind a proxy, often only the proxy can look up a name.
    if (route.proxy && route.hostname.includes('.')) return undefined;
    throw connectError(route, error);
  });
  const allowed = found?.filter(({ address }) => matched.some((rule) => allowsAddress(rule, address)));
  if (allowed && allowed.length < (route.proxy ? (found?.length ?? 0) : 1)) throw refusedError(route, true);
  const pinned: LookupFunction = (_name, { all }, done) =>
    all ? done(null, allowed ?? []) : done(null, allowed?.[0]?.address ?? '', allowed?.[0]?.family);
  const tls = route.proxy?.scheme === 'https' ? createTlsSettings(await loadTrust(undefined, host)) : undefined;
  return dialRoute(route, { host: route.proxy ? host : { ...host, lookup: pinned }, tls, signal });
}

function forward(
  request: http.IncomingMessage,
  response: http.ServerResponse,
  url: URL,
  route: Route,
  socket: Socket,
): void {
  const proxy = forwardingProxy(route);
  const headers = {
    ...Object.fromEntries(Object.entries(request.headers).filter(([name]) => !PROXY_HEADER.test(name))),
    host: url.host,
    ...(proxy?.login && { 'proxy-authorization': basicAuthorization(proxy.login) }),
  };
  const path = (proxy ? route.origin : '') + url.pathname + url.search;
  const sent = http.request({ method: request.method, path, headers, createConnection: () => socket }, (answer) => {
    response.writeHead(answer.statusCode ?? 502, answer.rawHeaders);
    answer.on('error', () => response.destroy()).pipe(response);
  });
  sent.on('error', () => response.destroy());
  response.on('close', () => socket.destroy());
  request.pipe(sent);
}

/** It listens nowhere: give it connections with `emit('connection')`. */
export function createProxy(options: ProxyOptions): http.Server {
  const reported = new Set<string>();
  const routeTo = (scheme: string, address: Address | undefined): Route => {
    if (!address)
      throw new KubecredError('gateway-request-invalid', 'the request names no host', {
        fix: 'Use this port as an HTTP proxy.',
      });
    const server = `${scheme}//${formatAddress(address)}`;
    return resolveRoute({ server, insecure: false, disableCompression: true }, options.host);
  };
  const answerTo = (failure: unknown): { status: number; text: string } => {
    const error = toKubecredError(failure);
    // Any other may name the user's own proxy.
    if (error.code !== 'isolate-host-refused') return { status: 502, text: `kubecred: ${error.code}\n` };
    if (!reported.has(error.message) && reported.size < MAX_REPORTED) {
      reported.add(error.message);
      options.onProblem(error);
    }
    return { status: 403, text: `kubecred: ${error.message}\n` };
  };

  const onRequest = async (request: http.IncomingMessage, response: http.ServerResponse): Promise<void> => {
    try {
      const url = URL.parse(request.url ?? '');
      const route = routeTo('http:', url?.protocol === 'http:' ? parseAddress(url.host, 'http:') : undefined);
      if (url) forward(request, response, url, route, await connect(route, options));
    } catch (error) {
      const { status, text } = answerTo(error);
      response.writeHead(status, { 'content-type': 'text/plain' }).end(text);
    }
  };
  const onConnect = async (request: http.IncomingMessage, client: Duplex, head: Buffer): Promise<void> => {
    try {
      const socket = await connect(routeTo('https:', parseAddress(request.url ?? '')), options);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.write(head);
      joinSockets(client, socket);
    } catch (error) {
      const { status, text } = answerTo(error);
      client.end(`HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${text}`);
    }
  };
  return http
    .createServer({ requestTimeout: 0 }, (request, response) => void onRequest(request, response))
    .on('connect', (request, client, head) => void onConnect(request, client, head));
}
