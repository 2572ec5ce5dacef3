import { type ConsumerFormat, renderKubeconfig } from './consumer.js';

/** Istio takes every key for the ID of a cluster, so there must be no other. */
export const istio: ConsumerFormat = {
  secretName: ({ name }) => `istio-remote-secret-${name}`,
  labels: () => ({ 'istio/multiCluster': 'true' }),
  annotations: ({ name }) => ({ 'networking.istio.io/cluster': name }),
  key: ({ name }) => name,
  render: renderKubeconfig,
  days: 365,
  installation: () => '/apis/networking.istio.io',
  needs: () => [
    {
      permissions: [
        ...['services', 'pods', 'namespaces'].map((resource) => ({ verb: 'watch', resource })),
        { verb: 'watch', group: 'discovery.k8s.io', resource: 'endpointslices' },
      ],
      problem: 'Istio cannot discover endpoints: it watches Services, Pods, Namespaces and EndpointSlices cluster-wide',
      fix: "Bind Istio's ClusterRole istio-reader-clusterrole-istio-system cluster-wide.",
    },
  ],
  warning:
    "Each new token can interrupt Istio's traffic to the remote: up to 1.29 until its new client has synced, and in some 1.30 releases until istiod restarts. Keep its duration long.",
};
