import { type Manifest, planMetadata } from '../../kube/manifests.js';
import { toBase64 } from '../../kubeconfig/write.js';
import { type Consumer, type Destination, kubeconfigOf, renderKubeconfig } from './consumer.js';

function clientConfig(link: Destination, namespace: string): Manifest {
  return {
    apiVersion: 'config.k8ssandra.io/v1beta1',
    kind: 'ClientConfig',
    metadata: planMetadata(link.name, namespace),
    spec: { contextName: link.name, kubeConfigSecret: { name: k8ssandra.secretName(link) } },
  };
}

export const k8ssandra: Consumer = {
  secretName: ({ name }) => `${name}-config`,
  key: () => 'kubeconfig',
  render: renderKubeconfig,
  companions: (link, namespace) => [clientConfig(link, namespace)],
  restarts: true,
  advice: ({ name }) => `In a datacenter, set k8sContext to ${name}. The operator restarts at each renewal.`,
};

function mountPath({ name }: Destination): string {
  return `/var/run/secrets/kubecred/${name}`;
}

/** The kubeconfig that the operator watches never changes. It names a file, which the kubelet keeps up to date. */
export const k8ssandraMounted: Consumer = {
  secretName: ({ name }) => `${name}-mounted-token`,
  key: () => 'token',
  render: (_link, token) => token,
  companions: (link, namespace) => [
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: planMetadata(k8ssandra.secretName(link), namespace),
      data: { kubeconfig: toBase64(kubeconfigOf(link, { tokenFile: `${mountPath(link)}/token` })) },
    },
    clientConfig(link, namespace),
  ],
  advice: (link) =>
    `The operator cannot start until the Secret ${k8ssandraMounted.secretName(link)} is mounted into it at ${mountPath(link)}, without subPath.`,
};
