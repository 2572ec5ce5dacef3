import type { Connection } from '../library/connection.js';
import type { ClusterEvent, WatchClustersOptions } from './cluster-events.js';

/**
 * A client for each link that has a Secret in a namespace. It needs the rights to list and watch Secrets there.
 *
 * @example
 * for await (const { type, name, labels, connection } of watchClusters(await connect(), { namespace: 'ops' })) {}
 */
export async function* watchClusters(
  hub: Connection,
  options?: WatchClustersOptions,
): AsyncGenerator<ClusterEvent, void> {
  yield* (await import('./remote-clients.js')).followRemotes(hub, options);
}
