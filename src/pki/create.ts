import { createPrivateKey, KeyObject, webcrypto, type X509Certificate } from 'node:crypto';
import type * as X509 from '@peculiar/x509';
import type { Secret } from '../core/secret.js';
import { formatPrivateKey, parseCertificates } from './certificates.js';

/** A certificate and its private key, both PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: Secret;
}

/** Kubernetes reads the common name as the user and the organizations as its groups. */
export interface Subject {
  readonly commonName: string;
  readonly organizations?: readonly string[];
}

export interface Validity {
  /** Five minutes ago by default, so that a peer with a slow clock accepts the certificate at once. */
  readonly notBefore?: Date;
  /** A year from now by default. */
  readonly notAfter?: Date;
}

export interface CertificateOptions extends Subject, Validity {
  readonly dnsNames?: readonly string[];
  readonly ipAddresses?: readonly string[];
  /** Without one, the certificate is not limited to either side of a connection. */
  readonly usage?: 'server' | 'client' | 'both';
  readonly isAuthority?: boolean;
}

/** As much as a cluster's own signer allows for a peer whose clock is slow. */
export const BACKDATE_MS = 5 * 60_000;
const YEAR_MS = 365 * 24 * 3_600_000;
const P256 = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const CURVES: Readonly<Record<string, typeof P256>> = {
  prime256v1: P256,
  secp384r1: { name: 'ECDSA', namedCurve: 'P-384', hash: 'SHA-384' },
  secp521r1: { name: 'ECDSA', namedCurve: 'P-521', hash: 'SHA-512' },
};

/** A self-signed certificate authority with a fresh P-256 key. */
export async function createAuthority(options: Subject & Validity): Promise<KeyPair> {
  const x509 = await loadX509();
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validityOf(options),
    name: nameOf(x509, options),
    keys,
    signingAlgorithm: P256,
    extensions: await extensionsOf(x509, { ...options, isAuthority: true }, keys.publicKey),
  });
  return { cert: `${certificate.toString('pem')}\n`, key: exportKey(keys.privateKey) };
}

/**
 * Signs a certificate for a fresh P-256 key. The authority's key may be RSA, ECDSA or Ed25519, in any unencrypted PEM
 * form. Its certificate may be a bundle: the one that belongs to the key is the issuer.
 */
export async function signCertificate(authority: KeyPair, options: CertificateOptions): Promise<KeyPair> {
  const x509 = await loadX509();
  const authorityKey = createPrivateKey(authority.key.reveal());
  const issuer = new x509.X509Certificate(findIssuer(authority.cert, authorityKey));
  const signingAlgorithm = signingAlgorithmOf(authorityKey);
  if (!signingAlgorithm) throw new Error("The authority's key is not RSA, Ed25519 or ECDSA on P-256, P-384 or P-521");
  const pkcs8 = authorityKey.export({ type: 'pkcs8', format: 'der' });
  const keys = await generateKeys();
  const extensions = await extensionsOf(x509, options, keys.publicKey);
  // Tools derive key identifiers in different ways, so the issuer's is copied and never recomputed.
  const issuerKeyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  if (issuerKeyId) extensions.push(new x509.AuthorityKeyIdentifierExtension(issuerKeyId));
  const certificate = await x509.X509CertificateGenerator.create({
    ...validityOf(options),
    subject: nameOf(x509, options),
    // Go finds an issuer by the bytes of its name, which a trip through text would change.
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', pkcs8, signingAlgorithm, false, ['sign']),
    signingAlgorithm,
    extensions,
  });
  return { cert: `${certificate.toString('pem')}\n`, key: exportKey(keys.privateKey) };
}

/** A PEM certificate signing request for a fresh P-256 key. Given a certificate, it has that one's whole subject. */
export async function createSigningRequest(subject: Subject | X509Certificate): Promise<{ csr: string; key: Secret }> {
  const x509 = await loadX509();
  const keys = await generateKeys();
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: 'raw' in subject ? new x509.X509Certificate(subject.toString()).subjectName : nameOf(x509, subject),
    keys,
    signingAlgorithm: P256,
  });
  return { csr: `${request.toString('pem')}\n`, key: exportKey(keys.privateKey) };
}

async function loadX509(): Promise<typeof X509> {
  // The library needs this polyfill in place before it loads.
  await import('reflect-metadata');
  return import('@peculiar/x509');
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(P256, true, ['sign', 'verify']);
}

function exportKey(key: webcrypto.CryptoKey): Secret {
  return formatPrivateKey(KeyObject.from(key));
}

function findIssuer(bundle: string, key: KeyObject): string {
  const issuer = parseCertificates(bundle).find((candidate) => candidate.checkPrivateKey(key));
  if (!issuer) throw new Error("The authority's key does not belong to its certificate");
  return issuer.toString();
}

/** Nothing for a kind of key that cannot sign here. */
export function signingAlgorithmOf(key: KeyObject): { name: string; hash?: string; namedCurve?: string } | undefined {
  if (key.asymmetricKeyType === 'rsa') return { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  if (key.asymmetricKeyType === 'ed25519') return { name: 'Ed25519' };
  return CURVES[key.asymmetricKeyDetails?.namedCurve ?? ''];
}

function validityOf({ notBefore, notAfter }: Validity): Required<Validity> {
  const now = Date.now();
  return { notBefore: notBefore ?? new Date(now - BACKDATE_MS), notAfter: notAfter ?? new Date(now + YEAR_MS) };
}

function nameOf(x509: typeof X509, { commonName, organizations = [] }: Subject): X509.Name {
  // Given a plain string, the library would interpret quotes, backslashes and a leading '#'.
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}

async function extensionsOf(
  x509: typeof X509,
  { dnsNames = [], ipAddresses = [], usage, isAuthority = false }: CertificateOptions,
  publicKey: webcrypto.CryptoKey,
): Promise<X509.Extension[]> {
  const { digitalSignature, keyCertSign } = x509.KeyUsageFlags;
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const purposes = { server: [serverAuth], client: [clientAuth], both: [serverAuth, clientAuth] };
  const names = [
    ...dnsNames.map((value) => ({ type: 'dns' as const, value })),
    ...ipAddresses.map((value) => ({ type: 'ip' as const, value })),
  ];
  return [
    new x509.BasicConstraintsExtension(isAuthority, undefined, true),
    new x509.KeyUsagesExtension(isAuthority ? digitalSignature | keyCertSign : digitalSignature, true),
    await x509.SubjectKeyIdentifierExtension.create(publicKey),
    ...(usage ? [new x509.ExtendedKeyUsageExtension(purposes[usage])] : []),
    ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
  ];
}
