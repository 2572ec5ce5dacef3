import { acceptOptions, CONNECT_OPTIONS, type ConnectOptions, checkOptions } from '../client/options.js';
import { usageError } from '../core/error.js';
import { checkTypes, FLAG, type OptionNames, TEXT, TEXTS } from '../core/options.js';
import { parseName } from './kubelet/name.js';
import { parseRight } from './permission/right.js';

/**
 * Those of `connect`, and what to examine.
 *
 * @example
 * await diagnose({ canI: ['list:pods'], allNamespaces: true });
 */
export interface DiagnoseOptions extends ConnectOptions {
  /** Examines every context, and not only the selected one. */
  readonly all?: boolean;
  /** Runs no plugin and opens no connection, for a file that you do not trust. */
  readonly offline?: boolean;
  /** Rights that must be held, each as `VERB:RESOURCE`: `list:pods`, `create:pods/exec`, `get:/healthz`. */
  readonly canI?: readonly string[];
  /** Asks for the rights across the cluster, and not in one namespace. */
  readonly allNamespaces?: boolean;
  /** The node whose kubelet is examined. */
  readonly node?: string;
  /** A pod through whose log the kubelet is examined: `NAME` or `NAMESPACE/NAME`. */
  readonly pod?: string;
  /** The path of the API server's manifest or systemd unit, to narrow down a kubelet fault. */
  readonly apiserverFlags?: string;
  /** The path of the kubelet's config file or systemd unit, to narrow down a kubelet fault. */
  readonly kubeletConfig?: string;
  /** Milliseconds for each step on the network. Ten seconds by default. */
  readonly requestTimeout?: number;
  /** Milliseconds that a plugin may run. By default three minutes at a terminal, and 20 seconds elsewhere. */
  readonly execTimeout?: number;
  /** Ends the examination, which then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

const DIAGNOSE_OPTIONS: OptionNames<DiagnoseOptions> = {
  ...CONNECT_OPTIONS,
  all: true,
  offline: true,
  canI: true,
  allNamespaces: true,
  node: true,
  pod: true,
  apiserverFlags: true,
  kubeletConfig: true,
  signal: true,
};

/** For a program's options. The command's flags follow kubectl's rules instead. */
export function acceptDiagnoseOptions(options: DiagnoseOptions): DiagnoseOptions {
  return acceptOptions(options, DIAGNOSE_OPTIONS, 'diagnose');
}

/** Whether an option gives a credential, which then wins over the kubeconfig's. */
export function passesCredential({ tokenFile, credentials, clientCertificate }: DiagnoseOptions): boolean {
  return Boolean(tokenFile || credentials || clientCertificate);
}

export function checkDiagnoseOptions(options: DiagnoseOptions): void {
  checkOptions(options);
  checkTypes(options, FLAG, 'all', 'offline', 'allNamespaces');
  checkTypes(options, TEXT, 'node', 'pod', 'apiserverFlags', 'kubeletConfig');
  checkTypes(options, TEXTS, 'canI');
  options.canI?.forEach(parseRight);
  for (const kind of ['node', 'pod'] as const) if (options[kind] !== undefined) parseName(options[kind], kind);
  // One server or login laid over every context would send credentials to clusters that they are not for.
  const single = (['context', 'cluster', 'user', 'server', 'tokenFile', 'credentials'] as const).find(
    (name) => options[name],
  );
  if (options.all && single) {
    const flag = single === 'tokenFile' ? 'token-file' : single;
    throw usageError(`--all cannot be combined with --${flag}`, 'Leave one of the two out.');
  }
}
