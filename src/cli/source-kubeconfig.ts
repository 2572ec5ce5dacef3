import type { Host } from '../core/host.js';
import { loadOriginals, originalPaths } from '../gateway/sources.js';
import { type Kubeconfig, loadKubeconfig, notFoundError } from '../kubeconfig/load.js';
import { isDerived } from '../kubeconfig/marker.js';
import type { CliOptions } from './flags.js';

/** The user's own kubeconfig, also in a shell that points at a gateway. */
export async function loadSourceKubeconfig(options: CliOptions, host: Host): Promise<Kubeconfig> {
  const config = await loadKubeconfig(options, host);
  if (config.files.length === 0) throw notFoundError(config.location);
  if (![...config.clusters.values()].some(isDerived)) return config;
  return { ...(await loadOriginals(originalPaths(config))), currentContext: config.currentContext };
}
