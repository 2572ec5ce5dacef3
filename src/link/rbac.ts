import { type Labels, type Manifest, planMetadata, RBAC_GROUP, type RbacSubject } from '../kube/manifests.js';
import type { Rule } from '../kube/rbac.js';

export const RBAC_API = `${RBAC_GROUP}/v1`;

export type BindingSubject = RbacSubject | { readonly kind: 'Group'; readonly name: string };

export function planNamespace(name: string, labels?: Labels): Manifest {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: planMetadata(name, undefined, labels) };
}

export function accountSubject({
  name,
  namespace,
}: {
  readonly name: string;
  readonly namespace: string;
}): RbacSubject {
  return { kind: 'ServiceAccount', name, namespace };
}

/** Cluster-wide if `metadata` has no namespace. */
export function planBinding(
  metadata: Manifest['metadata'],
  role: { readonly kind: string; readonly name: string },
  subjects: readonly BindingSubject[],
): Manifest {
  return {
    apiVersion: RBAC_API,
    kind: metadata.namespace ? 'RoleBinding' : 'ClusterRoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC_GROUP, kind: role.kind, name: role.name },
    subjects: subjects.map((one) => (one.kind === 'ServiceAccount' ? one : { apiGroup: RBAC_GROUP, ...one })),
  };
}

/** A role, and the binding of the same name that gives it to one subject. */
export function planRole(metadata: Manifest['metadata'], subject: RbacSubject, rules: readonly Rule[]): Manifest[] {
  const kind = metadata.namespace ? 'Role' : 'ClusterRole';
  return [
    { apiVersion: RBAC_API, kind, metadata, rules },
    planBinding(metadata, { kind, name: metadata.name }, [subject]),
  ];
}

export function mayCreateTokens(accounts: readonly string[]): Rule {
  const resourceNames = [...new Set(accounts)].sort();
  return { apiGroups: [''], resources: ['serviceaccounts/token'], resourceNames, verbs: ['create'] };
}
