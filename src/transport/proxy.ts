import { BlockList, isIP } from 'node:net';
import { KubecredError } from '../core/error.js';
import { envOf, type Host } from '../core/host.js';
import { loginOf } from '../kubeconfig/resolve-endpoint.js';
import type { AuthSpec, Endpoint } from '../kubeconfig/target.js';
import { type Address, addressOf, isLoopback } from './address.js';

export interface Proxy extends Address {
  readonly scheme: 'http' | 'https' | 'socks5';
  readonly login: AuthSpec['basic'];
  /** `proxy-url`, or the variable that named it. */
  readonly source: string;
}

type EnvHost = Pick<Host, 'env' | 'platform'>;

function firstVariable(host: EnvHost, name: string): { name: string; value: string } | undefined {
  const set = [name, name.toLowerCase()].find((spelling) => envOf(host, spelling));
  return set ? { name: set, value: envOf(host, set) ?? '' } : undefined;
}

function inRange(address: string, range: string): boolean {
  const [network = '', bits] = range.split('/');
  const version = isIP(network);
  const width = version === 4 ? 32 : 128;
  if (!version || isIP(address) !== version || !/^\d+$/.test(bits ?? '0') || Number(bits ?? 0) > width) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const list = new BlockList();
  list.addSubnet(network, Number(bits ?? width), family);
  return list.check(address, family);
}

/** Whether one entry of a list such as NO_PROXY covers the address. */
export function matchesEntry({ hostname, port }: Address, entry: string): boolean {
  if (entry === '*') return true;
  if (entry.includes('/') || isIP(entry)) return inRange(hostname, entry);
  const [, bracketed, plain, entryPort] = /^(?:\[(.*)\]|([^:]*))(?::(\d+))?$/.exec(entry) ?? [];
  const name = (bracketed ?? plain ?? '').replace(/^\*\./, '.');
  if (!name || (entryPort && Number(entryPort) !== port)) return false;
  if (isIP(name) || isIP(hostname)) return inRange(hostname, name);
  return name.startsWith('.') ? hostname.endsWith(name) : hostname === name || hostname.endsWith(`.${name}`);
}

/** Go's rules: loopback is never proxied, and NO_PROXY lists names, suffixes, addresses and ranges. */
function isExempt(address: Address, host: EnvHost): boolean {
  const entries = (firstVariable(host, 'NO_PROXY')?.value ?? '').toLowerCase().split(',');
  return isLoopback(address.hostname) || entries.some((entry) => matchesEntry(address, entry.trim()));
}

function parseProxy(written: string, source: string): Proxy {
  const full = written.includes('://') ? written : `http://${written}`;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  const scheme = (['http', 'https', 'socks5'] as const).find((name) => `${name}:` === url?.protocol.replace('5h', '5'));
  if (url?.hostname && scheme) return { ...addressOf(url), scheme, login: loginOf(url), source };
  throw new KubecredError('proxy-invalid', `${source} must be an http, https or socks5 URL`, {
    fix: 'Write it as http://HOST:PORT, with any special character of a password percent-encoded.',
  });
}

/** The proxy that kubectl would use for this server, if any. */
export function chooseProxy(endpoint: Pick<Endpoint, 'server' | 'proxyUrl'>, host: EnvHost): Proxy | undefined {
  if (endpoint.proxyUrl) return parseProxy(endpoint.proxyUrl.reveal(), 'proxy-url');
  const url = new URL(endpoint.server);
  const variable = firstVariable(host, url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  return variable && !isExempt(addressOf(url), host) ? parseProxy(variable.value, variable.name) : undefined;
}

/** The value of an Authorization or Proxy-Authorization header. */
export function basicAuthorization({ username, password }: NonNullable<AuthSpec['basic']>): string {
  return `Basic ${Buffer.from(`${username}:${password.reveal()}`).toString('base64')}`;
}
