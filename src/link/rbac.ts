import {
  type Labels,
  type Manifest,
  planBinding,
  planMetadata,
  RBAC_API,
  type RbacSubject,
} from '../kube/manifests.js';
import type { Rule } from '../kube/rbac.js';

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
