// What replaces a credential that cannot renew itself. Each function returns a fix.
import type { X509Certificate } from 'node:crypto';
import { shellCommand } from '../core/shell-command.js';
import { adviseReissue } from '../kube/issued-mark.js';
import { serviceAccountUser } from '../kube/manifests.js';
import { parseServiceAccountUser } from '../kube/names.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { Target } from '../kubeconfig/target.js';
import { holderOf } from '../pki/certificates.js';
import { adviseAdministratorRenewal, isAdministrator } from '../pki/distributions.js';
import { parseJwt } from '../pki/jwt.js';

/** EKS approves a request for a client certificate, and never signs it. */
export function eksRegionOf({ endpoint }: Target): string | undefined {
  const hostname = endpoint.tlsServerName ?? new URL(endpoint.server).hostname;
  return /\.([\w-]+)\.(?:eks\.amazonaws\.com(?:\.cn)?|api\.aws)$/.exec(hostname)?.[1];
}

export function adviseCertificate(certificate: X509Certificate, config: Kubeconfig, target: Target): string {
  const region = eksRegionOf(target);
  if (region) {
    const command = shellCommand('aws', 'eks', 'update-kubeconfig', '--region', region, '--name', 'CLUSTER');
    return `Log in with your AWS identity, which renews itself:\n  ${command}`;
  }
  const { user = 'NAME', groups } = holderOf(certificate);
  // The cluster's signer refuses this one group.
  const flags = groups.flatMap((group) =>
    group === 'system:masters' ? ['--clusterrole=cluster-admin', '--cluster-wide'] : [`--group=${group}`],
  );
  const args = ['user', user, ...flags];
  // The administrator of k3s has left system:masters at its first renewal.
  const fromDistribution =
    isAdministrator(groups) || user === 'system:admin' ? adviseAdministratorRenewal(certificate) : undefined;
  return (
    adviseReissue(config, target, { subject: user, args }) ??
    fromDistribution ??
    `Get a new kubeconfig from where this one came. An administrator can make one:\n  ${shellCommand('kubecred', 'issue', ...args)}`
  );
}

export function adviseToken(token: string, config: Kubeconfig, target: Target): string {
  const account = parseServiceAccountUser(String(parseJwt(token)?.sub));
  if (!account) return 'Get a new token from where this one came, and write it in its place.';
  const { namespace, name } = account;
  const args = ['serviceaccount', name, `--namespace=${namespace}`];
  return (
    adviseReissue(config, target, { subject: serviceAccountUser(namespace, name), args }) ??
    `Have an administrator make a new one:\n  ${shellCommand('kubecred', 'issue', ...args)}`
  );
}
