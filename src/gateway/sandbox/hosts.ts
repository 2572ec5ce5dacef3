// `--allow-host`: which hosts an isolated command may reach, and at which of their addresses.
import { BlockList, isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { type Address, addressOf } from '../../transport/address.js';

export interface HostRule {
  /** `name`: that host. `domain`: any name below it. `public`: any host, with an empty `hostname`. */
  readonly kind: 'name' | 'domain' | 'public';
  readonly hostname: string;
  /** Absent for any port. */
  readonly port?: number;
}

// Ranges are from IANA's registries of special-purpose addresses. An IPv4 range also covers its ::ffff: form.
const THIS_MACHINE = ['0.0.0.0/8', '127.0.0.0/8', '::/96'];
/** Link-local, and the addresses outside it at which Alibaba, Azure, Oracle, AWS and Google serve metadata. */
const METADATA = [
  '169.254.0.0/16',
  'fe80::/10',
  '100.100.100.200/32',
  '168.63.129.16/32',
  '192.0.0.0/24',
  'fd00:ec2::/32',
  'fd20:ce::254/128',
];
const PRIVATE = [
  '10.0.0.0/8',
  '100.64.0.0/10',
  '172.16.0.0/12',
  '192.168.0.0/16',
  '198.18.0.0/15',
  '224.0.0.0/3',
  'fc00::/7',
  'fec0::/10',
  'ff00::/8',
  '64:ff9b:1::/48',
];

function isInRanges(address: string, ranges: readonly string[]): boolean {
  const family = (ip: string): 'ipv4' | 'ipv6' => (isIP(ip) === 4 ? 'ipv4' : 'ipv6');
  const list = new BlockList();
  for (const [network = '', bits] of ranges.map((range) => range.split('/'))) {
    if (bits) list.addSubnet(network, Number(bits), family(network));
    else list.addAddress(network, family(network));
    // NAT64 leads to the IPv4 address at the end.
    if (isIP(network) === 4) list.addSubnet(`64:ff9b::${network}`, 96 + Number(bits ?? 32), 'ipv6');
  }
  return list.check(address, family(address));
}

/** As a URL spells it: in lower case, an IP address in one form, and an international name in ASCII. */
export function parseAddress(authority: string, scheme = 'https:'): Address | undefined {
  const url = /^[^\s/\\?#@]+$/.test(authority) ? URL.parse(`${scheme}//${authority}`) : null;
  const address = url && addressOf(url);
  if (!address || !(isIP(address.hostname) || /^[\w-]+(?:\.[\w-]+)*\.?$/.test(address.hostname))) return undefined;
  return address.port ? { ...address, hostname: address.hostname.replace(/\.$/, '') } : undefined;
}

export function parseHostRule(text: string): HostRule {
  const [, star, rest = ''] = /^(\*\.|\*(?=:|$))?(.*)$/s.exec(isIP(text) === 6 ? `[${text}]` : text) ?? [];
  const address = parseAddress(star === '*' ? `any${rest}` : rest);
  if (!address || (star && isIP(address.hostname))) {
    throw usageError(
      `--allow-host ${quote(text.replace(/[^/]*@/, ''))} is not a host`,
      "Give a name or an address with an optional port, and no scheme or path, or a pattern:\n  --allow-host api.example.com:443 --allow-host '*.example.org'",
    );
  }
  const port = /:\d+$/.test(rest) ? address.port : undefined;
  if (star === '*') return { kind: 'public', hostname: '', port };
  return { kind: star ? 'domain' : 'name', hostname: address.hostname, port };
}

export function findRules({ hostname, port }: Address, rules: readonly HostRule[]): HostRule[] {
  return rules.filter((rule) => {
    if (rule.port !== undefined && rule.port !== port) return false;
    return rule.kind === 'name'
      ? rule.hostname === hostname
      : rule.kind === 'public' || hostname.endsWith(`.${rule.hostname}`);
  });
}

/** Whoever controls a name chooses its addresses, so the wider a rule is, the fewer of them it allows. */
export function allowsAddress({ kind, hostname }: HostRule, address: string): boolean {
  if (kind === 'name') return isIP(hostname) !== 0 || !isInRanges(address, METADATA);
  const own = Object.values(networkInterfaces()).flatMap((entries = []) =>
    entries.filter(({ internal }) => !internal).map((entry) => entry.address),
  );
  return !isInRanges(address, [...THIS_MACHINE, ...own, ...METADATA, ...(kind === 'public' ? PRIVATE : [])]);
}
