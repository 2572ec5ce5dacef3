import { KubecredError, type Origin } from '../core/error.js';
import { listNames, quote } from '../core/text.js';
import { type Kubeconfig, notFoundError } from './load.js';
import type { Entry } from './parse.js';
import type { ClusterFields, ContextFields, UserFields } from './schema.js';
import type { TargetOptions } from './target.js';

/** The entries that the options and the current context pick, as written. */
export interface Selection {
  readonly context?: Entry<ContextFields>;
  readonly cluster?: Entry<ClusterFields>;
  readonly user?: Entry<UserFields>;
}

export interface SelectOptions extends TargetOptions {
  /** Unless a kubeconfig, context or user is named, the current login goes to no `server` but its context's own. */
  readonly loginStaysWithServer?: boolean;
}

function undefinedName(
  config: Kubeconfig,
  kind: 'context' | 'cluster' | 'user',
  name: string,
  origin: Origin | undefined,
): KubecredError {
  if (config.files.length === 0) return notFoundError(config.location);
  return new KubecredError(`${kind}-not-found`, `the ${kind} ${quote(name)} does not exist`, {
    origin: origin ?? (config.files[0] && { file: config.files[0].file }),
    evidence: [`Defined ${kind}s: ${listNames(config[`${kind}s`].keys())}`],
    fix:
      kind === 'context'
        ? 'Choose one that is defined, with --context or:\n  kubectl config use-context NAME'
        : `Name a ${kind} that is defined, or add the file that defines this one to KUBECONFIG.`,
  });
}

/** Whether the caller has chosen a kubeconfig's login, and has not merely been left with the current one. */
export function namesKubeconfig({ kubeconfig, kubeconfigText, context, user }: TargetOptions): boolean {
  return Boolean(kubeconfig || kubeconfigText || context || user);
}

function isSameServer(first: string, second: string): boolean {
  const normal = (server: string): string => (URL.canParse(server) ? new URL(server).href.replace(/\/$/, '') : server);
  return normal(first) === normal(second);
}

/**
 * kubectl would add the current context's credential to one given by flags, and the server prefers a certificate to a
 * token: the caller would be someone else. So a kubeconfig's user takes part only if the caller has asked for it.
 */
function usesKubeconfigUser(options: SelectOptions, ownServer = ''): boolean {
  const { credentials, server, tokenFile, clientCertificate, loginStaysWithServer } = options;
  if (credentials) return false;
  if (!server || namesKubeconfig(options)) return true;
  if (tokenFile || clientCertificate) return false;
  return !loginStaysWithServer || isSameServer(server, ownServer);
}

/** A context may name an undefined cluster or user only when the options stand in for it. */
export function selectEntries(config: Kubeconfig, options: SelectOptions): Selection {
  const contextName = options.context || config.currentContext;
  const context = config.contexts.get(contextName);
  if (contextName && !context) {
    throw undefinedName(config, 'context', contextName, options.context ? undefined : config.currentContextOrigin);
  }

  function pick<Fields>(
    kind: 'cluster' | 'user',
    entries: ReadonlyMap<string, Entry<Fields>>,
    standIn: string | undefined,
  ): Entry<Fields> | undefined {
    const name = options[kind] || context?.fields[kind] || '';
    const entry = entries.get(name);
    if (entry || !name) return entry;
    if (options[kind]) throw undefinedName(config, kind, name, undefined);
    if (standIn) return undefined;
    throw undefinedName(config, kind, name, context?.originOf(kind));
  }

  return {
    context,
    cluster: pick('cluster', config.clusters, options.server),
    user: usesKubeconfigUser(options, config.clusters.get(context?.fields.cluster ?? '')?.fields.server)
      ? pick('user', config.users, options.tokenFile || options.clientCertificate)
      : undefined,
  };
}

/** Says why nothing names a server. kubectl would try localhost:8080 instead. */
export function noServerError(config: Kubeconfig, { context, cluster }: Selection): KubecredError {
  const [first] = config.files;
  if (!first) return notFoundError(config.location);
  if (cluster || context) {
    const summary = cluster
      ? `the cluster ${quote(cluster.name)} has no server`
      : `the context ${quote(context?.name ?? '')} names no cluster`;
    return new KubecredError('server-missing', summary, {
      origin: (cluster ?? context)?.originOf(),
      fix: `Add "${cluster ? 'server: https://HOST:PORT' : 'cluster: NAME'}" to it, or pass --server.`,
    });
  }
  const isEmpty = config.contexts.size === 0;
  return new KubecredError(
    'no-current-context',
    isEmpty ? 'the kubeconfig defines no context' : 'no context is selected',
    {
      origin: { file: first.file },
      evidence: isEmpty ? [] : [`Defined contexts: ${listNames(config.contexts.keys())}`],
      fix: isEmpty
        ? "Get a kubeconfig from your cluster's provider, or make one with kubecred new."
        : 'Pass --context, or set the current one:\n  kubectl config use-context NAME',
    },
  );
}
