import { type Consumer, renderKubeconfig } from './consumer.js';

export const flux: Consumer = {
  secretName: ({ name }) => `${name}-flux`,
  labels: () => ({ 'reconcile.fluxcd.io/watch': 'Enabled' }),
  key: () => 'value',
  render: renderKubeconfig,
  advice: (link) =>
    `In a Kustomization or HelmRelease, set spec.kubeConfig.secretRef.name to ${flux.secretName(link)}.`,
};
