import dns from 'node:dns';
import { BlockList, isIP, type LookupFunction } from 'node:net';
import { KubecredError, usageError } from '../core/error.js';
import { quote } from '../core/text.js';
import { addressOf, formatAddress } from '../transport/address.js';
import { matchesEntry } from '../transport/proxy.js';

// Loopback and private addresses are allowed: they are where clusters are.
const REFUSED = new BlockList();
// This also covers the range's IPv4-mapped form.
REFUSED.addSubnet('169.254.0.0', 16, 'ipv4');
REFUSED.addSubnet('fe80::', 10, 'ipv6');
// The same IPv4 range through NAT64, and in the old compatible form.
REFUSED.addSubnet('64:ff9b::a9fe:0', 112, 'ipv6');
REFUSED.addSubnet('::a9fe:0', 112, 'ipv6');
// Metadata services outside those ranges: AWS's over IPv6, and Alibaba Cloud's.
REFUSED.addAddress('fd00:ec2::254', 'ipv6');
REFUSED.addAddress('100.100.100.200', 'ipv4');

export function isRefusedAddress(written: string): boolean {
  const address = written.replace(/%.*/s, '');
  const version = isIP(address);
  return version !== 0 && REFUSED.check(address, version === 4 ? 'ipv4' : 'ipv6');
}

function linkLocalError(subject: string): KubecredError {
  return new KubecredError('link-address-refused', `${subject} a link-local or metadata address`, {
    fix: "Use the API server's routable address. No credential is sent where a cloud's metadata service may listen.",
  });
}

/** Judges the server as written. The URL parser has by then turned any spelling of an address into the usual one. */
export function checkServer(server: string, allowedHosts?: readonly string[]): void {
  const address = addressOf(new URL(server));
  if (isRefusedAddress(address.hostname)) throw linkLocalError(`${address.hostname} is`);
  if (!allowedHosts || allowedHosts.some((entry) => matchesEntry(address, entry.toLowerCase()))) return;
  throw new KubecredError('link-address-refused', `${formatAddress(address)} is not among the allowed hosts`, {
    fix: 'If the link should lead there, give the controller a further --allow-host.',
  });
}

/** An entry that could never match would refuse links with no sign of why. */
export function checkAllowedHost(entry: string): void {
  const [, network = '', bits] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(entry) ?? [];
  const isRange = isIP(network) !== 0 && Number(bits ?? 0) <= (isIP(network) === 4 ? 32 : 128);
  if (isRange || /^(?:(?:\*?\.)?[\w-]+(?:\.[\w-]+)*|\[[\da-f:]+\])(?::\d{1,5})?$/i.test(entry)) return;
  const fix = 'Write it like api.example.com, *.example.com, api.example.com:6443 or 10.0.0.0/8.';
  throw usageError(`--allow-host ${quote(entry)} is not a host, a domain or an address range`, fix);
}

/** Judges the very answer that will be dialled, so a name cannot resolve one way for the check and another after it. */
export function guardLookup(lookup: LookupFunction = dns.lookup): LookupFunction {
  return (hostname, options, callback) =>
    lookup(hostname, options, (error, found, family) => {
      const addresses = error ? [] : typeof found === 'string' ? [found] : found.map(({ address }) => address);
      const refused = addresses.find(isRefusedAddress);
      if (refused) callback(linkLocalError(`${hostname} resolves to ${refused},`), []);
      else callback(error, found, family);
    });
}
