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
  const { kubeConfig, session } = buildKubeConfig(peer, await loadKubeconfig(options, host), options, host);
  await checkFiles(session);
  return kubeConfig;
}
