// The guard is judged as a function. Nothing here opens a socket or asks a resolver.
import { describe, expect, it } from 'vitest';
import { checkAllowedHost, checkServer, guardLookup, isRefusedAddress } from '../../src/link/guard.js';
import { fc } from '../support/property.js';

const refused = expect.objectContaining({ code: 'link-address-refused' });

describe('the address guard', () => {
  it.each([
    '169.254.169.254',
    '169.254.0.1:6443/prefix',
    '169.254.169.254.',
    '2852039166',
    '0xa9fea9fe',
    '0251.0376.0251.0376',
    '169.254.43518',
    '[::ffff:169.254.169.254]',
    '[::169.254.169.254]',
    '[64:ff9b::169.254.169.254]',
    '[FE80::1]',
    '[febf::1]',
    '[fd00:ec2:0::254]',
    '100.100.100.200',
  ])('refuses https://%s, even if it is an allowed host', (host) => {
    expect(() => checkServer(`https://${host}`)).toThrow(refused);
    expect(() => checkServer(`https://${host}`, ['0.0.0.0/0', '::/0'])).toThrow(refused);
  });

  it.each([
    '127.0.0.1:6443',
    'localhost',
    '0.0.0.0:6443',
    '[::1]',
    '10.0.0.1',
    '192.168.1.1',
    '[fd00::1]',
    'east.example.com',
  ])('allows https://%s', (host) => expect(() => checkServer(`https://${host}`)).not.toThrow());

  it('judges an IPv4 address and its mapped form alike, by the range alone', () => {
    const octet = fc.integer({ min: 0, max: 255 });
    fc.assert(
      fc.property(fc.integer({ min: 168, max: 170 }), fc.integer({ min: 253, max: 255 }), octet, octet, (...parts) => {
        const expected = parts[0] === 169 && parts[1] === 254;
        expect([parts.join('.'), `::ffff:${parts.join('.')}`].map(isRefusedAddress)).toEqual([expected, expected]);
      }),
    );
  });

  it.each([
    ['https://a.example.com:6443', '*.example.com', true],
    ['https://A.Example.com', 'a.EXAMPLE.com', true],
    ['https://10.1.2.3', '10.0.0.0/8', true],
    ['https://notexample.com', '*.example.com', false],
    ['https://example.com.other.test', 'example.com', false],
    ['https://example.com:6444', 'example.com:6443', false],
    ['https://127.0.0.1', '10.0.0.0/8', false],
  ])('judges %s against --allow-host %s: %s', (server, entry, allowed) => {
    checkAllowedHost(entry);
    const check = () => checkServer(server, [entry]);
    if (allowed) expect(check).not.toThrow();
    else expect(check).toThrow(refused);
  });

  it.each(['', 'https://example.com', 'a,b', '10.0.0.0/33', 'example.com/8'])(
    'calls --allow-host "%s" bad usage',
    (entry) => {
      expect(() => checkAllowedHost(entry)).toThrow(expect.objectContaining({ code: 'usage' }));
    },
  );
});

describe('after a name is resolved', () => {
  const resolve = (...answer: unknown[]) =>
    new Promise((done) =>
      guardLookup((_name, _options, callback) => callback(...answer))('east.test', {}, (...given) => done(given)),
    );
  const records = (...addresses: string[]) =>
    addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 }));

  it('refuses an answer with any link-local address in it, and passes none of it on', async () => {
    expect(await resolve(null, '169.254.169.254', 4)).toEqual([refused, []]);
    expect(await resolve(null, records('10.0.0.1', 'fe80::1%eth0'))).toEqual([refused, []]);
  });

  it('passes on any other answer, and a failure, as they are', async () => {
    const failure = new Error('ENOTFOUND');
    expect(await resolve(null, '10.0.0.1', 4)).toEqual([null, '10.0.0.1', 4]);
    expect(await resolve(null, records('10.0.0.1', '::1'))).toEqual([null, records('10.0.0.1', '::1'), undefined]);
    expect((await resolve(failure))[0]).toBe(failure);
  });
});
