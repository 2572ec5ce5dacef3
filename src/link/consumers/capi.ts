import { type ConsumerFormat, renderKubeconfig } from './consumer.js';

/** Cluster API finds the Secret by the name of its Cluster, which the link must therefore share. */
export const capi: ConsumerFormat = {
  secretName: ({ name }) => `${name}-kubeconfig`,
  hasFixedName: true,
  type: 'cluster.x-k8s.io/secret',
  labels: ({ name }) => ({ 'cluster.x-k8s.io/cluster-name': name }),
  key: () => 'value',
  render: renderKubeconfig,
  installation: () => '/apis/cluster.x-k8s.io',
  // See runningOnWorkloadCluster in its controllers/clustercache/cluster_accessor_client.go.
  needs: () => [
    {
      permissions: [{ verb: 'get', resource: 'pods', namespace: 'capi-system' }],
      problem: 'Cluster API cannot connect: it first gets its own Pod in capi-system on the remote, and a 403 stops it',
      fix: 'Give it a cluster-wide role that can get Pods.',
    },
  ],
};
