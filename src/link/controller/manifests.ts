import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import type { Manifest } from '../../kube/manifests.js';
import type { Cluster } from '../../kube/objects.js';
import type { Rule } from '../../kube/rbac.js';
import { canI } from '../../kube/reviews.js';
import { CONTROLLER, DEFAULT_NAMESPACE, installAdvice, LINK_GROUP } from '../names.js';
import { accountSubject, planRole } from '../rbac.js';
import { checkCrd } from '../store.js';
import { planCrd } from './crd.js';

export interface ManifestOptions {
  readonly namespace: string;
  readonly image?: string;
  /** Further arguments for the controller. */
  readonly args?: readonly string[];
}

export const DEFAULT_IMAGE = `kubecred:${VERSION}`;
const PORT = 8080;
/** By number, so that the kubelet can check runAsNonRoot. The image has the same. */
export const USER = 1000;

/** All within its own namespace. `link apply` gives it each consumer's Secret by name. */
const RULES: readonly Rule[] = [
  { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list', 'watch'] },
  { apiGroups: [LINK_GROUP], resources: ['links'], verbs: ['get', 'list', 'watch', 'create'] },
  { apiGroups: [LINK_GROUP], resources: ['links/status'], verbs: ['patch'] },
  { apiGroups: [''], resources: ['events'], verbs: ['create'] },
  // `create` cannot be limited to a name, since RBAC is asked before the name is read.
  { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['create'] },
  { apiGroups: ['coordination.k8s.io'], resources: ['leases'], resourceNames: [CONTROLLER], verbs: ['get', 'update'] },
];

/** Fails if the CRD or any of the controller's own rights is missing. A single pass needs no Lease and no watch. */
export async function checkInstallation(access: Cluster, namespace: string, isOnce = false): Promise<void> {
  const lacking: string[] = [];
  for (const { apiGroups: [group] = [], resources: [path = ''] = [], resourceNames: [name] = [], verbs } of RULES) {
    const [resource = '', subresource] = path.split('/');
    for (const verb of verbs.filter((one) => !isOnce || (one !== 'watch' && resource !== 'leases'))) {
      const permission = { verb, group, resource, subresource, name, namespace };
      if (!(await canI(access.session, permission, { signal: access.signal })).allowed) lacking.push(`${verb} ${path}`);
    }
  }
  if (lacking.length === 0) return checkCrd(access, namespace);
  const summary = `the controller is not allowed to ${lacking.join(', ')} in ${quote(namespace)}`;
  throw new KubecredError('link-controller-forbidden', summary, { fix: installAdvice(namespace) });
}

function planContainer({ namespace, image = DEFAULT_IMAGE, args = [] }: ManifestOptions): object {
  const where = namespace === DEFAULT_NAMESPACE ? [] : [`--controller-namespace=${namespace}`];
  const probe = (path: string): object => ({ httpGet: { path, port: 'http' }, timeoutSeconds: 5 });
  return {
    name: 'controller',
    image,
    args: ['controller', `--listen=:${PORT}`, ...where, ...args],
    // Node resolves names on this pool, where a few that never answer would hold up the rest.
    env: [{ name: 'UV_THREADPOOL_SIZE', value: '128' }],
    ports: [{ name: 'http', containerPort: PORT }],
    livenessProbe: probe('/healthz'),
    readinessProbe: probe('/readyz'),
    resources: { requests: { cpu: '20m', memory: '128Mi' }, limits: { memory: '384Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
  };
}

/** There is no Namespace, which `kubectl delete -f` would delete with every record and all else that is in it. */
export function planController(options: ManifestOptions): Manifest[] {
  const { namespace } = options;
  const labels = { 'app.kubernetes.io/name': CONTROLLER };
  const metadata = { name: CONTROLLER, namespace, labels };
  const selector = { matchLabels: labels };
  const pod = {
    serviceAccountName: CONTROLLER,
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER,
      runAsGroup: USER,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: 'kubernetes.io/hostname',
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: selector,
      },
    ],
    containers: [planContainer(options)],
  };
  const annotations = { 'prometheus.io/scrape': 'true', 'prometheus.io/port': String(PORT) };
  return [
    planCrd(),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...planRole(metadata, accountSubject(metadata), RULES),
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas: 2, selector, template: { metadata: { labels, annotations }, spec: pod } },
    },
  ];
}
