import { VERSION } from '../../core/version.js';
import type { Manifest } from '../../kube/manifests.js';
import type { Rule } from '../../kube/rbac.js';
import { CONTROLLER, DEFAULT_NAMESPACE, LINK_GROUP, STATUS_CONFIG_MAP } from '../names.js';
import { accountSubject, planNamespace, planRole } from '../rbac.js';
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

/** `create` cannot be limited to a name, since RBAC is asked before the name is read. */
function ownObject(group: string, resource: string, name: string): Rule[] {
  const common = { apiGroups: [group], resources: [resource] };
  return [
    { ...common, verbs: ['create'] },
    { ...common, resourceNames: [name], verbs: ['get', 'update'] },
  ];
}

/** All within its own namespace. `link apply` gives it each consumer's Secret by name. */
const RULES: readonly Rule[] = [
  { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list', 'watch'] },
  { apiGroups: [LINK_GROUP], resources: ['links'], verbs: ['get', 'list', 'watch'] },
  { apiGroups: [LINK_GROUP], resources: ['links/status'], verbs: ['patch'] },
  { apiGroups: [''], resources: ['events'], verbs: ['create'] },
  ...ownObject('', 'configmaps', STATUS_CONFIG_MAP),
  ...ownObject('coordination.k8s.io', 'leases', CONTROLLER),
];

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
    // A namespace of the user's choosing may hold other pods, which this label would refuse.
    planNamespace(
      namespace,
      namespace === DEFAULT_NAMESPACE ? { 'pod-security.kubernetes.io/enforce': 'restricted' } : {},
    ),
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
