import { type Labels, type Manifest, planMetadata, RBAC_GROUP } from '../kube/manifests.js';

export interface Rule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly resourceNames?: readonly string[];
  readonly verbs: readonly string[];
}

export function planNamespace(name: string, labels?: Labels): Manifest {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: planMetadata(name, undefined, labels) };
}

/** A Role, and the RoleBinding of the same name that gives it to one service account. */
export function planRole(
  metadata: Manifest['metadata'],
  account: { readonly name: string; readonly namespace: string },
  rules: readonly Rule[],
): Manifest[] {
  const apiVersion = `${RBAC_GROUP}/v1`;
  const roleRef = { apiGroup: RBAC_GROUP, kind: 'Role', name: metadata.name };
  return [
    { apiVersion, kind: 'Role', metadata, rules },
    { apiVersion, kind: 'RoleBinding', metadata, roleRef, subjects: [{ kind: 'ServiceAccount', ...account }] },
  ];
}
