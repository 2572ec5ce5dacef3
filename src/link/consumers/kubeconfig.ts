import { type Consumer, renderKubeconfig } from './consumer.js';

export const kubeconfig: Consumer = {
  secretName: ({ name }) => `${name}-kubeconfig`,
  key: () => 'kubeconfig',
  render: renderKubeconfig,
};
