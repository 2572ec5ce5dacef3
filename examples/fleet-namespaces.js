// A multi-cluster operator: on each cluster that is linked into its namespace, it labels every namespace with the
// cluster's name. Give it a cluster with a ClusterRole that may list, watch and patch namespaces:
//   kubecred link add NAME --for kubeconfig --clusterrole ROLE --cluster-wide ...
import { CoreV1Api, PatchStrategy, setHeaderOptions } from '@kubernetes/client-node';
import { connect, watchClusters } from 'kubecred';
import { createKubeConfig } from 'kubecred/client-node';

const LABEL = 'example.com/cluster';
const MERGE = setHeaderOptions('Content-Type', PatchStrategy.MergePatch);

// The watch lasts through any outage, and ends when the link is changed or removed.
async function reconcile(cluster, connection) {
  const api = (await createKubeConfig(connection)).makeApiClient(CoreV1Api);
  const report = (error) => console.error(cluster, error.message);
  const body = { metadata: { labels: { [LABEL]: cluster } } };
  const label = (name) => api.patchNamespace({ name, body }, MERGE).catch(report);

  // A write may fail, so each namespace is tried again until the watch shows its label.
  const unlabelled = new Set();
  const retries = setInterval(() => unlabelled.forEach((name) => void label(name)), 5000);
  try {
    for await (const { type, object } of connection.watch('/api/v1/namespaces', { onRetry: report })) {
      const { name, labels } = object.metadata;
      console.log(cluster, type, name);
      if (type === 'DELETED' || labels?.[LABEL] === cluster) {
        unlabelled.delete(name);
      } else {
        unlabelled.add(name);
        await label(name);
      }
    }
  } finally {
    clearInterval(retries);
  }
}

const stopping = new AbortController();
process.once('SIGTERM', () => stopping.abort());

const hub = await connect();
for await (const { type, name, connection } of watchClusters(hub, { signal: stopping.signal })) {
  console.log('cluster', type, name);
  if (type !== 'DELETED') void reconcile(name, connection);
}
