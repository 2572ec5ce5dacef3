import type { BindingItem } from '../issue/bindings.js';
import { type Manifest, planBinding, planMetadata, RBAC_API, type RbacSubject } from '../kube/manifests.js';
import { deriveName } from '../kube/names.js';
import type { Rule } from '../kube/rbac.js';
import { CONSUMERS } from './consumers/index.js';
import type { LinkRef } from './names.js';
import type { Consumer, LinkSpec, BoundRole } from './spec.js';

export function rightOf({ metadata: { namespace }, roleRef }: BindingItem): BoundRole {
  return { ...roleRef, namespace };
}

export function planNamespace(name: string): Manifest {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: planMetadata(name) };
}

export function accountSubject({ name, namespace }: LinkRef): RbacSubject {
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

/** A rule for these objects alone. */
export function namedRule(group: string, resource: string, resourceNames: string[], verbs: string[]): Rule {
  return { apiGroups: [group], resources: [resource], resourceNames, verbs };
}

export function mayCreateTokens(accounts: readonly string[]): Rule {
  return namedRule('', 'serviceaccounts/token', [...new Set(accounts)].sort(), ['create']);
}

/** A right, with the rules of its role. */
export interface Granted {
  readonly right: BoundRole;
  readonly rules: Rule[];
}

/** The roles that the consumer's program needs beside its rights. `id` is the link's. */
export function planExtraRoles(link: LinkSpec, id: string, consumer: Consumer, subject: RbacSubject): Granted[] {
  const name = deriveName([link.name, consumer.for, 'read'], [id, subject.name, consumer.remoteNamespace]);
  return (CONSUMERS[consumer.for].extraRoles?.({ ...link, consumer }) ?? []).map(({ namespace, rules, allows }) => ({
    right: { kind: namespace ? 'Role' : 'ClusterRole', name, namespace, allows },
    rules,
  }));
}
