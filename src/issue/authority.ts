import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../core/duration.js';
import { decodeText } from '../core/encoding.js';
import { hasCode, KubecredError, usageError } from '../core/error.js';
import { fileProblem, MIB, readLimited } from '../core/files.js';
import { type Host, resolveFromCwd } from '../core/host.js';
import type { Secret } from '../core/secret.js';
import { formatName, formatPrivateKey, notAfter, parseCertificates, parsePrivateKey } from '../pki/certificates.js';
import { signingAlgorithmOf } from '../pki/create.js';
import { tidyPem } from './material.js';
import type { SigningOptions } from './options.js';

/** A CA whose key is available. */
export interface Authority {
  readonly certificate: X509Certificate;
  readonly key: Secret;
}

const FIX =
  "Name the CA in the API server's --client-ca-file, and its key. With kubeadm:\n  --ca-cert /etc/kubernetes/pki/ca.crt --ca-key /etc/kubernetes/pki/ca.key";

function invalid(summary: string, file: string | undefined, fix = FIX): KubecredError {
  return new KubecredError('signing-ca-invalid', summary, { origin: file ? { file } : undefined, fix });
}

async function read(file: string, flag: string): Promise<string> {
  try {
    return tidyPem(decodeText(await readLimited(file, MIB)));
  } catch (error) {
    // People paste the key itself where its path belongs.
    const isContent = /-----BEGIN|LS0tLS1CRUdJTi/.test(file);
    const problem = isContent ? 'it takes a path, and not the content' : fileProblem(error);
    throw invalid(`cannot read ${flag}: ${problem}`, isContent ? undefined : file);
  }
}

function parseKey(pem: string, file: string): ReturnType<typeof parsePrivateKey> {
  try {
    return parsePrivateKey(pem);
  } catch (error) {
    if (!hasCode(error, 'client-key-encrypted')) throw invalid('--ca-key is not a PEM private key', file);
    const fix = 'Decrypt it on the way:\n  --ca-key <(openssl pkey -in KEY)';
    throw invalid('--ca-key is protected by a passphrase', file, fix);
  }
}

/** Returns nothing when the cluster is to sign. */
export async function loadAuthority({ caCert, caKey }: SigningOptions, host: Host): Promise<Authority | undefined> {
  if (!caCert && !caKey) return undefined;
  if (!caCert || !caKey)
    throw usageError('--ca-cert and --ca-key go together', 'Pass both, or neither to have the cluster sign.');
  const [certFile, keyFile] = [resolveFromCwd(host, caCert), resolveFromCwd(host, caKey)];
  const bundle = parseCertificates(await read(certFile, '--ca-cert'));
  if (bundle.length === 0) throw invalid('--ca-cert holds no PEM certificate', certFile);
  const key = parseKey(await read(keyFile, '--ca-key'), keyFile);
  // A CA that was renewed with its old key may be in a bundle twice.
  const [certificate] = bundle
    .filter((candidate) => candidate.checkPrivateKey(key))
    .sort((a, b) => notAfter(b).getTime() - notAfter(a).getTime());
  if (!certificate) throw invalid('--ca-key does not belong to --ca-cert', keyFile);
  const name = formatName(certificate.subject);
  if (!certificate.ca && !certificate.verify(certificate.publicKey)) {
    throw invalid(`the certificate of ${name} is not that of a CA`, certFile);
  }
  const now = host.clock.now();
  if (notAfter(certificate).getTime() <= now) {
    throw invalid(`the CA ${name} expired ${formatMoment(notAfter(certificate), now)}`, certFile);
  }
  if (!signingAlgorithmOf(key)) {
    throw invalid('--ca-key is not RSA, Ed25519 or ECDSA on P-256, P-384 or P-521', keyFile);
  }
  return { certificate, key: formatPrivateKey(key) };
}
