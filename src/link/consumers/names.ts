/** What `--for` takes, and what records store. */
export const CONSUMER_NAMES = [
  'k8ssandra',
  'k8ssandra-mounted',
  'argocd',
  'flux',
  'capi',
  'istio',
  'kubeconfig',
  'token',
] as const;

export type ConsumerName = (typeof CONSUMER_NAMES)[number];
