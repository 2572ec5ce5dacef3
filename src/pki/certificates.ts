import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { KubecredError, type Origin } from '../core/error.js';
import { Secret } from '../core/secret.js';

/** A client certificate, with any intermediates after it, and its key. Both are PEM. */
export interface ClientCertificate {
  readonly cert: string;
  readonly key: Secret;
}

/** The PEM blocks whose label matches, without the text around them. */
export function pemBlocks(pem: string, label: RegExp): string[] {
  return pem.split(/(?=-----BEGIN )/).flatMap((part) => {
    const name = /^-----BEGIN ([A-Z\d ]+)-----/.exec(part)?.[1];
    const footer = `-----END ${name}-----`;
    const end = name && label.test(name) ? part.indexOf(footer) : -1;
    return end < 0 ? [] : [`${part.slice(0, end)}${footer}\n`];
  });
}

/** Every certificate that parses. Comments and damaged blocks are skipped, as in Go. */
export function parseCertificates(pem: string): X509Certificate[] {
  return pemBlocks(pem, /^CERTIFICATE$/).flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

export function notAfter(certificate: X509Certificate): Date {
  return new Date(certificate.validTo);
}

/** Node calls the extended key usages `keyUsage`. A certificate without any is good for all. */
export function isForClients({ keyUsage }: X509Certificate): boolean {
  const [clientAuth, anyUsage] = ['1.3.6.1.5.5.7.3.2', '2.5.29.37.0'];
  return !keyUsage || keyUsage.includes(clientAuth) || keyUsage.includes(anyUsage);
}

export function notBefore(certificate: X509Certificate): Date {
  return new Date(certificate.validFrom);
}

/** The user and the groups that Kubernetes reads from a client certificate. */
export function holderOf(certificate: X509Certificate): { user?: string; groups: string[] } {
  const { CN = [], O = [] } = certificate.toLegacyObject().subject ?? {};
  return { user: [CN].flat().at(-1), groups: [O].flat() };
}

/** A subject or issuer on one line. */
export function formatName(name: string | undefined): string {
  return name?.replaceAll('\n', ', ') || '(no name)';
}

/** Follows "It is". */
export function describeCertificate({ subject, issuer }: X509Certificate): string {
  return `for ${formatName(subject)}, and was signed by ${formatName(issuer)}`;
}

/** The host names and addresses that a certificate is valid for. */
export function subjectAltNames(certificate: X509Certificate): string[] {
  const names = (certificate.subjectAltName ?? '').split(', ');
  return names.flatMap((name) => /^(?:DNS|IP Address):(.*)/.exec(name)?.[1] ?? []);
}

export function parsePrivateKey(pem: string, origin?: Origin): KeyObject {
  const [block = ''] = pemBlocks(pem, /PRIVATE KEY$/);
  if (/ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED/.test(block)) {
    throw new KubecredError('client-key-encrypted', 'the key is protected by a passphrase', {
      origin,
      fix: 'Kubernetes clients cannot ask for one. Make a plain copy that only you can read:\n  (umask 077; openssl pkey -in KEY -out PLAIN_KEY)',
    });
  }
  try {
    return createPrivateKey(block);
  } catch {
    throw new KubecredError('client-key-invalid', 'the key is not a PEM private key', {
      origin,
      evidence: pem.includes('BEGIN CERTIFICATE') ? ['It holds a certificate: the two may be swapped'] : [],
      fix: 'Use the key whose PEM starts with a BEGIN line for a PRIVATE KEY. A -data field takes that PEM in base64, once.',
    });
  }
}

export function formatPrivateKey(key: KeyObject): Secret {
  return new Secret(key.export({ type: 'pkcs8', format: 'pem' }).toString());
}

export function invalidCertificateError(pem: string, origin: Origin | undefined): KubecredError {
  return new KubecredError('client-certificate-invalid', 'the client certificate is not a PEM certificate', {
    origin,
    evidence: pem.includes('PRIVATE KEY') ? ['It holds a key: the two may be swapped'] : [],
    fix: 'Use the file whose PEM starts with BEGIN CERTIFICATE. A -data field takes that PEM in base64, once.',
  });
}

/** Checks that the key is the first certificate's, and keeps only the blocks that TLS needs. */
export function parseClientCertificate(
  certPem: string,
  keyPem: string,
  origins: { readonly cert?: Origin; readonly key?: Origin },
): { certificate: ClientCertificate; expiresAt: Date } {
  const chain = parseCertificates(certPem);
  const [leaf] = chain;
  if (!leaf) throw invalidCertificateError(certPem, origins.cert);
  const key = parsePrivateKey(keyPem, origins.key);
  if (!leaf.checkPrivateKey(key)) {
    throw new KubecredError('client-key-mismatch', 'the key does not belong to the client certificate', {
      origin: origins.key,
      evidence: [`The certificate is for ${formatName(leaf.subject)}, valid from ${notBefore(leaf).toISOString()}`],
      fix: 'Use the key that was made with this certificate. If only one of the two was renewed, copy both again.',
    });
  }
  return {
    certificate: { cert: chain.join(''), key: formatPrivateKey(key) },
    expiresAt: notAfter(leaf),
  };
}
