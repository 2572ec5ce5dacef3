import 'reflect-metadata';
import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';
import { X509Certificate, X509CertificateGenerator } from '@peculiar/x509';
import { Secret } from '../../src/core/secret.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';

const RSA = {
  name: 'RSASSA-PKCS1-v1_5',
  hash: 'SHA-256',
  modulusLength: 2048,
  publicExponent: new Uint8Array([1, 0, 1]),
};
const P256 = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** What `openssl ecparam` puts before a P-256 key. */
const EC_PARAMETERS = '-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n';

/** The product makes only P-256 keys, and clients also meet others. */
async function signOtherKey(authority, commonName, algorithm) {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const der = createPrivateKey(authority.key.reveal()).export({ type: 'pkcs8', format: 'der' });
  const certificate = await X509CertificateGenerator.create({
    subject: `CN=${commonName}`,
    issuer: new X509Certificate(authority.cert).subjectName,
    notBefore: new Date(Date.now() - 60_000),
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, P256, false, ['sign']),
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: `${certificate.toString('pem')}\n`, key: new Secret(key) };
}

/** Every certificate that the cases name: `pairs` for servers, `certs` and `keys` as PEM for placeholders. */
export async function createPki() {
  const ca = await createAuthority({ commonName: 'ca' });
  const otherCa = await createAuthority({ commonName: 'other-ca' });
  const intermediate = await signCertificate(ca, { commonName: 'intermediate', isAuthority: true });
  const server = (issuer, commonName, names) => signCertificate(issuer, { commonName, usage: 'server', ...names });
  const client = (issuer, commonName) => signCertificate(issuer, { commonName, usage: 'client' });
  const loopback = { dnsNames: ['localhost'], ipAddresses: ['127.0.0.1', '::1', '0.0.0.0'] };
  const pairs = {
    ca,
    'other-ca': otherCa,
    intermediate,
    server: await server(ca, 'server', loopback),
    chained: await server(intermediate, 'chained', loopback),
    named: await server(ca, 'named', { dnsNames: ['api.cluster.test'], ipAddresses: ['192.0.2.1'] }),
    'cn-only': await server(ca, 'localhost', {}),
    alice: await signOtherKey(ca, 'alice', RSA),
    bob: await client(ca, 'bob'),
    carol: await client(intermediate, 'carol'),
    edna: await signOtherKey(ca, 'edna', { name: 'Ed25519' }),
    stranger: await client(otherCa, 'stranger'),
  };
  const table = (pick) => Object.fromEntries(Object.entries(pairs).map(([name, pair]) => [name, pick(pair)]));
  const saved = (name, options) => createPrivateKey(pairs[name].key.reveal()).export({ format: 'pem', ...options });
  const keys = {
    ...table((pair) => pair.key.reveal()),
    'alice-pkcs1': saved('alice', { type: 'pkcs1' }),
    'alice-encrypted': saved('alice', { type: 'pkcs8', cipher: 'aes-128-cbc', passphrase: 'test' }),
    'bob-sec1': saved('bob', { type: 'sec1' }),
    'ec-parameters': EC_PARAMETERS,
  };
  return { pairs, certs: table((pair) => pair.cert), keys };
}
