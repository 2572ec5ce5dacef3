// RBAC rules, evaluated as kubernetes/pkg/apis/rbac/v1/evaluation_helpers.go does.
import * as v from 'valibot';
import { quote } from '../core/text.js';
import { type Manifest, RBAC_API } from './manifests.js';

const names = v.optional(v.array(v.string()));

export const ruleSchema = v.strictObject({
  apiGroups: names,
  resources: names,
  resourceNames: names,
  nonResourceURLs: names,
  verbs: v.array(v.string()),
});

export const roleSchema = v.strictObject({
  name: v.string(),
  /** Absent for a ClusterRole, which applies everywhere. */
  namespace: v.optional(v.string()),
  rules: v.array(ruleSchema),
});

export type Rule = v.InferOutput<typeof ruleSchema>;
export type Role = v.InferOutput<typeof roleSchema>;

/** A field that does not apply is empty, as in the API server. */
export interface ResourceAccess {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource: string;
  readonly name: string;
  readonly namespace: string;
}

export interface UrlAccess {
  readonly verb: string;
  readonly path: string;
}

/** One question for an authorizer. */
export type Access = ResourceAccess | UrlAccess;

export function resourceOf({ resource, subresource }: ResourceAccess): string {
  return subresource ? `${resource}/${subresource}` : resource;
}

function lists(values: readonly string[] | undefined, value: string): boolean {
  return values !== undefined && (values.includes(value) || values.includes('*'));
}

export function ruleAllows(rule: Rule, access: Access): boolean {
  if (!lists(rule.verbs, access.verb)) return false;
  if ('path' in access) {
    const matches = (url: string): boolean =>
      url === access.path || (url.endsWith('*') && access.path.startsWith(url.replace(/\*+$/, '')));
    return (rule.nonResourceURLs ?? []).some(matches);
  }
  const { apiGroups, resources = [], resourceNames = [] } = rule;
  return (
    lists(apiGroups, access.group) &&
    (lists(resources, resourceOf(access)) ||
      (access.subresource !== '' && resources.includes(`*/${access.subresource}`))) &&
    (resourceNames.length === 0 || resourceNames.includes(access.name))
  );
}

export function rolesAllow(roles: readonly Role[], access: Access): boolean {
  const namespace = 'path' in access ? '' : access.namespace;
  return roles.some(
    (role) =>
      (role.namespace === undefined || role.namespace === namespace) &&
      role.rules.some((rule) => ruleAllows(rule, access)),
  );
}

/** The narrowest rule that allows it. */
export function ruleFor(access: Access): Rule {
  if ('path' in access) return { nonResourceURLs: [access.path], verbs: [access.verb] };
  const { group, name, verb } = access;
  return { apiGroups: [group], resources: [resourceOf(access)], ...(name && { resourceNames: [name] }), verbs: [verb] };
}

/** Such as: delete deployments.apps "web" in the namespace "shop". */
export function describeAccess(access: Access): string {
  if ('path' in access) return `${access.verb} ${quote(access.path)}`;
  const { verb, group, resource, subresource, name, namespace } = access;
  const what = `${resource}${group && `.${group}`}${subresource && `/${subresource}`}`;
  const where = namespace ? `in the namespace ${quote(namespace)}` : 'at the cluster scope';
  return `${verb} ${what}${name && ` ${quote(name)}`} ${where}`;
}

export function roleManifest({ name, namespace, rules }: Role): Manifest {
  const kind = namespace ? 'Role' : 'ClusterRole';
  return { apiVersion: RBAC_API, kind, metadata: { name, ...(namespace && { namespace }) }, rules };
}
