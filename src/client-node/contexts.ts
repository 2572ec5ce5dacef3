import type { Cluster } from '@kubernetes/client-node';
import type { ConnectOptions } from '../client/options.js';
import { createSession, type Session } from '../client/session.js';
import { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { quote } from '../core/text.js';
import type { MethodOptions } from '../credentials/method.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import { closedError } from '../transport/pool.js';
import { type ClientNodeEntries, listUser } from './entries.js';

/** The contexts of one loaded kubeconfig, each with a session of its own. */
export interface Contexts {
  /** As client-node lists them. */
  readonly entries: ClientNodeEntries;
  sessionOf(name: string): Session;
  /** Has every session log in again. */
  forgetLogins(): void;
  close(): Promise<void>;
}

/** In a pod, or with no kubeconfig at all, client-node still wants a context. */
const UNNAMED = 'default';

export function toClientNodeCluster({ target, route }: Session): Cluster {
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

function listEntries(config: Kubeconfig, currentContext: string): ClientNodeEntries {
  return {
    clusters: Array.from(config.clusters.values(), ({ name, fields }) => ({
      name,
      server: fields.server.replace(/\/\/[^/]*@/, '//'),
      skipTLSVerify: fields['insecure-skip-tls-verify'],
    })),
    users: Array.from(config.users.keys(), listUser),
    contexts: Array.from(config.contexts.values(), ({ name, fields: { cluster, user, namespace } }) => ({
      name,
      cluster,
      user,
      namespace: namespace || undefined,
    })),
    currentContext,
  };
}

/** The same entries, with the current ones as the options or the pod have made them. */
function withSession(entries: ClientNodeEntries, session: Session): ClientNodeEntries {
  const withOwn = <Entry extends { name: string }>(listed: Entry[], own: Entry): Entry[] =>
    listed.some(({ name }) => name === own.name)
      ? listed.map((entry) => (entry.name === own.name ? own : entry))
      : [...listed, own];
  const { currentContext } = entries;
  const { namespace } = session.target;
  const [cluster, user] = [toClientNodeCluster(session), session.target.user || UNNAMED];
  return {
    clusters: withOwn(entries.clusters, cluster),
    users: withOwn(entries.users, listUser(user)),
    contexts: withOwn(entries.contexts, { name: currentContext, cluster: cluster.name, user, namespace }),
    currentContext,
  };
}

/** One context for a session that belongs to a connection, and so is not closed here. */
export function borrowContext(session: Session): Contexts {
  const currentContext = session.target.context || UNNAMED;
  return {
    entries: withSession({ clusters: [], users: [], contexts: [], currentContext }, session),
    sessionOf(context) {
      if (context === currentContext) return session;
      throw new KubecredError('context-not-found', `the context ${quote(context)} does not exist`, {
        fix: 'A KubeConfig that is made from a connection has one context. Make another for another cluster.',
      });
    },
    forgetLogins: () => {},
    close: async () => {},
  };
}

export function createContexts(
  config: Kubeconfig,
  options: ConnectOptions,
  host: Host,
  pluginPolicy: MethodOptions['pluginPolicy'],
): Contexts {
  const { requestTimeout, execTimeout } = options;
  const sessions = new Map<string, Session>();
  let closed = false;
  let first = options.context || config.currentContext;
  const open = (chosen: ConnectOptions): Session =>
    createSession(resolveTarget(config, chosen, host), host, { requestTimeout, execTimeout, pluginPolicy });

  let entries = listEntries(config, first);
  try {
    const session = open(options);
    first ||= UNNAMED;
    sessions.set(first, session);
    entries = withSession({ ...entries, currentContext: first }, session);
  } catch (error) {
    // setCurrentContext may yet choose another. If not, the first use fails in the same way.
    if (!(error instanceof KubecredError)) throw error;
  }

  return {
    entries,
    sessionOf(context) {
      if (closed && !sessions.has(context)) throw closedError();
      const session =
        sessions.get(context) ?? open(context === first ? options : { ...forOtherContexts(options), context });
      sessions.set(context, session);
      return session;
    },
    forgetLogins() {
      for (const session of sessions.values()) session.credentials.forget();
    },
    async close() {
      closed = true;
      await Promise.all([...sessions.values()].map((session) => session.close()));
    },
  };
}
