import type { Host } from '../core/host.js';
import { loadOriginals, loadOriginalTarget, originalPaths } from '../gateway/sources.js';
import { type Kubeconfig, loadKubeconfig, notFoundError } from '../kubeconfig/load.js';
import { isDerived } from '../kubeconfig/marker.js';
import type { CliOptions } from './flags.js';

function leadsToGateway({ clusters }: Kubeconfig): boolean {
  return [...clusters.values()].some(isDerived);
}

/** The user's own kubeconfig, also in a shell that points at a gateway. */
export async function loadSourceKubeconfig(options: CliOptions, host: Host): Promise<Kubeconfig> {
  const config = await loadKubeconfig(options, host);
  if (config.files.length === 0) throw notFoundError(config.location);
  if (!leadsToGateway(config)) return config;
  return { ...(await loadOriginals(originalPaths(config))), currentContext: config.currentContext };
}

/** Fails where a gateway limits this shell's use of the context. The current one decides for one that it hides. */
export async function refuseLimitedShell({ kubeconfig }: CliOptions, context: string, host: Host): Promise<void> {
  const config = await loadKubeconfig({ kubeconfig }, host);
  if (!leadsToGateway(config)) return;
  await loadOriginalTarget({ kubeconfig, context: config.contexts.has(context) ? context : undefined }, host);
}
