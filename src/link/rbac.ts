import * as v from 'valibot';
import {
  type Labels,
  type Manifest,
  planBinding,
  planMetadata,
  RBAC_API,
  type RbacSubject,
  serviceAccountUser,
} from '../kube/manifests.js';
import { deriveName } from '../kube/names.js';
import type { Rule } from '../kube/rbac.js';
import { CONSUMERS } from './consumers/index.js';
import type { LinkRef } from './names.js';
import { textMap } from './secrets.js';
import type { Consumer, LinkSpec, Right } from './spec.js';

export const bindingSchema = v.object({
  metadata: v.object({ name: v.string(), namespace: v.optional(v.string()), labels: textMap }),
  roleRef: v.object({ kind: v.picklist(['Role', 'ClusterRole']), name: v.string() }),
  subjects: v.nullish(
    v.array(v.looseObject({ kind: v.string(), name: v.string(), namespace: v.optional(v.string()) })),
    [],
  ),
});

export type Binding = v.InferOutput<typeof bindingSchema>;

/** `home` is the namespace of its binding. */
export function usernameOf({ kind, name, namespace }: Binding['subjects'][number], home = ''): string | undefined {
  if (kind === 'ServiceAccount') return serviceAccountUser(namespace ?? home, name);
  return kind === 'User' ? name : undefined;
}

export function bindsSubject({ metadata, subjects }: Binding, subject: RbacSubject): boolean {
  return subjects.some((one) => usernameOf(one, metadata.namespace) === usernameOf(subject));
}

export function rightOf({ metadata: { namespace }, roleRef }: Binding): Right {
  return { ...roleRef, namespace };
}

export function planNamespace(name: string, labels?: Labels): Manifest {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: planMetadata(name, undefined, labels) };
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

export function mayCreateTokens(accounts: readonly string[]): Rule {
  const resourceNames = [...new Set(accounts)].sort();
  return { apiGroups: [''], resources: ['serviceaccounts/token'], resourceNames, verbs: ['create'] };
}

/** The roles that the consumer's program needs beside its rights. `id` is the link's. */
export function planExtraRoles(
  link: LinkSpec,
  id: string,
  consumer: Consumer,
  subject: RbacSubject,
): { right: Right; rules: Rule[] }[] {
  const name = deriveName([link.name, consumer.for, 'read'], [id, subject.name, consumer.remoteNamespace]);
  return (CONSUMERS[consumer.for].extraRoles?.({ ...link, consumer }) ?? []).map(({ namespace, rules, allows }) => ({
    right: { kind: namespace ? 'Role' : 'ClusterRole', name, namespace, allows },
    rules,
  }));
}
