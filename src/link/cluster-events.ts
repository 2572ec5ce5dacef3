// What a program passes to watchClusters, and gets from it.
import type { Connection } from '../library/connection.js';
import type { WatchOptions } from '../kube/watch-options.js';

/**
 * One change to the set of linked clusters.
 *
 * @example
 * if (event.type !== 'DELETED' && event.labels.env === 'prod') void reconcile(event.name, event.connection);
 */
export interface ClusterEvent {
  /** `MODIFIED` means a new address, CA, account or labels, and brings a new connection. A renewed token is no event. */
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  /** The name of the link. */
  readonly name: string;
  /** The labels of the link's Secret. */
  readonly labels: Readonly<Record<string, string>>;
  /** It is closed, which ends its watches, when the link is modified or deleted and when the loop ends. */
  readonly connection: Connection;
}

/**
 * Which links to follow. `onSync` is called once each link of a whole list has had its event.
 *
 * @example
 * watchClusters(hub, { namespace: 'ops', labelSelector: 'env=prod', signal });
 */
export interface WatchClustersOptions extends WatchOptions {
  /** Where the links' Secrets are. By default, the namespace of `hub`. */
  readonly namespace?: string;
  /** Only links whose Secret matches this selector, such as `env=prod`. */
  readonly labelSelector?: string;
}
