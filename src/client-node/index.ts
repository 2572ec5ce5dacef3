import { type ConnectOptions, checkOptions } from '../client/options.js';
import { checkFiles } from '../client/session.js';
import { createHost } from '../core/host.js';
import { loadKubeconfig } from '../kubeconfig/load.js';
import { buildKubeConfig, type ConnectedKubeConfig } from './kube-config.js';
import { loadPeer } from './peer.js';

export type { ConnectedKubeConfig };

/**
 * A `KubeConfig` for `@kubernetes/client-node` 1.4 or 2, found and logged in as by `connect()`.
 *
 * @example
 * const api = (await createKubeConfig({ context: 'prod' })).makeApiClient(CoreV1Api);
 */
export async function createKubeConfig(options: ConnectOptions = {}): Promise<ConnectedKubeConfig> {
  checkOptions(options);
  const peer = await loadPeer();
  const host = createHost(options.host);
  const config = await loadKubeconfig(options, host);
  const relay = process.versions.bun ? await (await import('./bun-relay.js')).startRelay() : undefined;
  const { kubeConfig, current } = buildKubeConfig(peer, config, options, host, relay);
  // With nothing to start from, the program can still load something. If it does not, its first call fails.
  const isEmpty =
    config.files.length === 0 && !config.pod && !options.server && !options.context && !options.credentials;
  if (!isEmpty) await checkFiles(current());
  return kubeConfig;
}
