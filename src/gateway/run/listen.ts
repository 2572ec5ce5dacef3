// `--listen`: an address that a container with its own network can reach.
import { isIP, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { ExtraNames } from '../certificate.js';

export interface ListenAddress {
  readonly address: string;
  readonly port?: number;
  /** The host for the kubeconfig, as a URL spells it. */
  readonly host: string;
  readonly isWildcard: boolean;
  readonly names: ExtraNames;
}

// How Docker and Podman name the host inside a container.
const HOST_NAMES = ['host.docker.internal', 'host.containers.internal'];

/** Takes IP, IP:PORT or [IPv6]:PORT. */
export function resolveListenAddress(text: string): ListenAddress {
  const [, bracketed, plain, digits] = /^(?:\[(.*)\]|([^:]*))(?::(\d{1,5}))?$/.exec(text) ?? [];
  const written = bracketed ?? plain ?? text;
  const address = written === 'localhost' ? '127.0.0.1' : written;
  const url = isIP(address) ? URL.parse(`https://${isIPv6(address) ? `[${address}]` : address}`) : null;
  const port = Number(digits ?? 0);
  if (!url || port > 65_535) {
    throw usageError(
      `--listen ${quote(text)} is not an IP address with an optional port`,
      "Name an address of this machine that the container can reach, such as Docker's bridge:\n  --listen 172.17.0.1",
    );
  }
  const isWildcard = url.hostname === '0.0.0.0' || url.hostname === '[::]';
  const own = Object.values(isWildcard ? networkInterfaces() : {})
    .flatMap((entries) => entries ?? [])
    .filter(({ family, internal }) => family === 'IPv4' && !internal)
    .map((entry) => entry.address);
  return {
    address,
    port: port || undefined,
    host: isWildcard ? (own[0] ?? '127.0.0.1') : url.hostname,
    isWildcard,
    names: { dnsNames: HOST_NAMES, ipAddresses: isWildcard ? own : [address] },
  };
}
