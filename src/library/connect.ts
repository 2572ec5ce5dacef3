import type { ConnectOptions } from '../client/options.js';
import type { Connection } from './connection.js';

/**
 * Finds the cluster as kubectl does, or else the pod's own service account. The files that it names are read at once;
 * a plugin runs and a connection opens at the first request.
 *
 * @example
 * const kube = await connect({ context: 'prod' });
 * const pods = await (await kube.fetch('/api/v1/pods')).json();
 * await kube.close();
 */
export async function connect(options?: ConnectOptions): Promise<Connection> {
  // Loaded at first use, so that a tool which only sometimes talks to a cluster pays nothing at start-up.
  // One import: Deno 2.8 fails when several at once share a module.
  const { openConnection } = await import('./open.js');
  return openConnection(options);
}
