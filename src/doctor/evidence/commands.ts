// Lines of a fix that use or change the kubeconfig. Each is built for where the setting really comes from.
import type { Session } from '../../client/session.js';
import { isFile } from '../../core/files.js';
import { commandFor } from '../../core/shell-command.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import type { CheckState } from '../check.js';

type State = CheckState<'config'>;

/** Whether kubectl can edit what doctor read, which it cannot for a pipe or for text. */
export function isEditable({ config }: State): boolean {
  return config.location.source !== 'none' && config.files.some(({ file }) => isFile(file));
}

/** Behind a gateway, kubectl would edit the gateway's kubeconfig, so the `source` file of the entry is named. */
export function kubectlConfig(state: State, source: string | undefined, ...words: readonly string[]): string {
  const file = state.gateway ? (source ?? state.gateway.kubeconfig) : state.options.kubeconfig;
  return `  ${commandFor(state.host, 'kubectl', ...(file ? ['--kubeconfig', file] : []), 'config', ...words)}`;
}

const CLUSTER_OPTIONS = {
  server: 'server',
  'tls-server-name': 'tlsServerName',
  'certificate-authority': 'certificateAuthority',
} as const;

/** The command that sets a field of the cluster, or the flag to pass where no entry decides it. */
export function setCluster(state: CheckState, field: keyof typeof CLUSTER_OPTIONS, value: string): string {
  const { cluster } = state.selection;
  const { tlsServerName } = state.target.endpoint;
  // kubectl drops tls-server-name when the server changes.
  const flags = [
    `--${field}=${value}`,
    ...(field === 'server' && tlsServerName ? [`--tls-server-name=${tlsServerName}`] : []),
  ];
  return cluster && isEditable(state) && !state.options.server && !state.options[CLUSTER_OPTIONS[field]]
    ? kubectlConfig(state, cluster.file, 'set-cluster', cluster.name, ...flags)
    : `  ${commandFor(state.host, ...flags)}`;
}

/** Behind a gateway the namespace is chosen in the gateway's kubeconfig. */
export function setNamespace(state: CheckState, namespace: string): string {
  const { context } = state.target;
  return context && isEditable(state) && !(state.gateway ?? state.options).namespace
    ? kubectlConfig(state, undefined, 'set-context', state.gateway?.context ?? context, `--namespace=${namespace}`)
    : `  ${commandFor(state.host, `--namespace=${namespace}`)}`;
}

/** Runs a program against the session's context. A file that kubectl would not find by itself is named. */
export function commandInContext({ target: { context, origin }, host }: Session, ...words: readonly string[]): string {
  const isFound = locateKubeconfig(undefined, host).paths.includes(origin.file);
  const flags = context ? [...(isFound ? [] : ['--kubeconfig', origin.file]), '--context', context] : [];
  return `  ${commandFor(host, ...words, ...flags)}`;
}
