export interface Address {
  /** In lower case. An IPv6 address has no brackets. */
  readonly hostname: string;
  readonly port: number;
}

const DEFAULT_PORTS: Readonly<Record<string, number>> = { 'http:': 80, 'https:': 443 };
const SOCKS_PORT = 1080;

export function addressOf(url: URL): Address {
  const hostname = url.hostname.toLowerCase().replace(/^\[|\]$/g, '');
  return { hostname, port: url.port ? Number(url.port) : (DEFAULT_PORTS[url.protocol] ?? SOCKS_PORT) };
}

export function formatAddress({ hostname, port }: Address): string {
  return `${hostname.includes(':') ? `[${hostname}]` : hostname}:${port}`;
}

/** Takes a host name as {@link addressOf} gives it. */
export function isLoopback(hostname: string): boolean {
  return /^(?:localhost|127(?:\.\d+){3}|::1|::ffff:7f[\da-f]{2}:[\da-f]+)$/.test(hostname);
}
