import type { ConnectOptions } from '../../client/options.js';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { parseMarker } from '../../kubeconfig/marker.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import type { LinkRef } from '../names.js';
import { parseLinkSpec } from '../record.js';
import type { Access } from '../secrets.js';
import { loadRecord } from '../store.js';
import { isSameServer } from './admins.js';

/** The one context of the user's kubeconfig that is at the link's address. A record never names a context itself. */
export async function findRemoteContext(controlPlane: Access, ref: LinkRef, options: ConnectOptions): Promise<string> {
  const { server } = parseLinkSpec(await loadRecord(controlPlane, ref));
  const { contexts, clusters } = await loadKubeconfig(options, createHost(options.host));
  // In a shell that points at the agent, each context has a gateway's address.
  const serverOf = (name: string): string => {
    const cluster = clusters.get(name);
    return cluster ? (parseMarker(cluster)?.upstream ?? cluster.fields).server : '';
  };
  const names = [...contexts.values()]
    .filter(({ fields }) => isSameServer(serverOf(fields.cluster), server))
    .map(({ name }) => name);
  if (names.length === 1 && names[0]) return names[0];
  throw usageError(
    names.length === 0
      ? `no context leads to the remote at ${server}`
      : `several contexts lead to the remote: ${listNames(names)}`,
    "Name an administrator's login to it with --remote-context or --remote-kubeconfig.",
  );
}
