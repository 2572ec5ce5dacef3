import { type ConsumerFormat, renderKubeconfig } from './consumer.js';

export const kubeconfig: ConsumerFormat = {
  secretName: ({ name }) => `${name}-kubeconfig`,
  key: () => 'kubeconfig',
  render: renderKubeconfig,
};
