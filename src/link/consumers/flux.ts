import { type ConsumerFormat, needToWrite, renderKubeconfig } from './consumer.js';

export const flux: ConsumerFormat = {
  secretName: ({ name }) => `${name}-flux`,
  labels: () => ({ 'reconcile.fluxcd.io/watch': 'Enabled' }),
  key: () => 'value',
  render: renderKubeconfig,
  installation: () => '/apis/source.toolkit.fluxcd.io',
  needs: () => [needToWrite('Flux')],
  advice: ({ consumer }) =>
    `In a Kustomization or HelmRelease, set spec.kubeConfig.secretRef.name to ${consumer.name}.`,
};
