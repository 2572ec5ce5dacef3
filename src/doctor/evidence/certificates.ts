import type { X509Certificate } from 'node:crypto';
import { parseCertificates } from '../../pki/certificates.js';
import type { CheckState } from '../check.js';

/** The certificates in a kubeconfig's `-data` field. */
export function certificatesIn(data: string): X509Certificate[] {
  return parseCertificates(Buffer.from(data, 'base64').toString());
}

export function isSignedBy(chain: readonly X509Certificate[], authorities: readonly X509Certificate[]): boolean {
  return authorities.some((authority) => chain.some((link) => link.verify(authority.publicKey)));
}

/** The CAs that the kubeconfig names. Empty where the system's roots apply. */
export function configuredAuthorities({ trust }: CheckState): X509Certificate[] {
  return trust?.source ? parseCertificates(trust.anchors.join('')) : [];
}
