// The role bindings that apply to the holder of a login, whoever made them.
import * as v from 'valibot';
import { quote } from '../core/text.js';
import { MANAGED_BY, type Manifest, RBAC_API, type RbacSubject, serviceAccountUser } from '../kube/manifests.js';
import { type Cluster, describeObject, type Kind, listEverywhere } from '../kube/objects.js';

const bindingSchema = v.object({
  apiVersion: v.string(),
  kind: v.string(),
  metadata: v.object({
    name: v.string(),
    namespace: v.optional(v.string()),
    labels: v.optional(v.record(v.string(), v.string()), {}),
    annotations: v.optional(v.record(v.string(), v.string()), {}),
  }),
  roleRef: v.object({ kind: v.string(), name: v.string() }),
  subjects: v.nullish(v.array(v.object({ kind: v.string(), name: v.string(), namespace: v.optional(v.string()) })), []),
});

export type Binding = v.InferOutput<typeof bindingSchema>;

export interface Listed<Item> {
  readonly items: Item[];
  /** False if the caller is not allowed to list them everywhere. */
  readonly complete: boolean;
}

// Every user or account of a cluster has these. They give discovery and the self reviews.
const DEFAULT_ROLES =
  /^system:(?:basic-user|discovery|public-info-viewer|(?:service-account-issuer|cluster-trust-bundle)-discovery)$/;
const MAX_WARNINGS = 10;

/** Lists a kind in every namespace, or else in the session's own. Items that do not fit the schema are left out. */
export async function listWherePossible<Schema extends v.GenericSchema>(
  cluster: Cluster,
  { query, ...kind }: Kind & { readonly query?: string },
  schema: Schema,
): Promise<Listed<v.InferOutput<Schema>>> {
  const fallback = kind.kind.startsWith('Cluster') ? [] : [cluster.session.target.namespace];
  const { items, complete } = await listEverywhere(cluster, kind, { query, fallback });
  const parsed = items.map((item) => v.safeParse(schema, item));
  return { items: parsed.flatMap((result) => (result.success ? [result.output] : [])), complete };
}

export async function listBindings(cluster: Cluster): Promise<Listed<Binding>> {
  const lists = await Promise.all(
    ['RoleBinding', 'ClusterRoleBinding'].map((kind) =>
      listWherePossible(cluster, { apiVersion: RBAC_API, kind }, bindingSchema),
    ),
  );
  return { items: lists.flatMap(({ items }) => items), complete: lists.every(({ complete }) => complete) };
}

export function usernameOf(holder: RbacSubject): string {
  return holder.kind === 'User' ? holder.name : serviceAccountUser(holder.namespace, holder.name);
}

/** Those that name the holder, or one of its groups. `groups` are a certificate's. */
export function bindingsOf(bindings: readonly Binding[], holder: RbacSubject, groups: readonly string[]): Binding[] {
  const ofAccounts =
    holder.kind === 'User' ? [] : ['system:serviceaccounts', `system:serviceaccounts:${holder.namespace}`];
  const allGroups = ['system:authenticated', ...groups, ...ofAccounts];
  return bindings.filter(
    ({ metadata, roleRef, subjects }) =>
      !DEFAULT_ROLES.test(roleRef.name) &&
      subjects.some(({ kind, name, namespace = metadata.namespace ?? '' }) =>
        kind === 'Group'
          ? allGroups.includes(name)
          : (kind === 'User' ? name : serviceAccountUser(namespace, name)) === usernameOf(holder),
      ),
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
