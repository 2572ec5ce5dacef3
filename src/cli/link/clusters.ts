import type { Command } from 'commander';
import { openSession } from '../../client/open.js';
import type { ConnectOptions } from '../../client/options.js';
import { amend, ignoring, KubecredError, toKubecredError, usageError } from '../../core/error.js';
import { checkName } from '../../kube/names.js';
import type { Cluster } from '../../kube/objects.js';
import { chooseContext, findContext, loadContexts, type RemoteContext } from '../../link/admin/remote-context.js';
import { checkLinkName, DEFAULT_NAMESPACE, type LinkRef } from '../../link/names.js';
import { type LinkSource, listSources, loadExisting } from '../../link/store.js';
import { connectOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { printError } from '../output.js';

export interface NamespaceFlags {
  readonly controllerNamespace: string;
}

export interface RemoteFlags extends NamespaceFlags {
  readonly remoteContext?: string;
  readonly remoteKubeconfig?: string;
}

/** An administrator's logins to remotes. Each is opened when it is first needed. */
export interface Remotes {
  /** The one that the flags name, or else the one at the link's address. `link` is not called if the flags decide. */
  of(link: () => RemoteContext): Promise<Cluster>;
  /** The one that the flags name, or else one context for each address. */
  contexts(): Promise<(string | undefined)[]>;
  open(context: string | undefined): Promise<Cluster>;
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

/** Checks the names before any cluster is contacted, and returns the function that loads the links. */
export function selectLinks(
  command: Command,
  names: readonly string[],
  flags: NamespaceFlags & { readonly all?: boolean },
  fix = 'Name the links, or pass --all.',
): (controlPlane: Cluster) => Promise<LinkSource[]> {
  if (Boolean(flags.all) === names.length > 0) throw usageError(`${command.name()} takes either names or --all`, fix);
  const refs = [...new Set(names)].map((name) => linkRef(name, flags));
  return (controlPlane) =>
    flags.all
      ? listSources(controlPlane, flags.controllerNamespace)
      : Promise.all(refs.map((ref) => loadExisting(controlPlane, ref)));
}

/** For `.catch`: the failure of one link or context is printed and sets the exit code, and the others go on. */
export function failAlone(
  { signal }: Cluster,
  name: string | undefined,
  kind: 'Link' | 'Context' = 'Link',
): (error: unknown) => undefined {
  return (error) => {
    signal?.throwIfAborted();
    printError(amend(toKubecredError(error), { evidence: [`${kind}: ${name}`] }));
    process.exitCode = 1;
  };
}

/** The usual flags choose the control plane. */
export function withControlPlane<T>(command: Command, work: (controlPlane: Cluster) => Promise<T>): Promise<T> {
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

/** A link that is malformed or lost has no address, and can still be removed. */
function unlessUnknown(link: () => RemoteContext): RemoteContext | undefined {
  try {
    return link();
  } catch (error) {
    return ignoring('link-invalid', 'link-not-found')(error);
  }
}

/** Of the usual flags only --kubeconfig and the time limits apply, so no login of one cluster is sent to the other. */
export function withClusters<T>(
  command: Command,
  work: (controlPlane: Cluster, remotes: Remotes) => Promise<T>,
): Promise<T> {
  const { remoteContext, remoteKubeconfig } = command.opts<RemoteFlags>();
  const { kubeconfig, requestTimeout, execTimeout, host } = connectOptions(command);
  const options: ConnectOptions = { kubeconfig: remoteKubeconfig || kubeconfig, requestTimeout, execTimeout, host };
  return withControlPlane(command, async (controlPlane) => {
    const opened = new Map<string | undefined, Promise<Cluster>>();
    let loaded: Promise<RemoteContext[]> | undefined;
    const known = (): Promise<RemoteContext[]> => (loaded ??= loadContexts(options).catch(explainRemote));
    const open: Remotes['open'] = (context) => {
      const access =
        opened.get(context) ??
        openSession({ ...options, context }).then(
          (session) => ({ session, signal: controlPlane.signal }),
          explainRemote,
        );
      opened.set(context, access);
      return access;
    };
    const of: Remotes['of'] = async (link) => {
      if (remoteContext) return open(remoteContext);
      const contexts = await known();
      if (!remoteKubeconfig) return open(chooseContext(contexts, link()));
      // A kubeconfig that was named for the remote has its current context as the default.
      const named = unlessUnknown(link);
      return open(named && findContext(contexts, named));
    };
    const contexts: Remotes['contexts'] = async () =>
      remoteContext
        ? [remoteContext]
        : [...new Map((await known()).toReversed().map(({ server, name }) => [server, name])).values()].reverse();
    try {
      return await work(controlPlane, { of, contexts, open });
    } finally {
      await Promise.allSettled([...opened.values()].map(async (access) => (await access).session.close()));
    }
  });
}
