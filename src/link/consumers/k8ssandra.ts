import { type Manifest, planMetadata } from '../../kube/manifests.js';
import { toBase64 } from '../../kubeconfig/write.js';
import { type ConsumerFormat, type Destination, kubeconfigOf, renderKubeconfig } from './consumer.js';

export const CLIENT_CONFIG = { apiVersion: 'config.k8ssandra.io/v1beta1', kind: 'ClientConfig' };

function clientConfig({ name, consumer }: Destination, secretName: string): Manifest {
  return {
    ...CLIENT_CONFIG,
    metadata: planMetadata(name, consumer.namespace),
    spec: { contextName: name, kubeConfigSecret: { name: secretName } },
  };
}

const operator: Pick<ConsumerFormat, 'installation' | 'needs'> = {
  installation: () => '/apis/k8ssandra.io',
  needs: ({ consumer: { namespace } }) => [
    {
      permissions: [
        { verb: 'list', group: 'cassandra.datastax.com', resource: 'cassandradatacenters', namespace },
        { verb: 'list', resource: 'secrets', namespace },
      ],
      problem: `k8ssandra-operator may fail to start: it lists CassandraDatacenters and Secrets in ${namespace} on each remote`,
      fix: "Give it the operator's own Role there, usually k8ssandra-operator.",
    },
  ],
};

export const k8ssandra: ConsumerFormat = {
  ...operator,
  secretName: ({ name }) => `${name}-config`,
  key: () => 'kubeconfig',
  render: renderKubeconfig,
  companions: (link) => [clientConfig(link, link.consumer.name)],
  days: 30,
  restarts: true,
  advice: ({ name }) => `In a datacenter, set k8sContext to ${name}. The operator restarts at each renewal.`,
};

function mountPath({ name }: Destination): string {
  return `/var/run/secrets/kubecred/${name}`;
}

/** The kubeconfig that the operator watches never changes. It names a file, which the kubelet keeps up to date. */
export const k8ssandraMounted: ConsumerFormat = {
  ...operator,
  secretName: ({ name }) => `${name}-mounted-token`,
  key: () => 'token',
  render: (_link, token) => token,
  companions: (link) => [
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: planMetadata(k8ssandra.secretName(link), link.consumer.namespace),
      data: { kubeconfig: toBase64(kubeconfigOf(link, { tokenFile: `${mountPath(link)}/token` })) },
    },
    clientConfig(link, k8ssandra.secretName(link)),
  ],
  advice: (link) =>
    `The operator cannot start until the Secret ${link.consumer.name} is mounted into it at ${mountPath(link)}, without subPath.`,
};
