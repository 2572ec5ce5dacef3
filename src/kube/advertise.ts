import type { Session } from '../client/session.js';
import { KubecredError, usageError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { loadUpstream } from '../kubeconfig/marker.js';
import { isHttps, loginOf, parseServer } from '../kubeconfig/resolve-endpoint.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { toBase64 } from '../kubeconfig/write.js';
import { addressOf, isLoopback } from '../transport/address.js';
import { loadTrust } from '../transport/trust.js';

/** How others reach the cluster. It names no file and holds no secret. */
export interface AdvertisedCluster {
  readonly server: string;
  /** PEM certificates and nothing else. Absent, the system's roots apply. */
  readonly certificateAuthority?: string;
  readonly tlsServerName?: string;
  readonly insecure: boolean;
  /** Without its login. */
  readonly proxyUrl?: string;
  /** Why this may not work for others. */
  readonly warnings: readonly string[];
}

/** An address that a credential may be sent to. `flag` is where it was given. */
export function parseHttpsServer(written: string, flag: string): string {
  const fix = `Write it like ${flag} https://HOST:6443.`;
  if (!/^https:\/\//i.test(written)) {
    throw usageError(`${flag} must start with https://, since no credential is sent over plain http`, fix);
  }
  try {
    const { server, login } = parseServer(written, undefined);
    if (!login) return server;
  } catch (error) {
    throw error instanceof KubecredError ? usageError(`${flag}: ${error.message}`, fix) : error;
  }
  throw usageError(`${flag} holds a login, and secrets are not taken from arguments`, fix);
}

export function isLocal(server: string): boolean {
  const { hostname } = addressOf(new URL(server));
  return isLoopback(hostname) || hostname === '0.0.0.0' || hostname === '::';
}

/**
 * The address and CA of the session, or of the API server behind it if it goes through a kubecred gateway.
 * The CA is the one that just worked: `kube-root-ca.crt` differs from it wherever a load balancer ends TLS.
 */
export async function loadAdvertisedCluster(
  { target, host }: Pick<Session, 'target' | 'host'>,
  advertiseServer?: string,
): Promise<AdvertisedCluster> {
  const upstream = await loadUpstream(target);
  const { certificateAuthority: ca, tlsServerName, insecure } = upstream;
  const server = advertiseServer ? parseHttpsServer(advertiseServer, '--advertise-server') : upstream.server;
  if (!isHttps({ server })) {
    throw new KubecredError('server-not-https', `no credential is ever sent to the plain http server ${server}`, {
      origin: upstream.origin,
      fix: "Use a context with the API server's own https address and CA.",
    });
  }
  // The proxy is the way to the context's address, and says nothing about another.
  const proxy = server === upstream.server && upstream.proxyUrl ? new URL(upstream.proxyUrl.reveal()) : undefined;
  const warnings = [
    isLocal(server) &&
      `${server} is a loopback address, which works on this machine only. Name another with --advertise-server.`,
    insecure && 'The context does not verify the server, so neither will this login. Pass --certificate-authority.',
    proxy && loginOf(proxy) && `The login for the proxy ${proxy.host} is yours, and was not copied.`,
  ];
  return {
    server,
    certificateAuthority: ca && (await loadTrust(ca, host)).anchors.join(''),
    tlsServerName,
    insecure,
    proxyUrl: proxy && `${proxy.protocol}//${proxy.host}`,
    warnings: warnings.filter((warning) => typeof warning === 'string'),
  };
}

/** The body of a kubeconfig's cluster entry. */
export function clusterFields(cluster: AdvertisedCluster): Record<string, unknown> {
  return {
    server: cluster.server,
    'certificate-authority-data': cluster.certificateAuthority && toBase64(cluster.certificateAuthority),
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.insecure || undefined,
    'proxy-url': cluster.proxyUrl,
  };
}

export function endpointOf({
  server,
  certificateAuthority,
  tlsServerName,
  insecure,
  proxyUrl,
}: AdvertisedCluster): Endpoint {
  return {
    server,
    certificateAuthority: certificateAuthority ? { data: new Secret(certificateAuthority) } : undefined,
    tlsServerName,
    insecure,
    proxyUrl: proxyUrl ? new Secret(proxyUrl) : undefined,
    disableCompression: false,
  };
}
