import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { decodeText } from '../../core/encoding.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { parseCertificates, pemBlocks } from '../../pki/certificates.js';
import { invalidError, readCredentialBytes } from '../cloud/context.js';
import { expandPath } from '../plugin-flags.js';

const FIX =
  'Use one PEM or PFX file with the certificate and its RSA key. Its password goes in AZURE_CLIENT_CERTIFICATE_PASSWORD.';

/** Node can present a PKCS #12 file in TLS, but gives no access to its key. */
async function convertPfx(bytes: Buffer, password: string): Promise<string | undefined> {
  const { asn1, pkcs12, pki } = (await import('node-forge')).default;
  return ifPossible(() => {
    const { safeContents } = pkcs12.pkcs12FromAsn1(asn1.fromDer(bytes.toString('binary')), password);
    const bags = safeContents.flatMap(({ safeBags }) => safeBags);
    return bags
      .map(({ key, cert }) => (key ? pki.privateKeyToPem(key) : cert ? pki.certificateToPem(cert) : ''))
      .join('');
  });
}

/** A service principal's key, and among the file's certificates the one that belongs to it. */
export async function loadAzureCertificate(
  file: string,
  password: string,
  host: Host,
): Promise<{ certificate: X509Certificate; key: KeyObject }> {
  const bytes = await readCredentialBytes('the client certificate', file, FIX, host);
  const invalid = (problem: string): Error =>
    invalidError(`the client certificate file ${problem}`, FIX, expandPath(file, host));
  const text = decodeText(bytes);
  const pem = text.includes('-----BEGIN ') ? text : await convertPfx(bytes, password);
  if (pem === undefined) throw invalid('is neither PEM, nor PFX with this password');
  const [block = ''] = pemBlocks(pem, /PRIVATE KEY$/);
  const key = ifPossible(() => createPrivateKey({ key: block, passphrase: password }));
  if (key?.asymmetricKeyType !== 'rsa') throw invalid('holds no RSA key that can be read');
  const certificate = parseCertificates(pem).find((each) => each.checkPrivateKey(key));
  if (!certificate) throw invalid('holds no certificate for its key');
  return { certificate, key };
}
