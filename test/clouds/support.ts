import { generateKeyPairSync } from 'node:crypto';
import forge from 'node-forge';
import { startFakeClouds } from '../../lab/clouds.js';
import { startFakeServer } from '../../lab/index.js';
import { connectTo, echoLogin, hostOf } from '../support/client.js';
import { readerScratch } from '../support/examples.js';
import { owned } from '../support/fixtures.js';

export const SERVER_ID = '6dae42f8-4368-4678-94ff-3960e28e3630';
export const KEY = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({
  type: 'pkcs8',
  format: 'pem',
});
export const SIGNAL = { signal: new AbortController().signal };

/** A user whose stanza is this command line. */
export function stanza(line: string, env = {}) {
  const [command, ...args] = line.split(' ');
  const variables = Object.entries(env).map(([name, value]) => ({ name, value }));
  return { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command, args, env: variables } };
}

export function serviceAccount(name: string, token_uri?: string) {
  const client_email = `${name}@shop.iam.gserviceaccount.com`;
  return { type: 'service_account', client_email, private_key_id: `key-of-${name}`, private_key: KEY, token_uri };
}

/** A service principal's certificate in both forms. Go reads PFX only with 3DES. */
export async function writeAzureCertificates(scratch) {
  const key = forge.pki.privateKeyFromPem(KEY);
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.setRsaPublicKey(key.n, key.e);
  certificate.setSubject([{ name: 'commonName', value: 'deployer' }]);
  certificate.setIssuer(certificate.subject.attributes);
  certificate.sign(key, forge.md.sha256.create());
  const pfx = async (algorithm) => {
    const der = forge.asn1.toDer(forge.pkcs12.toPkcs12Asn1(key, certificate, 'pfx-password', { algorithm }));
    return scratch.write(`${algorithm}.pfx`, Buffer.from(der.getBytes(), 'binary'));
  };
  const pem = await scratch.write('client.pem', KEY + forge.pki.certificateToPem(certificate));
  return { pem, pfx: await pfx('3des'), aesPfx: await pfx('aes256') };
}

/** A machine with no cloud's CLI, the stand-in, and a server that answers with the token that it got. */
export async function setUp() {
  const [scratch, clouds, server] = [
    await readerScratch(),
    await owned(startFakeClouds(KEY)),
    await owned(startFakeServer(echoLogin)),
  ];
  const trust = {
    SSL_CERT_FILE: await scratch.write('clouds-ca.crt', clouds.authority),
    SSL_CERT_DIR: scratch.path('none'),
  };
  const host = (env = {}, more = {}) => hostOf(scratch, { env: { ...trust, ...env }, ...more });
  const sent = async (user, env = {}, more = {}) => {
    const kube = await connectTo(scratch, { cluster: server.cluster, user }, { host: host(env, more) });
    return (await (await kube.fetch('/')).json()).replace('Bearer ', '');
  };
  const json = (name, value) => scratch.write(name, JSON.stringify(value, null, 2));
  return { scratch, clouds, server, trust, host, sent, json };
}
