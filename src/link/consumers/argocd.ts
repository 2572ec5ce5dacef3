import { apiPath } from '../../kube/api.js';
import { toBase64 } from '../../kubeconfig/write.js';
import { type ConsumerFormat, type Destination, type Need, needToWrite } from './consumer.js';

// Its cache needs no more. With `get`, this would cover subresources such as nodes/proxy, which runs commands.
const LIST_ALL = { apiGroups: ['*'], resources: ['*'], verbs: ['list', 'watch'] };

/** The namespaces that Argo CD's cache is limited to. Empty, it covers the cluster. */
function namespacesOf({ consumer: { rights }, version }: Destination): string[] {
  // In format 1 that key is the user's own.
  if (version === 1 || rights.some(({ namespace }) => !namespace)) return [];
  return [...new Set(rights.flatMap(({ namespace }) => namespace ?? []))].sort();
}

function needToList(namespace?: string): Need {
  return {
    permissions: ['list', 'watch'].map((verb) => ({ verb, group: '*', resource: '*', namespace })),
    problem: `Argo CD cannot sync: it lists every kind ${namespace ? `in ${namespace}` : 'cluster-wide'}, and its roles do not allow that`,
    fix: 'Give it the ClusterRole admin in the namespaces that it deploys to, and no cluster-wide role. Or set resource.respectRBAC: normal in argocd-cm.',
  };
}

export const argocd: ConsumerFormat = {
  secretName: ({ name }) => `cluster-${name}`,
  labels: () => ({ 'argocd.argoproj.io/secret-type': 'cluster' }),
  key: () => 'config',
  render: ({ certificateAuthority, tlsServerName }, token) =>
    JSON.stringify({
      bearerToken: token,
      tlsClientConfig: {
        insecure: false,
        serverName: tlsServerName,
        caData: certificateAuthority && toBase64(certificateAuthority),
      },
    }),
  otherData(link) {
    const [namespaces, { project }] = [namespacesOf(link).join(','), link.consumer];
    return { name: link.name, server: link.server, ...(namespaces && { namespaces }), ...(project && { project }) };
  },
  days: 1,
  installation: ({ consumer }) => apiPath`/api/v1/namespaces/${consumer.namespace}/configmaps/argocd-cm`,
  needs(link, settings) {
    const isSelective = settings['resource.respectRBAC'] || settings['resource.inclusions'];
    const namespaces = namespacesOf(link);
    const toList = namespaces.length > 0 ? namespaces.map(needToList) : [needToList()];
    return [...(isSelective ? [] : toList), needToWrite('Argo CD')];
  },
  // `admin` and `edit` lack a few kinds, such as PodTemplates, and one 403 fails the whole sync. Both can already read
  // Secrets and act as any service account where they apply.
  extraRoles: ({ consumer }) =>
    consumer.rights
      .filter(({ kind, name }) => kind === 'ClusterRole' && ['admin', 'edit'].includes(name))
      .map(({ namespace }) => ({ namespace, rules: [LIST_ALL], allows: 'list and watch every kind' })),
};
