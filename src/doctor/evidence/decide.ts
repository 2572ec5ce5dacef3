import { commandFor, usesPowerShell } from '../../core/shell-command.js';
import { formatAddress } from '../../transport/address.js';
import type { Route } from '../../transport/route.js';
import type { CheckState } from '../check.js';

function decideNetwork({ host }: CheckState, route: Route): string {
  const url = `${route.origin}/version`;
  const curl = commandFor(host, usesPowerShell(host) ? 'curl.exe' : 'curl', '--verbose', '--max-time', '10', url);
  return `To decide, run this on a machine that should reach the cluster. If it connects there, the fault is on the way from here:\n  ${curl}`;
}

function decideTls({ host }: CheckState, route: Route): string {
  const name = route.endpoint.tlsServerName ?? route.hostname;
  const command = commandFor(host, 'openssl', 's_client', '-connect', formatAddress(route), '-servername', name);
  return `To decide, see what answers there, from here and from a machine for which the cluster works:\n  ${command}`;
}

/** The one command that tells the causes of a failure apart, by how far the request came. */
export function adviseDecision(state: CheckState): string {
  const { route, socket, isConnected, session } = state;
  if (!route) return 'To decide, see all that the plugin prints:\n  kubectl version';
  if (!socket) return decideNetwork(state, route);
  if (!isConnected) return decideTls(state, route);
  if (session) return 'To decide, see who you are:\n  kubectl auth whoami';
  return `To decide, an administrator can look for "Unable to authenticate the request" in the API server's log (on a managed cluster, in the provider's console):\n  kubectl logs --namespace=kube-system --selector=component=kube-apiserver --tail=500`;
}
