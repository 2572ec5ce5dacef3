import type { WatchEvent, WatchOptions } from '../kube/watch-options.js';
import type { KubeObject } from '../kube/watch-requests.js';
import type { Target } from '../kubeconfig/target.js';
import type { Upgrade } from '../client/upgrade.js';

/**
 * A client for one cluster. It is safe to share: any number of requests may run at once.
 *
 * @example
 * await using kube: Connection = await connect();
 * const response = await kube.fetch('/version');
 */
export interface Connection {
  /** The server, the login and the namespace that were chosen. Printing it shows no secret. */
  readonly target: Target;
  /** The standard `fetch`, logged in. It takes a path, or a URL within the cluster. */
  readonly fetch: typeof fetch;
  readonly upgrade: Upgrade;
  /**
   * Every object of a collection as `ADDED`, and then every change. It resumes after any break and misses nothing.
   *
   * @example
   * for await (const { type, object } of kube.watch('/api/v1/pods?labelSelector=app=web', { signal })) {}
   */
  watch<Item = KubeObject>(path: string, options?: WatchOptions): AsyncGenerator<WatchEvent<Item>, void>;
  /** Ends every request, watch and plugin. An idle connection keeps no process alive, so this is optional at exit. */
  close(): Promise<void>;
  /** The same as `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}
