import type { ProbeClient } from './client.js';

export const KUBELET_LOG = '  journalctl -u kubelet -n 50';

/** Where the advised command writes. It prints the settings with their full paths. */
const OUT = 'kubelet-client';

export function issueCommand(client: ProbeClient): string {
  return client.command('kubecred', 'issue', 'kubelet-client', '--out', OUT);
}

export function clientCaSetting(file: string): string {
  return `as --client-ca-file, or in its configuration file:\n  authentication:\n    x509:\n      clientCAFile: ${file}`;
}

/** All that the API server needs to be accepted by a kubelet. With any part missing, logs still fail. */
export function wholeIdentity(client: ProbeClient): string {
  return [
    '1. Issue a client certificate for the API server, and bind its user to the ClusterRole system:kubelet-api-admin. One command does both:',
    issueCommand(client),
    `2. Restart each kubelet with the CA that signed it, ${clientCaSetting('/path/to/kubelet-client-ca.crt')}`,
    '3. Restart each API server with the certificate and its key:',
    '  --kubelet-client-certificate=/path/to/apiserver-kubelet-client.crt',
    '  --kubelet-client-key=/path/to/apiserver-kubelet-client.key',
  ].join('\n');
}

/** For a kubelet that has no way to the API server. */
export const WITH_KUBECONFIG = `with a kubeconfig for its node's user (system:node:NAME, in the group system:nodes):
  --kubeconfig=/etc/kubernetes/kubelet.conf`;

export function bindCommand(client: ProbeClient, role: string, user: string): string {
  const name = `${role.replace('system:', '')}:${user.replace(/[^\w.:@-]/g, '-').slice(0, 100)}`;
  return client.command('kubectl', 'create', 'clusterrolebinding', name, `--clusterrole=${role}`, `--user=${user}`);
}
