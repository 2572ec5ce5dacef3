import { apiPath } from '../../kube/api.js';
import type { KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import { KUBELET_LOG, WITH_KUBECONFIG } from './advice.js';
import { type Fault, faultError, nameKubelet } from './fault.js';
import { nodeSchema } from './choose.js';

const ADDRESS_TYPES = '--kubelet-preferred-address-types';
/** kubeadm's choice. */
const USUAL_TYPES = ['InternalIP', 'ExternalIP', 'Hostname'];

/** Evidence, if the node is known not to be Ready. Ready proves nothing: it lags, and needs a node controller. */
export async function readiness({ client, subject: { node } }: Fault): Promise<string[]> {
  const found =
    node === undefined ? undefined : await client.tryGet({ path: apiPath`/api/v1/nodes/${node}` }, nodeSchema);
  const ready = found?.status.conditions.find(({ type }) => type === 'Ready');
  return ready && ready.status !== 'True'
    ? [`The node is not Ready: ${printable(ready.message ?? ready.status, 300)}`]
    : [];
}

function portOf({ symptom }: Fault): string {
  return /(?:https:\/\/|dial tcp )([\w.:[\]-]+:\d+)/.exec(symptom.said)?.[1] ?? "the kubelet's port (10250 by default)";
}

function withoutKubeconfig(fault: Fault, effect: string): KubecredError | undefined {
  const setting = fault.kubelet?.get('kubeconfig');
  if (setting?.value !== '') return undefined;
  return faultError(
    fault,
    'kubelet-kubeconfig-missing',
    `${nameKubelet(fault.subject)} is started without --kubeconfig`,
    {
      evidence: [`${fault.kubelet?.source} sets no --kubeconfig, ${effect}`],
      origin: setting.origin,
      fix: `Restart the kubelet ${WITH_KUBECONFIG}`,
    },
  );
}

export async function explainRefused(fault: Fault): Promise<KubecredError> {
  const { kubelet, subject } = fault;
  const hasWebhook =
    kubelet?.get('authorization-mode')?.value === 'Webhook' ||
    kubelet?.get('authentication-token-webhook')?.value === 'true';
  const exits = hasWebhook ? withoutKubeconfig(fault, 'and a kubelet with webhooks then exits at once') : undefined;
  const doubt =
    'The kubelet is stopped, exits as it starts (as with no --kubeconfig), or listens elsewhere; its log tells which';
  return (
    exits ??
    faultError(fault, 'kubelet-connection-refused', `${nameKubelet(subject)} refuses connections`, {
      evidence: [...(await readiness(fault)), doubt],
      fix: `On the node, see why nothing listens at ${portOf(fault)}, and start the kubelet:\n${KUBELET_LOG}\n  systemctl restart kubelet`,
    })
  );
}

export async function explainSilent(fault: Fault): Promise<KubecredError> {
  const isConnected = fault.symptom.said.includes('TLS handshake timeout');
  const doubt = isConnected
    ? 'The port took the connection, so the kubelet is frozen or overloaded, or large packets are lost on the way'
    : 'A frozen kubelet and a firewall that drops packets look the same from here';
  const firewall = isConnected ? '' : `\nIf it is healthy, let the API server through to ${portOf(fault)}.`;
  return faultError(fault, 'kubelet-timeout', `${nameKubelet(fault.subject)} does not answer`, {
    evidence: [...(await readiness(fault)), doubt],
    fix: `On the node, read the kubelet's log and restart it:\n${KUBELET_LOG}\n  systemctl restart kubelet${firewall}`,
  });
}

export async function explainUnreachable(fault: Fault): Promise<KubecredError> {
  return faultError(fault, 'kubelet-unreachable', `the API server cannot reach ${nameKubelet(fault.subject)}`, {
    evidence: await readiness(fault),
    fix: `Check that the node is up, and that routes and firewalls let the API server through to ${portOf(fault)}. If that is the wrong address, restart the kubelet with the right --node-ip.`,
  });
}

export async function explainTunnel(fault: Fault): Promise<KubecredError> {
  return faultError(
    fault,
    'kubelet-tunnel-down',
    `the API server's tunnel or proxy does not lead to ${nameKubelet(fault.subject)}`,
    {
      evidence: await readiness(fault),
      fix: [
        'Check that the tunnel is up at both ends. With Konnectivity, its agents must run and reach the control plane:',
        fault.client.command('kubectl', 'get', 'pods', '-n', 'kube-system', '-o', 'wide'),
        "With k3s or RKE2, restart the node's agent. If the API server has HTTPS_PROXY set, put the nodes in its NO_PROXY.",
      ].join('\n'),
    },
  );
}

export function explainUnresolved(fault: Fault): KubecredError {
  const name = /\blookup ([^\s:]+)/.exec(fault.symptom.said)?.[1] ?? '';
  return faultError(fault, 'kubelet-name-unresolved', `the API server cannot resolve the node's name ${quote(name)}`, {
    origin: fault.apiServer?.get(ADDRESS_TYPES.slice(2))?.origin,
    fix: `Add the name to the API server's DNS, or restart each API server so that it prefers IP addresses:\n  ${ADDRESS_TYPES}=${USUAL_TYPES.join(',')}`,
  });
}

export function explainNoAddress(fault: Fault): KubecredError {
  const { said } = fault.symptom;
  const types = [...USUAL_TYPES, ...['InternalDNS', 'ExternalDNS'].filter((type) => said.includes(type))];
  return faultError(
    fault,
    'kubelet-no-address',
    `the API server finds no address to use for ${nameKubelet(fault.subject)}`,
    {
      origin: fault.apiServer?.get(ADDRESS_TYPES.slice(2))?.origin,
      fix: types.some((type) => said.includes(type))
        ? `Restart each API server with a type of address that the node has:\n  ${ADDRESS_TYPES}=${types.join(',')}`
        : 'The node reports no address. Restart its kubelet with --node-ip, or check the cloud controller manager that sets it.',
    },
  );
}

export function explainNodeMissing(fault: Fault): KubecredError {
  const node = fault.subject.node ?? /"(.*)" not found/.exec(fault.symptom.said)?.[1] ?? '';
  return faultError(fault, 'kubelet-node-missing', `the pod's node ${quote(node)} is not registered`, {
    fix: 'If the machine still exists, restart its kubelet, which registers it again. If it is gone, delete the pod.',
  });
}

export function explainPodUnknown(fault: Fault): KubecredError {
  return (
    withoutKubeconfig(fault, 'so it runs alone and takes no pods from the API server') ??
    faultError(fault, 'kubelet-pod-unknown', `${nameKubelet(fault.subject)} does not know the pod`, {
      evidence: [
        'The kubelet has only just started, runs without --kubeconfig, or is that of another node at this address',
      ],
      fix: `Try again in a minute. If nothing changes, pass the kubelet's unit to doctor as --kubelet-config FILE. If it has no kubeconfig, restart it ${WITH_KUBECONFIG}`,
    })
  );
}

export function explainDebugOff(fault: Fault): KubecredError {
  return faultError(
    fault,
    'kubelet-debug-handlers-off',
    `${nameKubelet(fault.subject)} has logs, exec and port-forward switched off`,
    {
      origin: fault.kubelet?.get('enable-debugging-handlers')?.origin,
      fix: 'If that is not on purpose, restart the kubelet without --enable-debugging-handlers=false, and with this in its configuration file:\n  enableDebuggingHandlers: true',
    },
  );
}

export function explainOther(fault: Fault): KubecredError {
  return faultError(fault, 'kubelet-error', `the call to ${nameKubelet(fault.subject)} failed`, {
    fix: `The logs of the API server and of the kubelet say more. On the node:\n${KUBELET_LOG}`,
  });
}
