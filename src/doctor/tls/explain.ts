import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../../core/duration.js';
import { amend, type KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { quote, shellCommand } from '../../core/text.js';
import { formatName, notAfter, notBefore, parseCertificates, subjectAltNames } from '../../pki/certificates.js';
import { clockError, dateOf } from './clock.js';
import { fail, pass, type Result, warn, warning } from '../result.js';
import { kubectlConfig } from '../kubeconfig/check.js';
import { isExpiring } from '../evidence/lifetime.js';
import { askAnonymously, tryHandshake } from '../evidence/session.js';
import type { CheckState } from '../check.js';

const INSPECTORS =
  /zscaler|netskope|forti(?:net|gate)|palo alto|umbrella|blue ?coat|sophos|mitmproxy|gateway ca|proxy|inspect|firewall/i;

export function describeTls(leaf: X509Certificate | undefined, { target: { endpoint }, host }: CheckState): Result[] {
  const { origin } = endpoint;
  if (endpoint.insecure || !leaf) {
    return [
      warning('tls-not-verified', 'the server is not verified, so anyone on the way could take your credential', {
        origin,
        evidence: [
          'insecure-skip-tls-verify is set',
          ...(leaf ? [`The certificate claims to be from ${formatName(leaf.issuer)}`] : []),
        ],
        fix: "Remove insecure-skip-tls-verify, and set certificate-authority to the cluster's CA from a source that you trust.",
      }),
    ];
  }
  const now = host.clock.now();
  const expiry = formatMoment(notAfter(leaf), now);
  const verified = pass(`verified: the certificate is from ${formatName(leaf.issuer)}`, [`It expires ${expiry}`]);
  // Issuers that renew by themselves do so well before the last tenth.
  if (!isExpiring({ startsAt: notBefore(leaf), expiresAt: notAfter(leaf) }, now, 0.1)) return [verified];
  const fix = 'Have it renewed on the cluster. With kubeadm, on each control plane node:\n  kubeadm certs renew all';
  return [warning('tls-certificate-expiring', `the server's certificate expires ${expiry}`, { origin, fix }), verified];
}

function explainName(error: KubecredError, leaf: X509Certificate, { target, options }: CheckState): KubecredError {
  const names = subjectAltNames(leaf).filter((name) => /^[\w.:-]+$/.test(name));
  const name = names.includes('kubernetes') ? 'kubernetes' : names[0];
  if (!name)
    return amend(error, {
      fix: 'Have the certificate issued again with subject alternative names: its common name does not count.',
    });
  const flag = `--tls-server-name=${name}`;
  const command =
    target.cluster && !options.server
      ? kubectlConfig(options, 'set-cluster', target.cluster, flag)
      : `  ${shellCommand(flag)}`;
  return amend(error, {
    fix: `If this address does lead to your cluster, have it verified under a name that it has:\n${command}\nOr have the address added to the certificate (k3s: --tls-san; kubeadm: certSANs).`,
  });
}

function explainAuthority(
  error: KubecredError,
  chain: readonly X509Certificate[],
  { config, host }: CheckState,
): KubecredError {
  const signedBy = (data: string): boolean =>
    parseCertificates(Buffer.from(data, 'base64').toString()).some((authority) =>
      chain.some((link) => link.verify(authority.publicKey)),
    );
  const other = [...config.clusters.values()]
    .slice(0, 500)
    .find(({ fields }) => signedBy(fields['certificate-authority-data']));
  if (other) {
    return amend(error, {
      evidence: [`The CA of the cluster ${quote(other.name)} did sign it, so this address leads to that cluster`],
      fix: 'Correct the address in server, or the tunnel behind it.',
    });
  }
  if (chain.some(({ issuer }) => INSPECTORS.test(issuer ?? ''))) {
    return amend(error, {
      evidence: ['By its name, that authority belongs to a proxy that inspects TLS'],
      fix: "Have the cluster's address exempted from inspection. No client certificate gets through such a proxy.",
    });
  }
  return envOf(host, 'NODE_EXTRA_CA_CERTS')
    ? amend(error, { evidence: ['kubectl does not read NODE_EXTRA_CA_CERTS'] })
    : error;
}

/** A certificate that is valid at the server's own time points to a clock. No credential goes with this probe. */
async function explainValidity(
  error: KubecredError,
  chain: readonly X509Certificate[],
  state: CheckState,
): Promise<Result[]> {
  const asked = state.host.clock.now();
  const answer = await askAnonymously(state, '/version', { insecure: true });
  const [skew, theirs] = [clockError(answer, asked, state.host), dateOf(answer)];
  if (!skew || !theirs)
    return [fail(theirs ? amend(error, { evidence: ["The server's clock agrees with this one"] }) : error)];
  const isValidThere = chain.every((link) => notBefore(link) <= theirs && theirs <= notAfter(link));
  if (!isValidThere) return [fail(error), warn(skew)];
  return [fail(amend(skew, { evidence: [`By this clock ${error.message}. By the server's it is valid`] }))];
}

export async function explainTls(error: KubecredError, state: CheckState): Promise<Result[]> {
  if (!/^tls-(?:name-mismatch|unknown-authority|certificate-(?:expired|not-yet-valid))$/.test(error.code))
    return [fail(error)];
  const chain = (await tryHandshake(state, { insecure: true })) ?? [];
  if (!chain[0]) return [fail(error)];
  if (error.code === 'tls-name-mismatch') return [fail(explainName(error, chain[0], state))];
  return error.code === 'tls-unknown-authority'
    ? [fail(explainAuthority(error, chain, state))]
    : explainValidity(error, chain, state);
}
