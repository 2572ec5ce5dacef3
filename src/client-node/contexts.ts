import type { Cluster, Context, User } from '@kubernetes/client-node';
import type { ConnectOptions } from '../client/options.js';
import { createSession, type Session } from '../client/session.js';
import type { Host } from '../core/host.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import { closedError } from '../transport/pool.js';

/** The contexts of one loaded kubeconfig, each with a session of its own. */
export interface Contexts {
  /** As client-node lists them. Users have a name only: no secret enters that library. */
  readonly entries: { clusters: Cluster[]; users: User[]; contexts: Context[]; currentContext: string };
  sessionOf(name: string): Session;
  close(): Promise<void>;
}

/** In a pod, or with no kubeconfig at all, client-node still wants a context. */
const UNNAMED = 'default';

export function describeCluster({ target, route }: Session): Cluster {
  const { certificateAuthority: ca, insecure, tlsServerName } = target.endpoint;
  return {
    name: target.cluster || UNNAMED,
    server: route.origin + route.prefix,
    skipTLSVerify: insecure,
    tlsServerName,
    ...(ca && ('file' in ca ? { caFile: ca.file } : { caData: Buffer.from(ca.data.reveal()).toString('base64') })),
  };
}

/** Options that name a server or a credential belong to the first context. Impersonation and time limits stay. */
export function forOtherContexts({ as, asGroups, asUid, requestTimeout, execTimeout }: ConnectOptions): ConnectOptions {
  return { as, asGroups, asUid, requestTimeout, execTimeout };
}

export function createContexts(config: Kubeconfig, options: ConnectOptions, host: Host): Contexts {
  const { requestTimeout, execTimeout } = options;
  const open = (chosen: ConnectOptions): Session =>
    createSession(resolveTarget(config, chosen, host), host, { requestTimeout, execTimeout });
  const first = open(options);
  const { target } = first;
  const currentContext = target.context || UNNAMED;
  const sessions = new Map([[currentContext, first]]);
  let closed = false;

  const clusters = [...config.clusters.values()].map(
    ({ name, fields }): Cluster => ({
      name,
      server: fields.server.replace(/\/\/[^/]*@/, '//'),
      skipTLSVerify: fields['insecure-skip-tls-verify'],
    }),
  );
  const contexts = [...config.contexts.values()].map(
    ({ name, fields: { cluster, user, namespace } }): Context => ({
      name,
      cluster,
      user,
      namespace: namespace || undefined,
    }),
  );
  const withOwn = <Entry extends { name: string }>(entries: Entry[], own: Entry): Entry[] =>
    entries.some(({ name }) => name === own.name)
      ? entries.map((entry) => (entry.name === own.name ? own : entry))
      : [...entries, own];
  const [cluster, user] = [describeCluster(first), target.user || UNNAMED];

  return {
    entries: {
      clusters: withOwn(clusters, cluster),
      users: withOwn(
        Array.from(config.users.keys(), (name) => ({ name })),
        { name: user },
      ),
      contexts: withOwn(contexts, { name: currentContext, cluster: cluster.name, user, namespace: target.namespace }),
      currentContext,
    },
    sessionOf(context) {
      if (closed && !sessions.has(context)) throw closedError();
      const session = sessions.get(context) ?? open({ ...forOtherContexts(options), context });
      sessions.set(context, session);
      return session;
    },
    async close() {
      closed = true;
      await Promise.all([...sessions.values()].map((session) => session.close()));
    },
  };
}
