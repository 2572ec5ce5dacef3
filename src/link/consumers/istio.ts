import { type Consumer, renderKubeconfig } from './consumer.js';

/** Istio takes every key for the ID of a cluster, so there must be no other. */
export const istio: Consumer = {
  secretName: ({ name }) => `istio-remote-secret-${name}`,
  labels: () => ({ 'istio/multiCluster': 'true' }),
  annotations: ({ name }) => ({ 'networking.istio.io/cluster': name }),
  key: ({ name }) => name,
  render: renderKubeconfig,
};
