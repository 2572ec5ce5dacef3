import { commandFor } from '../../core/shell-command.js';
import { type Call, withFlag } from '../../credentials/plugins.js';
import { pluginCall } from './call.js';
import type { CheckState } from '../check.js';
import { configuredAuthorities } from './certificates.js';

/** What made a cluster, as far as its kubeconfig shows. Commands are lines of a fix. */
export interface Provider {
  readonly name: string;
  /** The program that runs a cluster on the user's own machine. */
  readonly tool?: string;
  /** The cluster's name at the provider. */
  readonly cluster?: string;
  readonly region?: string;
  /** How to start a local cluster. */
  readonly start?: string;
  /** Writes the kubeconfig again. */
  readonly refresh?: string;
  /** Where a managed cluster lists the addresses that it admits. */
  readonly allowList?: string;
}

interface Signs {
  readonly state: CheckState;
  readonly hostname: string;
  /** The names of the cluster, the context and the user, one a line. */
  readonly names: string;
  /** The subject of the configured CA. */
  readonly authority: string;
  readonly command: (...words: readonly (string | undefined)[]) => string;
}

/** The cluster and the role that an AWS plugin signs for, in the flags of each such plugin. */
export function eksFlagsOf(call: Call | undefined): { cluster?: string; role?: string } {
  return {
    cluster: call?.flag('--cluster-name', '--cluster-id', '-i', '--eks-cluster'),
    role: call?.flag('--role-arn', '--role', '-r'),
  };
}

function eks({ state, hostname, names, command }: Signs): Provider | undefined {
  const call = pluginCall(state);
  const arn = /^arn:[\w-]+:eks:([\w-]+):\d+:cluster\/(.+)$/m.exec(names);
  const eksctl = /^([\w-]+)\.([\w-]+)\.eksctl\.io$/m.exec(names);
  const hosted = /\.([\w-]+)\.(?:eks\.amazonaws\.com(?:\.cn)?|api\.aws)$/.exec(hostname);
  const signsFor = eksFlagsOf(call);
  const inStanza = /^aws|^kubecred$/.test(call?.program ?? '') ? signsFor.cluster : undefined;
  if (!arn && !eksctl && !hosted && !(inStanza && call?.program !== 'aws-iam-authenticator')) return undefined;
  const cluster = arn?.[2] ?? eksctl?.[1] ?? inStanza;
  const region = hosted?.[1] ?? arn?.[1] ?? eksctl?.[2] ?? call?.flag('--region');
  const profile =
    call?.flag('--profile') ?? (call?.inherits('AWS_PROFILE') ? undefined : call?.variable('AWS_PROFILE'));
  const flags = [withFlag('--region', region), withFlag('--profile', profile), withFlag('--role-arn', signsFor.role)];
  return {
    name: 'EKS',
    cluster,
    region,
    refresh: command('aws', 'eks', 'update-kubeconfig', `--name=${cluster ?? 'CLUSTER'}`, ...flags),
    allowList: 'the public access CIDRs of its endpoint',
  };
}

function gke({ names, command }: Signs): Provider | undefined {
  const [, project, location, cluster] = /^gke_([^_\n]+)_([^_\n]+)_(.+)$/m.exec(names) ?? [];
  if (!cluster) return undefined;
  const refresh = command(
    'gcloud',
    'container',
    'clusters',
    'get-credentials',
    cluster,
    `--location=${location}`,
    `--project=${project}`,
  );
  return { name: 'GKE', cluster, refresh, allowList: 'its authorized networks' };
}

function aks({ state: { target }, hostname, command }: Signs): Provider | undefined {
  const [, role, rest = ''] = /^cluster(User|Admin)_(.+)$/.exec(target.user) ?? [];
  if (!role && !hostname.endsWith('.azmk8s.io')) return undefined;
  const group = rest.endsWith(`_${target.cluster}`) ? rest.slice(0, -target.cluster.length - 1) : 'GROUP';
  const flags = [
    `--resource-group=${group}`,
    `--name=${target.cluster || 'CLUSTER'}`,
    role === 'Admin' ? '--admin' : undefined,
  ];
  const refresh = command('az', 'aks', 'get-credentials', ...flags, '--overwrite-existing');
  return { name: 'AKS', cluster: target.cluster, refresh, allowList: 'its authorized IP ranges' };
}

function local({ state: { target }, names, authority, command }: Signs): Provider | undefined {
  const [, tool, cluster = ''] = /^(kind|k3d)-(.+)$/m.exec(names) ?? [];
  if (tool === 'kind') {
    const refresh = command('kind', 'export', 'kubeconfig', `--name=${cluster}`);
    const start = `Start Docker and the cluster's node, and read its port again:\n${command('docker', 'start', `${cluster}-control-plane`)}\n${refresh}`;
    return { name: tool, tool, cluster, start, refresh };
  }
  if (tool) {
    const refresh = command('k3d', 'kubeconfig', 'merge', cluster, '--kubeconfig-merge-default');
    return { name: tool, tool, cluster, start: `Start it:\n${command('k3d', 'cluster', 'start', cluster)}`, refresh };
  }
  if (authority === 'CN=minikubeCA' || /^minikube$/m.test(names)) {
    const profile = `--profile=${target.cluster || 'minikube'}`;
    const start = `Start it, which also writes its current address:\n${command('minikube', 'start', profile)}`;
    return { name: 'minikube', tool: 'minikube', start, refresh: command('minikube', 'update-context', profile) };
  }
  const [, app] = /^(docker|rancher)-(?:for-)?desktop$/m.exec(names) ?? [];
  if (app) {
    const name = app === 'docker' ? 'Docker Desktop' : 'Rancher Desktop';
    return { name, start: `Start ${name}, and turn on Kubernetes in its settings.` };
  }
  if (/^colima(?:-|$)/m.test(names))
    return { name: 'Colima', tool: 'colima', start: 'Start it:\n  colima start --kubernetes' };
  if (/^microk8s(?:-cluster)?$/m.test(names))
    return { name: 'MicroK8s', tool: 'microk8s', start: 'Start it:\n  microk8s start' };
  const [, server] = /^CN=(k3s|rke2)-server-ca/.exec(authority) ?? [];
  const service = server === 'rke2' ? 'rke2-server' : 'k3s';
  return server ? { name: server, tool: server, start: `Start it, as root:\n  systemctl start ${service}` } : undefined;
}

function other({ state: { target }, hostname, command }: Signs): Provider | undefined {
  const id = /^([\w-]+)\.k8s\.ondigitalocean\.com$/.exec(hostname)?.[1];
  if (id) return { name: 'DigitalOcean', refresh: command('doctl', 'kubernetes', 'cluster', 'kubeconfig', 'save', id) };
  // kOps names a cluster by a domain, and its API server api.DOMAIN.
  const isKops =
    target.cluster.endsWith('.k8s.local') || (target.cluster.includes('.') && hostname === `api.${target.cluster}`);
  return isKops
    ? { name: 'kOps', refresh: command('kops', 'export', 'kubeconfig', `--name=${target.cluster}`, '--admin') }
    : undefined;
}

export function providerOf(state: CheckState): Provider | undefined {
  const { target, host } = state;
  const [authority] = configuredAuthorities(state);
  const signs: Signs = {
    state,
    hostname: new URL(target.endpoint.server).hostname,
    names: [target.cluster, target.context, target.user].join('\n'),
    authority: authority?.subject ?? '',
    command: (...words) => `  ${commandFor(host, ...words.flatMap((word) => word ?? []))}`,
  };
  return eks(signs) ?? gke(signs) ?? aks(signs) ?? local(signs) ?? other(signs);
}
