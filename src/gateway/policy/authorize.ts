// Decides whether a policy allows one access, and words the refusal.
import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { type Access, describeAccess, type Rule, ruleAllows, ruleFor, rolesAllow } from '../../kube/rbac.js';
import { READS } from './needs.js';
import type { Policy } from './policy.js';

/** What a cluster lets every user do: system:discovery, system:public-info-viewer and system:basic-user. */
const BASELINE: readonly Rule[] = [
  {
    nonResourceURLs: '/api /api/* /apis /apis/* /openapi /openapi/* /version /version/ /healthz /livez /readyz'.split(
      ' ',
    ),
    verbs: ['get'],
  },
  {
    apiGroups: ['authorization.k8s.io'],
    resources: ['selfsubjectaccessreviews', 'selfsubjectrulesreviews'],
    verbs: ['create'],
  },
  { apiGroups: ['authentication.k8s.io'], resources: ['selfsubjectreviews'], verbs: ['create'] },
];

// A list of what is safe, since a GET on a subresource such as nodes/proxy can do anything.
const READABLE_SUBRESOURCES = new Set(['', 'log', 'status', 'scale']);

export function isBaseline(access: Access): boolean {
  return BASELINE.some((rule) => ruleAllows(rule, access));
}

/** RBAC has no way to say "all but Secrets", so this rule set is code. */
function isReadOnly(access: Access): boolean {
  if ('path' in access) return false;
  // There, the subresource is the name of a metric.
  const isReadable = READABLE_SUBRESOURCES.has(access.subresource) || access.group === 'custom.metrics.k8s.io';
  return READS.test(access.verb) && access.resource !== 'secrets' && isReadable;
}

function deniedError(flags: string, access: Access, fix: string): KubecredError {
  const details = 'path' in access ? {} : { kind: access.resource, group: access.group, name: access.name };
  const summary = `the policy (${flags}) does not allow you to ${describeAccess(access)}`;
  return new KubecredError('policy-denied', summary, { fix, details });
}

/** What the rule for an access lets its holder do to every Secret, such as "delete". Nothing for a narrower rule. */
export function effectOnAllSecrets(access: Access): string | undefined {
  if ('path' in access || access.group || access.resource !== 'secrets' || access.name) return undefined;
  if (access.verb === 'create') return undefined;
  return READS.test(access.verb) ? 'read the values of' : access.verb.replace('deletecollection', 'delete');
}

/** What the rule for an access allows beyond what its caller may expect. Each is a sentence and a line break. */
function cautions(access: Access, isDryRun: boolean): string {
  if ('path' in access) return '';
  const { verb, namespace } = access;
  const lines = [];
  const effect = effectOnAllSecrets(access);
  if (effect) {
    lines.push(`The rule below lets the command ${effect} every Secret in the ${namespace ? 'namespace' : 'cluster'}.`);
  }
  if (isDryRun && !READS.test(verb)) {
    lines.push(`This request is a dry run, as in kubectl diff, but the rule below also allows a real ${verb}.`);
  }
  return lines.map((line) => `${line}\n`).join('');
}

function ruleAdvice(access: Access): string {
  const role = 'path' in access || !access.namespace ? 'a ClusterRole' : `a Role of ${quote(access.namespace)}`;
  const fields = Object.entries(ruleFor(access)).map(([key, values]) => `${key}: ${JSON.stringify(values)}`);
  return `this rule in ${role}, in the file of --rules:\n  - { ${fields.join(', ')} }`;
}

/** Why the access is outside the namespaces, as a fix. */
function namespaceAdvice(namespaces: readonly string[], access: Access): string | undefined {
  const allowed = (): string => `Use -n with ${listNames(namespaces)}`;
  // RBAC counts a Namespace as inside itself, but its labels control admission and deleting it affects the cluster.
  if ('path' in access || !access.namespace || (access.resource === 'namespaces' && !READS.test(access.verb))) {
    return `${allowed()}. What is outside any namespace, or across all of them, needs a policy without --only-namespace.`;
  }
  if (namespaces.includes(access.namespace)) return undefined;
  return `${allowed()}, or add this flag:\n  --only-namespace ${access.namespace}`;
}

/**
 * Returns the refusal, or nothing if the policy allows the access. The server still applies its own rules. `target` is
 * the request's path and query, and changes only the wording.
 */
export function authorize(
  { readOnly, namespaces, rules }: Policy,
  access: Access,
  target = '',
): KubecredError | undefined {
  const ruleFlags = [...(readOnly ? ['--read-only'] : []), ...(rules ? ['--rules'] : [])];
  // A token works without the gateway, and its account may have rights in any namespace. Only a rule allows one.
  const mintsToken = !('path' in access) && access.resource === 'serviceaccounts' && access.subresource === 'token';
  const isAllowed =
    ruleFlags.length === 0
      ? !(namespaces && mintsToken)
      : (readOnly && isReadOnly(access)) || rolesAllow(rules?.roles ?? [], access);
  const outside = namespaces && namespaceAdvice(namespaces, access);
  if ((isAllowed && !outside) || isBaseline(access)) return undefined;
  const namespaceFlags = (namespaces ?? []).map((name) => `--only-namespace ${name}`);
  const caution = cautions(access, /[?&]dryRun=/.test(target));
  if (!outside) {
    const flags = ruleFlags.length > 0 ? ruleFlags : namespaceFlags;
    return deniedError(
      flags.join(' '),
      access,
      `${caution}Whoever runs kubecred can allow it with ${ruleAdvice(access)}`,
    );
  }
  if (isAllowed) return deniedError(namespaceFlags.join(' '), access, outside);
  const flags = [...ruleFlags, ...namespaceFlags].join(' ');
  return deniedError(flags, access, `${outside}\n${caution}It also needs ${ruleAdvice(access)}`);
}

export interface Objection {
  readonly error: KubecredError;
  /** False if a person can still allow the request. */
  readonly isFinal: boolean;
}

/** Returns nothing if the policy allows all of these. `target` is the request's path and query. */
export function findObjection(policy: Policy, needs: readonly Access[], target?: string): Objection | undefined {
  const refuse = (limits: Policy): KubecredError | undefined =>
    needs.reduce<KubecredError | undefined>((found, access) => found ?? authorize(limits, access, target), undefined);
  const error = refuse(policy.ask ? { ...policy, readOnly: true } : policy);
  if (!error || !policy.ask) return error && { error, isFinal: true };
  // Nobody is asked about another namespace.
  const outside = policy.namespaces && refuse({ namespaces: policy.namespaces });
  return { error: outside || error, isFinal: Boolean(outside) };
}
