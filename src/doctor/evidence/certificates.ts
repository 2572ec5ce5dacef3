import type { X509Certificate } from 'node:crypto';
import type { Host } from '../../core/host.js';
import type { PemSource } from '../../kubeconfig/target.js';
import { parseCertificates } from '../../pki/certificates.js';
import { loadTrust, type Trust } from '../../transport/trust.js';
import type { CheckState } from '../check.js';

/** Each entry that is searched costs a signature check. */
export const MOST_ENTRIES = 500;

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

/** The name of another cluster in the kubeconfig whose CA signed the chain. */
export function clusterThatSigned(
  chain: readonly X509Certificate[],
  { config, target }: CheckState,
): string | undefined {
  return [...config.clusters.values()]
    .filter(({ name }) => name !== target.cluster)
    .slice(0, MOST_ENTRIES)
    .find(({ fields }) => isSignedBy(chain, certificatesIn(fields['certificate-authority-data'])))?.name;
}

/** kubectl does not read NODE_EXTRA_CA_CERTS. */
export function loadKubectlTrust(source: PemSource | undefined, host: Host): Promise<Trust> {
  return loadTrust(source, { ...host, env: { ...host.env, NODE_EXTRA_CA_CERTS: undefined } });
}
