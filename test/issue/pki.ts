import { KeyObject } from 'node:crypto';
import { Secret } from '../../src/core/secret.js';
import type { KeyPair } from '../../src/pki/create.js';

const DAY = 86_400_000;

const loadX509 = () => import('reflect-metadata').then(() => import('@peculiar/x509'));

/** A CA with a kind of key that kubecred never makes. kubeadm's is RSA, saved as PKCS #1. */
export async function createCaWith(algorithm, type: 'pkcs1' | 'pkcs8'): Promise<KeyPair> {
  const x509 = await loadX509();
  const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=${algorithm.name}`,
    notBefore: new Date(Date.now() - DAY),
    keys,
    signingAlgorithm: algorithm,
    extensions: [new x509.BasicConstraintsExtension(true, undefined, true)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type, format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key: new Secret(key) };
}

/** Plays a signer outside the controller manager. */
export async function signRequest(ca: KeyPair, pem: string) {
  const x509 = await loadX509();
  const { subjectName, publicKey } = new x509.Pkcs10CertificateRequest(pem);
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const pkcs8 = x509.PemConverter.decodeFirst(ca.key.reveal());
  const certificate = await x509.X509CertificateGenerator.create({
    subject: subjectName,
    issuer: new x509.X509Certificate(ca.cert).subjectName,
    notBefore: new Date(Date.now() - DAY),
    notAfter: new Date(Date.now() + DAY),
    publicKey,
    signingKey: await crypto.subtle.importKey('pkcs8', pkcs8, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
  });
  return certificate.toString('pem');
}
