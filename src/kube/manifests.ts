import { usageError } from '../core/error.js';
import { checkName, deriveName } from './names.js';

export const RBAC_GROUP = 'rbac.authorization.k8s.io';
export const RBAC_API = `${RBAC_GROUP}/v1`;
export const MANAGED_BY = 'app.kubernetes.io/managed-by';

export type Labels = Readonly<Record<string, string>>;

/** An object as it is sent to the API server. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string;
    readonly labels?: Labels;
    readonly annotations?: Labels;
  };
  readonly [field: string]: unknown;
}

/** The rights to give. There are none by default. */
export interface Grants {
  /** Roles of the namespace. */
  readonly roles?: readonly string[];
  /** ClusterRoles, which apply in the namespace only unless `clusterWide` is set. */
  readonly clusterRoles?: readonly string[];
  readonly clusterWide?: boolean;
}

export type RbacSubject =
  | { readonly kind: 'ServiceAccount'; readonly name: string; readonly namespace: string }
  | { readonly kind: 'User'; readonly name: string };

export interface AccountSpec extends Grants {
  readonly name: string;
  readonly namespace: string;
  /** For every object, beside the mark that kubecred made it. */
  readonly labels?: Labels;
}

export function planMetadata(name: string, namespace?: string, labels?: Labels): Manifest['metadata'] {
  return { name, ...(namespace && { namespace }), labels: { [MANAGED_BY]: 'kubecred', ...labels } };
}

export function serviceAccountUser(namespace: string, name: string): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

/** Cluster-wide if `metadata` has no namespace. */
export function planBinding(
  metadata: Manifest['metadata'],
  role: { readonly kind: string; readonly name: string },
  subjects: readonly (RbacSubject | { readonly kind: 'Group'; readonly name: string })[],
): Manifest {
  return {
    apiVersion: RBAC_API,
    kind: metadata.namespace ? 'RoleBinding' : 'ClusterRoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC_GROUP, kind: role.kind, name: role.name },
    subjects: subjects.map((one) => (one.kind === 'ServiceAccount' ? one : { apiGroup: RBAC_GROUP, ...one })),
  };
}

/** One binding for each role, so that each right can be taken away alone. */
export function planBindings(subject: RbacSubject, namespace: string, grants: Grants, labels?: Labels): Manifest[] {
  const { roles = [], clusterRoles = [], clusterWide = false } = grants;
  checkName('label', 'namespace', namespace);
  for (const role of [...roles, ...clusterRoles]) checkName('segment', 'role', role);
  if (clusterWide && clusterRoles.length === 0) {
    throw usageError(
      '--cluster-wide needs a ClusterRole',
      'Add --clusterrole NAME. A Role never leaves its namespace.',
    );
  }
  const home = subject.kind === 'ServiceAccount' ? subject.namespace : '';
  const bind = (kind: string, name: string, within?: string): Manifest => {
    const metadata = planMetadata(deriveName([subject.name, name], [subject.kind, home, kind]), within, labels);
    return planBinding(metadata, { kind, name }, [subject]);
  };
  return [
    ...[...new Set(roles)].map((role) => bind('Role', role, namespace)),
    ...[...new Set(clusterRoles)].map((role) => bind('ClusterRole', role, clusterWide ? undefined : namespace)),
  ];
}

export function planServiceAccount(spec: AccountSpec): { account: Manifest; bindings: Manifest[] } {
  const { name, namespace, labels } = spec;
  checkName('subdomain', 'service account', name);
  return {
    account: { apiVersion: 'v1', kind: 'ServiceAccount', metadata: planMetadata(name, namespace, labels) },
    bindings: planBindings({ kind: 'ServiceAccount', name, namespace }, namespace, spec, labels),
  };
}

/** An empty Secret to bind tokens to. Deleting it revokes them, and a new one of the same name does not revive them. */
export function planHandle(name: string, namespace: string, labels?: Labels): Manifest {
  return { apiVersion: 'v1', kind: 'Secret', metadata: planMetadata(name, namespace, labels), type: 'Opaque' };
}
