// Keeps a connection for each link's Secret, for watchClusters.
import { createSession } from '../client/session.js';
import { KubecredError, usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { checkNames, checkTypes, type OptionNames, TEXT } from '../core/options.js';
import { printable } from '../core/text.js';
import { createDeadline } from '../core/wait.js';
import { apiPath } from '../kube/api.js';
import { checkName } from '../kube/names.js';
import { listAndWatch } from '../kube/watch.js';
import { WATCH_OPTIONS } from '../kube/watch-options.js';
import { NO_KUBECONFIG } from '../kubeconfig/load.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { Connection } from '../library/connection.js';
import { sessionOf, toConnection } from '../library/open.js';
import { parseJwt } from '../pki/jwt.js';
import { NAME_LABEL } from './names.js';
import { createLinkSecrets, type LinkLogin } from './remote-secrets.js';
import type { ClusterEvent, WatchClustersOptions } from './cluster-events.js';

const OPTIONS: OptionNames<WatchClustersOptions> = { ...WATCH_OPTIONS, namespace: true, labelSelector: true };

interface Remote extends Pick<ClusterEvent, 'labels' | 'connection'> {
  /** Takes the token of a login that is otherwise the same. False for any other, which needs a new connection. */
  renew(login: LinkLogin): boolean;
}

/** All of a login that must not change without an event. */
function describeLogin({ token, ...rest }: LinkLogin): string {
  return JSON.stringify([rest, parseJwt(token)?.sub]);
}

function openRemote(first: LinkLogin, host: Host): Remote {
  const { server, certificateAuthority: certificateAuthorityData, tlsServerName, namespace } = first;
  let login = first;
  let renewal = new AbortController();
  const credentials = (): { token: string } => ({ token: login.token });
  const options = { server, certificateAuthorityData, tlsServerName, namespace, credentials };
  const session = createSession(resolveTarget(NO_KUBECONFIG, options, host), host);
  return {
    labels: { ...first.labels },
    connection: toConnection(session, { renewed: () => renewal.signal }),
    renew(next) {
      if (next === login) return true;
      if (describeLogin(next) !== describeLogin(login)) return false;
      const isNewToken = next.token !== login.token;
      login = next;
      if (isNewToken) {
        session.credentials.forget();
        renewal.abort();
        renewal = new AbortController();
      }
      return true;
    },
  };
}

/** Makes `remotes` match `logins`. A login that cannot be used, such as one for a plain http server, is left out. */
function reconcile(remotes: Map<string, Remote>, logins: ReadonlyMap<string, LinkLogin>, host: Host): void {
  for (const [name, remote] of remotes) {
    const login = logins.get(name);
    if (login && remote.renew(login)) continue;
    remotes.delete(name);
    void remote.connection.close();
  }
  for (const [name, login] of logins) {
    try {
      if (!remotes.has(name)) remotes.set(name, openRemote(login, host));
    } catch (error) {
      if (!(error instanceof KubecredError)) throw error;
      host.onEvent?.({ step: 'kubeconfig', message: `the link ${printable(name)} is left out: ${error.message}` });
    }
  }
}

/** Brings `given`, which the caller has heard of, one step nearer to `remotes`, and returns that step. */
function nextEvent(given: Map<string, Remote>, remotes: ReadonlyMap<string, Remote>): ClusterEvent | undefined {
  for (const [name, { labels, connection }] of given) {
    if (remotes.has(name)) continue;
    given.delete(name);
    return { type: 'DELETED', name, labels, connection };
  }
  for (const [name, remote] of remotes) {
    if (given.get(name) === remote) continue;
    const type = given.has(name) ? 'MODIFIED' : 'ADDED';
    given.set(name, remote);
    return { type, name, labels: remote.labels, connection: remote.connection };
  }
  return undefined;
}

export async function* followRemotes(
  hub: Connection,
  options: WatchClustersOptions = {},
): AsyncGenerator<ClusterEvent, void> {
  const session = sessionOf(hub);
  if (!session) throw usageError('the hub is not a connection', 'Pass what `await connect()` returns.');
  checkNames(options, OPTIONS, 'watchClusters');
  checkTypes(options, TEXT, 'labelSelector');
  const { namespace = session.target.namespace, labelSelector, onRetry } = options;
  checkName('label', 'namespace', namespace);
  const leaving = new AbortController();
  const { signal, release } = createDeadline(0, Error, options.signal, leaving.signal);
  const remotes = new Map<string, Remote>();
  let wake = (): void => {};
  let hasEnded = false;
  let isSyncDue = false;

  // This runs apart from the caller's loop, so that tokens are renewed while the loop's body is busy.
  const readSecrets = async (): Promise<void> => {
    const selector = labelSelector?.trim() ? `${NAME_LABEL},${labelSelector}` : NAME_LABEL;
    const path = apiPath`/api/v1/namespaces/${namespace}/secrets?labelSelector=${selector}`;
    const secrets = createLinkSecrets();
    let isListed = false;
    try {
      for await (const event of listAndWatch(session, path, { signal, onRetry })) {
        if (event.type === 'SYNCED') isListed = isSyncDue = true;
        else if (event.type === 'DELETED') secrets.delete(event.object);
        else secrets.set(event.object);
        if (isListed) reconcile(remotes, secrets.choose(), session.host);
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

  const given = new Map<string, Remote>();
  try {
    while (!hasEnded) {
      const event = nextEvent(given, remotes);
      if (event) {
        yield event;
      } else if (isSyncDue) {
        isSyncDue = false;
        await options.onSync?.();
      } else {
        await new Promise<void>((resolve) => (wake = resolve));
      }
    }
  } finally {
    leaving.abort();
    await reading;
  }
}
