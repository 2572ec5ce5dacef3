import {
  sendJson,
  startFakeServer,
  startHttpProxy,
  startHttpServer,
  startOidcIssuer,
  startSocksProxy,
  unsignedJwt,
} from '../../lab/index.js';

export const JWTS = {
  valid: unsignedJwt({ sub: 'valid' }, 86_400),
  expired: unsignedJwt({ sub: 'expired' }, -60),
  refreshed: unsignedJwt({ sub: 'refreshed' }, 86_400),
};

const PROXY_KINDS = { proxy: 'http', 'tls-proxy': 'https', socks: 'socks5' };

/** The listeners of one case. `requests` collects what its API servers see; `replies` says what they answer. */
export async function startServers({ pairs }, { ipv6 }) {
  const requests = [];
  const replies = [];
  const endpoints = {};

  const routeOf = (socket) =>
    Object.entries(PROXY_KINDS)
      .flatMap(([name, proxy]) => endpoints[name].tunnels.map((tunnel) => ({ ...tunnel, proxy })))
      .find(({ localPort }) => localPort === socket.remotePort);

  const api = (server) => (request, response) => {
    const { socket, rawHeaders } = request;
    // A request in HTTP/2 has no headersDistinct of its own.
    const headersDistinct = {};
    for (let at = 0; at < rawHeaders.length; at += 2) {
      (headersDistinct[rawHeaders[at].toLowerCase()] ??= []).push(rawHeaders[at + 1]);
    }
    const commonName = socket.getPeerCertificate?.().subject?.CN;
    const impersonation = Object.entries(headersDistinct).filter(([name]) => name.startsWith('impersonate-'));
    const route = routeOf(socket);
    requests.push({
      server,
      path: request.url.split('?')[0],
      host: request.headers[':authority'] ?? request.headers.host,
      authorization: headersDistinct.authorization?.join(', ') ?? null,
      clientCert: commonName ? commonName + (socket.authorized ? '' : ' (unverified)') : null,
      impersonate: Object.fromEntries(
        impersonation.map(([name, values]) => [name.slice('impersonate-'.length), values]),
      ),
      sni: socket.servername || null,
      proxy: route?.proxy ?? null,
      proxyTarget: route?.target ?? null,
      proxyAuth: route?.auth ?? null,
    });
    const { status = 200, headers } = replies.shift() ?? {};
    sendJson(response, status, { major: '1', minor: '34', gitVersion: 'v1.34.0' }, headers);
  };
  const tls = (name, certificate, host?) =>
    startFakeServer(api(name), { authority: pairs.ca, certificate, host, http2: {} });

  Object.assign(endpoints, {
    a: await tls('a', pairs.server),
    b: await tls('b', pairs.server),
    chained: await tls('chained', { ...pairs.chained, cert: pairs.chained.cert + pairs.intermediate.cert }),
    named: await tls('named', pairs.named),
    'cn-only': await tls('cn-only', pairs['cn-only']),
    ...(ipv6 && { ipv6: await tls('ipv6', pairs.server, '::1') }),
    plain: await startHttpServer(api('plain')),
    // Stands in for kubectl's default server.
    decoy: await startHttpServer(api('decoy')),
    issuer: await startOidcIssuer({ authority: pairs.ca, certificate: pairs.server, idToken: () => JWTS.refreshed }),
  });
  const targets = Object.values(endpoints).map(({ url }) => url);
  Object.assign(endpoints, {
    proxy: await startHttpProxy({ targets }),
    'tls-proxy': await startHttpProxy({ targets, certificate: pairs.server }),
    socks: await startSocksProxy({ targets }),
  });
  return { endpoints, requests, replies, close: () => Promise.all(Object.values(endpoints).map((one) => one.close())) };
}
