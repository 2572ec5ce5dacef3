import { acceptOptions, CONNECT_OPTIONS, type ConnectOptions, checkOptions } from '../client/options.js';
import { checkFiles, type Session } from '../client/session.js';
import { createHost } from '../core/host.js';
import { onAbort } from '../core/wait.js';
import { loadKubeconfig, NO_KUBECONFIG } from '../kubeconfig/load.js';
import type { Connection } from '../library/connection.js';
import { sessionOf } from '../library/open.js';
import type { Relay } from './bun-relay.js';
import { buildKubeConfig, type ConnectedKubeConfig } from './kube-config.js';
import { loadPeer } from './peer.js';

export type { ConnectedKubeConfig };

async function startRelayOnBun(): Promise<Relay | undefined> {
  return process.versions.bun ? (await import('./bun-relay.js')).startRelay() : undefined;
}

async function fromSession(session: Session): Promise<ConnectedKubeConfig> {
  const peer = await loadPeer();
  const relay = await startRelayOnBun();
  if (relay) onAbort(session.pool.closed, () => relay.close());
  return buildKubeConfig(peer, { found: NO_KUBECONFIG, options: {}, host: session.host, session }, relay).kubeConfig;
}

async function fromOptions(options: ConnectOptions): Promise<ConnectedKubeConfig> {
  checkOptions(options);
  const peer = await loadPeer();
  const host = createHost(options.host);
  const found = await loadKubeconfig(options, host);
  const { kubeConfig, current } = buildKubeConfig(peer, { found, options, host }, await startRelayOnBun());
  // With nothing to start from, the program can still load something. If it does not, its first call fails.
  const isEmpty = found.files.length === 0 && !found.pod && !options.server && !options.context && !options.credentials;
  if (!isEmpty) await checkFiles(current());
  return kubeConfig;
}

/**
 * A `KubeConfig` for `@kubernetes/client-node` 1.4 or 2. Given a connection, it uses that one's server, login and
 * sockets. Given options, it finds the cluster and logs in as `connect()` does.
 *
 * @example
 * const api = (await createKubeConfig({ context: 'prod' })).makeApiClient(CoreV1Api);
 * const remote = (await createKubeConfig(connection)).makeApiClient(CoreV1Api);
 */
export async function createKubeConfig(source: Connection | ConnectOptions = {}): Promise<ConnectedKubeConfig> {
  const session = sessionOf(source);
  if (session) return fromSession(session);
  return fromOptions(acceptOptions(source as ConnectOptions, CONNECT_OPTIONS, 'createKubeConfig'));
}
