import type { Inquiry } from './inquiry.js';

export const KUBELET_LOG = '  journalctl -u kubelet -n 50';

const CLIENT_CA = `  authentication:
    x509:
      clientCAFile: /path/to/ca.crt`;

export const RESTART_WITH_CLIENT_CA = `each kubelet with the CA that signed that certificate: as --client-ca-file, or in its configuration file:\n${CLIENT_CA}`;

/** All that the API server needs to be let in by a kubelet. Any one part alone changes nothing that a user sees. */
export function wholeIdentity(inquiry: Inquiry): string {
  return [
    '1. Issue a client certificate for the API server, and bind its user to the ClusterRole system:kubelet-api-admin. One command does both:',
    inquiry.command('kubecred', 'issue', 'kubelet-client', '--out', 'kubelet-client'),
    '2. Restart each API server with that certificate and its key:',
    '  --kubelet-client-certificate=/path/to/kubelet-client.crt',
    '  --kubelet-client-key=/path/to/kubelet-client.key',
    `3. Restart ${RESTART_WITH_CLIENT_CA}`,
  ].join('\n');
}

/** For a kubelet that has no way to the API server. */
export const GIVE_KUBECONFIG = `Restart the kubelet with a kubeconfig for its node's user (system:node:NAME, in the group system:nodes):
  --kubeconfig=/etc/kubernetes/kubelet.conf`;

export function bindCommand(inquiry: Inquiry, role: string, user: string): string {
  const name = `${role.replace('system:', '')}:${user.replace(/[^\w.:@-]/g, '-').slice(0, 100)}`;
  return inquiry.command('kubectl', 'create', 'clusterrolebinding', name, `--clusterrole=${role}`, `--user=${user}`);
}
