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

/**
 * kubectl would add the current context's credential to one given by flags, and the server prefers a certificate to a
 * token: the caller would be someone else. So a kubeconfig's user takes part only if the caller has asked for it.
 */
function bringsOwnLogin(options: TargetOptions): boolean {
  const { credentials, server, tokenFile, clientCertificate, kubeconfig, kubeconfigText, context, user } = options;
  const isNamed = kubeconfig || kubeconfigText || context || user;
  return Boolean(credentials || (server && (tokenFile || clientCertificate) && !isNamed));
}

/** A context may name an undefined cluster or user only when the options stand in for it. */
export function selectEntries(config: Kubeconfig, options: TargetOptions): Selection {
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
    user: bringsOwnLogin(options)
      ? undefined
      : pick('user', config.users, options.tokenFile || options.clientCertificate),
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
