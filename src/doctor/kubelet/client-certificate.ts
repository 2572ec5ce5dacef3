import type { X509Certificate } from 'node:crypto';
import type { ErrorCode } from '../../core/codes/index.js';
import { formatMoment } from '../../core/duration.js';
import type { Origin } from '../../core/error.js';
import { formatName, isForClients, notAfter, notBefore } from '../../pki/certificates.js';
import { issueCommand } from './advice.js';
import type { Fault } from './fault.js';
import { loadCertificates } from './settings/certificates.js';

/** One reason why a kubelet does not know the API server. */
export interface IdentityCause {
  readonly code: ErrorCode;
  readonly because: string;
  readonly evidence: string;
  readonly origin?: Origin;
  /** The whole set-up by default. */
  readonly fix?: string;
}

export const CERTIFICATE = 'kubelet-client-certificate';
export const KEY = 'kubelet-client-key';
export const CLIENT_CA = 'client-ca-file';

function leadsTo(authorities: readonly X509Certificate[], [leaf, ...rest]: readonly X509Certificate[]): boolean {
  if (!leaf) return false;
  const signed = (issuer: X509Certificate): boolean => leaf.issuer === issuer.subject && leaf.verify(issuer.publicKey);
  if (authorities.some((authority) => authority.raw.equals(leaf.raw) || signed(authority))) return true;
  const next = rest.find(signed);
  return next !== undefined && leadsTo(authorities, [next, ...rest.filter((other) => other !== next)]);
}

/** What the files themselves show, where the user's settings name them and they are on this machine. */
export async function inspectFiles({
  client: api,
  apiServer,
  kubelet,
}: Fault): Promise<{ causes: IdentityCause[]; notes: string[] }> {
  const [client, ca] = await Promise.all([
    loadCertificates(apiServer, CERTIFICATE),
    loadCertificates(kubelet, CLIENT_CA),
  ]);
  const notes = [client?.problem, ca?.problem].filter((note) => note !== undefined);
  const leaf = client?.certificates[0];
  if (!client || !leaf) return { causes: [], notes };

  const causes: IdentityCause[] = [];
  const now = api.session.host.clock.now();
  const { file, origin } = client;
  const fix = [
    'Issue a new client certificate (with kubeadm: kubeadm certs renew apiserver-kubelet-client):',
    issueCommand(api),
    `Point --${CERTIFICATE} and --${KEY} at it, and restart each API server: its open connections keep the old one.`,
  ].join('\n');
  const validity = { code: 'kubelet-client-certificate-expired', origin } as const;
  if (notAfter(leaf).getTime() < now) {
    const evidence = `${file} expired at ${formatMoment(notAfter(leaf), now)}`;
    causes.push({ ...validity, because: 'its client certificate has expired', evidence, fix });
  } else if (notBefore(leaf).getTime() > now) {
    const evidence = `${file} is valid from ${formatMoment(notBefore(leaf), now)}`;
    const because = 'its client certificate is not valid yet';
    causes.push({ ...validity, because, evidence, fix: `Check the clock of the machine that signed it.\n${fix}` });
  }
  if (!isForClients(leaf)) {
    const evidence = `The extended key usages of ${file} do not include client authentication`;
    causes.push({
      code: 'kubelet-client-certificate-usage',
      because: 'its certificate is not for clients',
      evidence,
      origin,
      fix,
    });
  }
  if (ca?.certificates.length && !leadsTo(ca.certificates, client.certificates)) {
    const trusted = ca.certificates.map(({ subject }) => formatName(subject)).join('; ');
    const sameName = ca.certificates.some(({ subject }) => subject === leaf.issuer) ? ' (same name, another key)' : '';
    causes.push({
      code: 'kubelet-client-ca-mismatch',
      because: 'the kubelet trusts another CA',
      evidence: `${file} was signed by ${formatName(leaf.issuer)}, but ${ca.file} holds ${trusted}${sameName}`,
      origin: ca.origin,
      fix: `On each node, append the certificate of the CA that signed ${file} to ${ca.file}. The kubelet reads that file again by itself.`,
    });
  }
  return { causes, notes };
}
