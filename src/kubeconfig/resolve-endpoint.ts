import { unescape as percentDecode } from 'node:querystring';
import { KubecredError, type Origin } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { type ClusterFields, GATEWAY_EXTENSION } from './schema.js';
import { conflict, pemSource, type EffectiveEntry } from './settings.js';
import type { AuthSpec, Endpoint } from './target.js';

export function isHttps(endpoint: Pick<Endpoint, 'server'>): boolean {
  return /^https:/i.test(endpoint.server);
}

/** The user info of a server's or a proxy's URL. */
export function loginOf(url: URL): AuthSpec['basic'] {
  if (!url.username && !url.password) return undefined;
  return { username: percentDecode(url.username), password: new Secret(percentDecode(url.password)) };
}

/** The address is not quoted in these errors, since a malformed one may hold a password anywhere. */
export function parseServer(written: string, origin: Origin | undefined): { server: string; login: AuthSpec['basic'] } {
  const invalid = (reason: string, fix = 'Write it as https://HOST:PORT.'): KubecredError =>
    new KubecredError('server-invalid', `the server address ${reason}`, {
      origin,
      fix,
    });
  const hasScheme = /^[a-z][a-z\d+.-]*:\/\//i.test(written);
  // kubectl settles the scheme before it looks at the CA, so no scheme always means http.
  const full = hasScheme ? written : `http://${written}`;
  if (/[\p{Cc}\p{Cf}]|^[^/]*\/\/[^/]*[\s\\]/u.test(full)) throw invalid('holds white space or a stray character');
  if (/^[^/]*\/\/(?::\d*\/?)?$/.test(full)) {
    throw invalid('has no host', 'Write it as https://HOST:PORT. A variable was probably empty when it was written.');
  }
  if (/^[^/]*\/\/\[[^\]:]*\]/.test(full)) {
    throw invalid(
      'has brackets around a host that is not IPv6',
      'Remove the brackets: they are for IPv6 addresses only.',
    );
  }
  if (/^[^/]*\/\/[\da-f]*:[\da-f]*:[\da-f:]*(?:\/|$)/i.test(full)) {
    throw invalid('is an IPv6 address without brackets', 'Write it as https://[ADDRESS]:PORT.');
  }
  if (!URL.canParse(full) || /^[^/]*\/{3}/.test(full)) throw invalid('is not a URL');
  const url = new URL(full);
  if (url.protocol !== 'https:' && url.protocol !== 'http:') throw invalid('must start with https://');
  if (!hasScheme && url.pathname !== '/') throw invalid('is not a URL, nor a host and port');
  return { server: full.replace(/[?#].*/, '').replace(/^([^/]*\/\/)[^/]*@/, '$1'), login: loginOf(url) };
}

function parseProxy(written: string, origin: Origin | undefined): Secret | undefined {
  if (!written) return undefined;
  if (/^(?:https?|socks5):\/\/\S+$/i.test(written) && URL.canParse(written)) return new Secret(written);
  throw new KubecredError('proxy-invalid', 'proxy-url must be an http, https or socks5 URL', {
    origin,
    fix: 'Write it as http://HOST:PORT. For socks5h write socks5: the proxy resolves names either way.',
  });
}

/** `login` is the user info of the server's URL, which displaces every other Authorization header. */
export function resolveEndpoint(cluster: EffectiveEntry<ClusterFields>): {
  endpoint: Endpoint;
  login: AuthSpec['basic'];
} {
  const { fields } = cluster;
  const origin = cluster.originOf('server');
  const { server, login } = parseServer(fields.server, origin);
  const certificateAuthority = pemSource(cluster, 'certificate-authority');
  const insecure = fields['insecure-skip-tls-verify'];
  if (insecure && certificateAuthority && isHttps({ server })) {
    throw conflict(
      'a certificate authority',
      'insecure-skip-tls-verify',
      cluster.originOf('insecure-skip-tls-verify'),
      'Remove insecure-skip-tls-verify.',
    );
  }
  const endpoint = {
    server,
    certificateAuthority,
    insecure,
    tlsServerName: fields['tls-server-name'] || undefined,
    proxyUrl: parseProxy(fields['proxy-url'], cluster.originOf('proxy-url')),
    disableCompression: fields['disable-compression'],
    origin,
    ...(origin && fields.extensions.some((item) => item?.name === GATEWAY_EXTENSION) && { hasGatewayMark: true }),
  };
  return { endpoint, login };
}
