import type { ConnectOptions } from '../../client/options.js';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { parseMarker } from '../../kubeconfig/marker.js';
import { isSameServer } from '../spec.js';

export interface RemoteContext {
  readonly name: string;
  readonly server: string;
}

export async function loadContexts(options: ConnectOptions): Promise<RemoteContext[]> {
  const { contexts, clusters } = await loadKubeconfig(options, createHost(options.host));
  return [...contexts.values()].map(({ name, fields }) => {
    const cluster = clusters.get(fields.cluster);
    // In a shell that points at the agent, each context has a gateway's address.
    return { name, server: cluster ? (parseMarker(cluster)?.upstream ?? cluster.fields).server : '' };
  });
}

/** The one context at the link's address, or else the one with its name: `server` can be a private address. */
export function findContext(contexts: readonly RemoteContext[], link: RemoteContext): string | undefined {
  const matching = contexts.filter(({ server }) => isSameServer(server, link.server));
  if (matching.length === 1) return matching[0]?.name;
  return (matching.length > 0 ? matching : contexts).find(({ name }) => name === link.name)?.name;
}

export function chooseContext(contexts: readonly RemoteContext[], link: RemoteContext): string {
  const names = contexts.filter(({ server }) => isSameServer(server, link.server)).map(({ name }) => name);
  const chosen = findContext(contexts, link);
  if (chosen) return chosen;
  throw usageError(
    names.length === 0
      ? `no context leads to the remote at ${link.server}, and none is called ${link.name}`
      : `several contexts lead to the remote: ${listNames(names)}`,
    "Name an administrator's login to it with --remote-context or --remote-kubeconfig.",
  );
}
