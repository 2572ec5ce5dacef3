// A multi-cluster operator: it reports the namespaces of every cluster that is linked into its own namespace.
// Give it a cluster with: kubecred link add NAME --for kubeconfig --clusterrole view --cluster-wide ...
import { connect, watchClusters } from 'kubecred';

const stopping = new AbortController();
process.once('SIGTERM', () => stopping.abort());

// This loop ends by itself when the link is moved or removed.
async function follow(cluster, connection) {
  for await (const { type, object } of connection.watch('/api/v1/namespaces')) {
    console.log(cluster, type, object.metadata.name);
  }
}

const hub = await connect();
for await (const { type, name, connection } of watchClusters(hub, { signal: stopping.signal })) {
  console.log('cluster', type, name);
  if (type !== 'DELETED') follow(name, connection).catch((error) => console.error(name, error.message));
}
