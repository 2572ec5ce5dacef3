import {
  type Access,
  type ResourceAccess,
  resourceOf,
  type Role,
  type Rule,
  ruleAllows,
  ruleFor,
} from '../../kube/rbac.js';

function namespaceOf(access: Access): string {
  return 'path' in access ? '' : access.namespace;
}

/** Merges rules that differ only in `field`, so the result allows exactly the same. */
function mergeOn(field: keyof Rule, rules: readonly Rule[]): Rule[] {
  const merged = new Map<string, { readonly rule: Rule; readonly values: Set<string> }>();
  for (const rule of rules) {
    const key = JSON.stringify([{ ...rule, [field]: undefined }, rule[field] === undefined]);
    const entry = merged.get(key) ?? { rule, values: new Set() };
    merged.set(key, entry);
    for (const value of rule[field] ?? []) entry.values.add(value);
  }
  return [...merged.values()].map(({ rule, values }) =>
    rule[field] ? { ...rule, [field]: [...values].sort() } : rule,
  );
}

function hasWildcard(access: Access): boolean {
  return ('path' in access ? access.verb + access.path : access.verb + access.group + resourceOf(access)).includes('*');
}

/** The accesses that no other covers, in the order given. Only those with a wildcard have to be tried one by one. */
function dropCovered(accesses: readonly Access[]): Access[] {
  const keyOf = (access: Access, wider?: Partial<ResourceAccess>): string => {
    if ('path' in access) return JSON.stringify([access.verb, access.path]);
    const { verb, group, name, namespace } = { ...access, ...wider };
    return JSON.stringify([verb, group, resourceOf(access), name, namespace]);
  };
  const kept = new Set<string>();
  const wildcards = new Map<string, Rule[]>();
  return accesses.filter((access) => {
    const namespace = namespaceOf(access);
    const covering = [{}, { name: '' }, { namespace: '' }, { name: '', namespace: '' }];
    if (covering.some((wider) => kept.has(keyOf(access, wider)))) return false;
    if (['', namespace].some((scope) => wildcards.get(scope)?.some((rule) => ruleAllows(rule, access)))) return false;
    kept.add(keyOf(access));
    if (hasWildcard(access)) addRule(wildcards, access);
    return true;
  });
}

function addRule(byNamespace: Map<string, Rule[]>, access: Access): void {
  const rules = byNamespace.get(namespaceOf(access)) ?? [];
  rules.push(ruleFor(access));
  byNamespace.set(namespaceOf(access), rules);
}

function sortKey(access: Access): string {
  return 'path' in access ? `~${access.path} ${access.verb}` : `${access.group} ${resourceOf(access)} ${access.verb}`;
}

/** One role for each namespace and one for the cluster scope, which allow these accesses and as little else as RBAC can. */
export function planLeastRoles(name: string, accesses: readonly Access[]): Role[] {
  const byNamespace = new Map<string, Rule[]>();
  const { compare } = new Intl.Collator('en');
  // The wider ones come first, and what they cover is left out.
  const width = (access: Access): number =>
    Number(namespaceOf(access) !== '') + Number('name' in access && !!access.name);
  const ordered = accesses.toSorted((a, b) => width(a) - width(b) || compare(sortKey(a), sortKey(b)));
  for (const access of dropCovered(ordered)) addRule(byNamespace, access);
  const fields = ['resourceNames', 'verbs', 'resources', 'nonResourceURLs'] as const;
  return [...byNamespace]
    .sort(([a], [b]) => compare(a, b))
    .map(([namespace, rules]) => ({
      name,
      ...(namespace && { namespace }),
      rules: fields.reduce((merged, field) => mergeOn(field, merged), rules),
    }));
}
