// The role bindings that apply to the holder of a login, whoever made them.
import * as v from 'valibot';
import { quote } from '../core/text.js';
import { MANAGED_BY, type Manifest, RBAC_API, type RbacSubject, serviceAccountUser } from '../kube/manifests.js';
import { type Cluster, describeObject, type Kind, listEverywhere } from '../kube/objects.js';

const subjectSchema = v.looseObject({ kind: v.string(), name: v.string(), namespace: v.optional(v.string()) });

/** As an item of a list, which has no `apiVersion` and no `kind`. */
export const bindingSchema = v.object({
  metadata: v.object({
    name: v.string(),
    namespace: v.optional(v.string()),
    labels: v.optional(v.record(v.string(), v.string()), {}),
    annotations: v.optional(v.record(v.string(), v.string()), {}),
  }),
  roleRef: v.object({ kind: v.picklist(['Role', 'ClusterRole']), name: v.string() }),
  subjects: v.nullish(v.array(subjectSchema), []),
});
const listedSchema = v.object({ apiVersion: v.string(), kind: v.string(), ...bindingSchema.entries });

export type BindingItem = v.InferOutput<typeof bindingSchema>;
export type Binding = v.InferOutput<typeof listedSchema>;

export interface Listed<Item> {
  readonly items: Item[];
  /** False if the caller is not allowed to list them everywhere. */
  readonly complete: boolean;
}

// Every user or account of a cluster has these. They give discovery and the self reviews.
const DEFAULT_ROLES =
  /^system:(?:basic-user|discovery|public-info-viewer|(?:service-account-issuer|cluster-trust-bundle)-discovery)$/;
const MAX_WARNINGS = 10;

/** Lists a kind in every namespace, or else in `namespaces`. Items that do not fit the schema are left out. */
export async function listWherePossible<Schema extends v.GenericSchema>(
  cluster: Cluster,
  { query, ...kind }: Kind & { readonly query?: string },
  schema: Schema,
  namespaces: readonly string[] = [cluster.session.target.namespace],
): Promise<Listed<v.InferOutput<Schema>>> {
  const fallback = kind.kind.startsWith('Cluster') ? [] : namespaces;
  const { items, complete } = await listEverywhere(cluster, kind, { query, fallback });
  const parsed = items.map((item) => v.safeParse(schema, item));
  return { items: parsed.flatMap((result) => (result.success ? [result.output] : [])), complete };
}

export async function listBindings(cluster: Cluster, namespaces?: readonly string[]): Promise<Listed<Binding>> {
  const lists = await Promise.all(
    ['RoleBinding', 'ClusterRoleBinding'].map((kind) =>
      listWherePossible(cluster, { apiVersion: RBAC_API, kind }, listedSchema, namespaces),
    ),
  );
  return { items: lists.flatMap(({ items }) => items), complete: lists.every(({ complete }) => complete) };
}

/** Of a user or a service account. `home` is the namespace of its binding. */
export function usernameOf({ kind, name, namespace }: Binding['subjects'][number], home = ''): string {
  return kind === 'ServiceAccount' ? serviceAccountUser(namespace ?? home, name) : name;
}

export function bindsSubject({ metadata, subjects }: BindingItem, holder: RbacSubject): boolean {
  return subjects.some((one) => one.kind !== 'Group' && usernameOf(one, metadata.namespace) === usernameOf(holder));
}

/** Those that name the holder, or one of its groups. `groups` are a certificate's. */
export function bindingsOf(bindings: readonly Binding[], holder: RbacSubject, groups: readonly string[]): Binding[] {
  const ofAccounts =
    holder.kind === 'User' ? [] : ['system:serviceaccounts', `system:serviceaccounts:${holder.namespace}`];
  const allGroups = ['system:authenticated', ...groups, ...ofAccounts];
  const bindsGroup = ({ subjects }: Binding): boolean =>
    subjects.some(({ kind, name }) => kind === 'Group' && allGroups.includes(name));
  return bindings.filter(
    (binding) => !DEFAULT_ROLES.test(binding.roleRef.name) && (bindsSubject(binding, holder) || bindsGroup(binding)),
  );
}

/** Whether `kubecred issue` made the object. A link's objects have labels of their own. */
export function isIssued(labels: Readonly<Record<string, string>>): boolean {
  return labels[MANAGED_BY] === 'kubecred' && !Object.keys(labels).some((key) => key.startsWith('kubecred/link'));
}

export function roleOf({ roleRef }: Manifest | Binding): Binding['roleRef'] {
  return v.parse(bindingSchema.entries.roleRef, roleRef);
}

/** Such as "edit in shop", or "view cluster-wide". */
export function describeGrant(binding: Manifest | Binding): string {
  const { namespace } = binding.metadata;
  return `${roleOf(binding).name} ${namespace ? `in ${namespace}` : 'cluster-wide'}`;
}

/** Equal for two bindings that give the same role in the same place. */
export function grantKey(binding: Manifest | Binding): string {
  return `${roleOf(binding).kind} ${describeGrant(binding)}`;
}

/** A credential has the rights of all its holder's bindings, and not only of those in `asked`. Returns warnings. */
export function reportOtherRights(applying: readonly Binding[], asked: readonly Manifest[]): string[] {
  const known = new Set(asked.map(grantKey));
  const warnings = applying
    .filter((binding) => !known.has(grantKey(binding)))
    .map(({ roleRef, ...binding }) => {
      const where = binding.metadata.namespace ? `in ${quote(binding.metadata.namespace)}` : 'in every namespace';
      return `The new credential also has the ${roleRef.kind} ${quote(roleRef.name)} ${where}, through the ${describeObject(binding)}.`;
    });
  const rest = warnings.length - MAX_WARNINGS;
  const more = rest > 0 ? [`It has ${rest} more roles. "kubecred issue list" shows them all.`] : [];
  return [...warnings.slice(0, MAX_WARNINGS), ...more];
}
