// Keeps a connection for each link's Secret, for watchClusters.
import { createSession, type Session } from '../client/session.js';
import { KubecredError, usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { printable } from '../core/text.js';
import { createDeadline } from '../core/wait.js';
import { apiPath } from '../kube/api.js';
import { checkName } from '../kube/names.js';
import { listAndWatch } from '../kube/watch.js';
import { mergeKubeconfigs } from '../kubeconfig/merge.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { Connection } from '../library/connect.js';
import { sessionOf, toConnection } from '../library/connection.js';
import { type ConsumerLogin, parseConsumerSecret } from './consumers/read.js';
import { NAME_LABEL } from './names.js';
import type { ClusterEvent, WatchClustersOptions } from './watch-clusters.js';

interface Remote {
  /** The Secret and the address. When it changes, the connection is replaced. */
  readonly identity: string;
  readonly session: Session;
  readonly connection: Connection;
  token: string;
}

/** Nothing for a login that cannot be used, such as one for a plain http server. */
function openRemote(identity: string, login: ConsumerLogin, host: Host): Remote | undefined {
  const { server, certificateAuthority: certificateAuthorityData, tlsServerName, namespace } = login;
  const config = { ...mergeKubeconfigs([]), location: { source: 'none', paths: [] } } as const;
  const credentials = (): { token: string } => ({ token: remote.token });
  let session: Session;
  try {
    const options = { server, certificateAuthorityData, tlsServerName, namespace, credentials };
    session = createSession(resolveTarget(config, options, host), host);
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    host.onEvent?.({ step: 'kubeconfig', message: `the link ${printable(login.link)} is left out: ${error.message}` });
    return undefined;
  }
  const remote: Remote = { identity, session, connection: toConnection(session), token: login.token };
  return remote;
}

/** Makes `remotes`, by link, match `logins`, by Secret. Of a link's several Secrets, the first by name is used. */
function reconcile(remotes: Map<string, Remote>, logins: ReadonlyMap<string, ConsumerLogin>, host: Host): void {
  const wanted = new Map<string, { identity: string; login: ConsumerLogin }>();
  for (const [secret, login] of [...logins].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const identity = [secret, login.server, login.tlsServerName, login.certificateAuthority].join('\n');
    if (!wanted.has(login.link)) wanted.set(login.link, { identity, login });
  }
  for (const [name, { identity, session }] of remotes) {
    if (wanted.get(name)?.identity !== identity && remotes.delete(name)) void session.close();
  }
  for (const [name, { identity, login }] of wanted) {
    const remote = remotes.get(name) ?? openRemote(identity, login, host);
    if (!remote) continue;
    remotes.set(name, remote);
    if (remote.token === login.token) continue;
    remote.token = login.token;
    remote.session.credentials.forget();
  }
}

/** The first way in which what the caller has been given differs from what there is. */
function nextEvent(
  given: ReadonlyMap<string, Connection>,
  remotes: ReadonlyMap<string, Remote>,
): ClusterEvent | undefined {
  for (const [name, connection] of given) if (!remotes.has(name)) return { type: 'DELETED', name, connection };
  for (const [name, { connection }] of remotes) {
    if (given.get(name) !== connection) return { type: given.has(name) ? 'MODIFIED' : 'ADDED', name, connection };
  }
  return undefined;
}

export async function* followRemotes(
  hub: Connection,
  options: WatchClustersOptions = {},
): AsyncGenerator<ClusterEvent, void> {
  const session = sessionOf(hub);
  if (!session) throw usageError('the hub is not a connection', 'Pass what `await connect()` returns.');
  const { namespace = session.target.namespace, onRetry } = options;
  checkName('label', 'namespace', namespace);
  const leaving = new AbortController();
  const { signal, release } = createDeadline(0, Error, options.signal, leaving.signal);
  const remotes = new Map<string, Remote>();
  let wake = (): void => {};
  let hasEnded = false;

  // This runs apart from the caller's loop, so that tokens are renewed while the loop's body is busy.
  const readSecrets = async (): Promise<void> => {
    const path = apiPath`/api/v1/namespaces/${namespace}/secrets?labelSelector=${NAME_LABEL}`;
    const logins = new Map<string, ConsumerLogin>();
    let isListed = false;
    try {
      for await (const event of listAndWatch(session, path, { signal, onRetry })) {
        if (event.type === 'SYNCED') isListed = true;
        else if (event.type === 'DELETED') logins.delete(event.object.metadata.name);
        else {
          // A Secret that has been emptied keeps its last login, since the controller is about to fill it again.
          const login = parseConsumerSecret(event.object);
          if (login) logins.set(event.object.metadata.name, login);
        }
        if (isListed) reconcile(remotes, logins, session.host);
        wake();
      }
    } finally {
      hasEnded = true;
      reconcile(remotes, new Map(), session.host);
      release();
      wake();
    }
  };
  const reading = readSecrets();
  reading.catch(() => {});

  const given = new Map<string, Connection>();
  try {
    while (!hasEnded) {
      const event = nextEvent(given, remotes);
      if (!event) {
        await new Promise<void>((resolve) => (wake = resolve));
        continue;
      }
      if (event.type === 'DELETED') given.delete(event.name);
      else given.set(event.name, event.connection);
      yield event;
    }
  } finally {
    leaving.abort();
    await reading;
  }
}
