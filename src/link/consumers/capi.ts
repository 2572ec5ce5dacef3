import { type Consumer, renderKubeconfig } from './consumer.js';

/** Cluster API finds the Secret by the name of its Cluster, which the link must therefore share. */
export const capi: Consumer = {
  secretName: ({ name }) => `${name}-kubeconfig`,
  type: 'cluster.x-k8s.io/secret',
  labels: ({ name }) => ({ 'cluster.x-k8s.io/cluster-name': name }),
  key: () => 'value',
  render: renderKubeconfig,
};
