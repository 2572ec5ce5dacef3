import { type Access, resourceOf, type Role, type Rule, ruleFor, rolesAllow } from '../../kube/rbac.js';

function namespaceOf(access: Access): string {
  return 'path' in access ? '' : access.namespace;
}

/** Merges rules that differ only in `field`, so the result allows exactly the same. */
function mergeOn(field: keyof Rule, rules: readonly Rule[]): Rule[] {
  const merged = new Map<string, Rule>();
  for (const rule of rules) {
    const values = rule[field];
    const key = JSON.stringify([{ ...rule, [field]: undefined }, values === undefined]);
    const all = values && [...new Set([...(merged.get(key)?.[field] ?? []), ...values])].sort();
    merged.set(key, all ? { ...rule, [field]: all } : rule);
  }
  return [...merged.values()];
}

function sortKey(access: Access): string {
  return 'path' in access ? `~${access.path} ${access.verb}` : `${access.group} ${resourceOf(access)} ${access.verb}`;
}

/** One role for each namespace and one for the cluster scope, which allow these accesses and as little else as RBAC can. */
export function planLeastRoles(name: string, accesses: readonly Access[]): Role[] {
  const byNamespace = new Map<string, Rule[]>();
  const roles = (): Role[] =>
    [...byNamespace].map(([namespace, rules]) => ({ name, ...(namespace && { namespace }), rules }));
  // The wider ones come first, and what they cover is left out.
  const width = (access: Access): number =>
    Number(namespaceOf(access) !== '') + Number('name' in access && !!access.name);
  const ordered = accesses.toSorted((a, b) => width(a) - width(b) || sortKey(a).localeCompare(sortKey(b), 'en'));
  for (const access of ordered) {
    if (rolesAllow(roles(), access)) continue;
    const rules = byNamespace.get(namespaceOf(access)) ?? [];
    rules.push(ruleFor(access));
    byNamespace.set(namespaceOf(access), rules);
  }
  const fields = ['resourceNames', 'verbs', 'resources', 'nonResourceURLs'] as const;
  return roles()
    .map((role) => ({ ...role, rules: fields.reduce((rules, field) => mergeOn(field, rules), role.rules) }))
    .sort((a, b) => (a.namespace ?? '').localeCompare(b.namespace ?? '', 'en'));
}
