import type { Command } from 'commander';
import { openSession } from '../../client/open.js';
import { amend, KubecredError } from '../../core/error.js';
import { checkName } from '../../kube/names.js';
import { findRemoteContext } from '../../link/admin/remote-context.js';
import { checkLinkName, DEFAULT_NAMESPACE, type LinkRef } from '../../link/names.js';
import type { Access } from '../../link/secrets.js';
import { connectOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';

export interface NamespaceFlags {
  readonly controllerNamespace: string;
}

export interface RemoteFlags extends NamespaceFlags {
  readonly remoteContext?: string;
  readonly remoteKubeconfig?: string;
}

export function addNamespaceFlag(command: Command): Command {
  const parse = (name: string): string => {
    checkName('label', 'namespace', name);
    return name;
  };
  return command.option('--controller-namespace <name>', 'where the links are kept', parse, DEFAULT_NAMESPACE);
}

export function addRemoteFlags(command: Command): Command {
  return addNamespaceFlag(command)
    .option('--remote-context <name>', "an administrator's context on the remote cluster")
    .option('--remote-kubeconfig <file>', "the kubeconfig for the remote, if it is not the control plane's");
}

export function linkRef(name: string, { controllerNamespace }: NamespaceFlags): LinkRef {
  checkLinkName(name);
  return { name, namespace: controllerNamespace };
}

/** The usual flags choose the control plane. */
export function withControlPlane<T>(command: Command, work: (controlPlane: Access) => Promise<T>): Promise<T> {
  return interruptible(async (signal) => {
    const session = await openSession(connectOptions(command));
    return work({ session, signal }).finally(() => session.close());
  });
}

/** The usual advice names flags such as --context, which would choose another control plane. */
function explainRemote(error: unknown): never {
  if (!(error instanceof KubecredError)) throw error;
  const choose = 'The remote is chosen by --remote-context and --remote-kubeconfig alone.';
  const isUnchosen = ['kubeconfig-not-found', 'context-not-found', 'no-current-context'].includes(error.code);
  throw amend(error, { fix: isUnchosen ? `Name one that exists. ${choose}` : `${error.fix}\n${choose}` });
}

/** Of the usual flags only --kubeconfig and the time limits apply, so no login of one cluster is sent to the other. */
export async function withRemote<T>(
  command: Command,
  controlPlane: Access,
  link: LinkRef,
  work: (remote: Access) => Promise<T>,
): Promise<T> {
  const { remoteContext, remoteKubeconfig } = command.opts<RemoteFlags>();
  const { kubeconfig, requestTimeout, execTimeout, host } = connectOptions(command);
  const options = { kubeconfig: remoteKubeconfig || kubeconfig, requestTimeout, execTimeout, host };
  const context =
    remoteContext || (remoteKubeconfig ? undefined : await findRemoteContext(controlPlane, link, options));
  const session = await openSession({ ...options, context }).catch(explainRemote);
  return work({ session, signal: controlPlane.signal }).finally(() => session.close());
}
