import type { Connection } from '../library/connect.js';
import type { WatchOptions } from '../kube/watch.js';

export interface ClusterEvent {
  /** `MODIFIED` means a new address or CA. A renewed token is no event. */
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  /** The name of the link. */
  readonly name: string;
  /** It is closed, which ends its watches, when the link is modified or deleted and when the loop ends. */
  readonly connection: Connection;
}

export interface WatchClustersOptions extends WatchOptions {
  /** Where the links' Secrets are. By default, the namespace of `hub`. */
  readonly namespace?: string;
}

/**
 * A client for each link that has a Secret in a namespace. It needs the rights to list and watch Secrets there.
 *
 * @example
 * for await (const { type, name, connection } of watchClusters(await connect(), { namespace: 'ops' })) {}
 */
export async function* watchClusters(
  hub: Connection,
  options?: WatchClustersOptions,
): AsyncGenerator<ClusterEvent, void> {
  yield* (await import('./remote-clients.js')).followRemotes(hub, options);
}
