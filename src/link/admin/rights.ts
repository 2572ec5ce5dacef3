// Reads the rules of each consumer's roles, before anything is granted: are they enough, and are they too much?
import * as v from 'valibot';
import { ignoring, KubecredError } from '../../core/error.js';
import { callApi } from '../../kube/api.js';
import { type Labels, serviceAccountUser } from '../../kube/manifests.js';
import { type Cluster, objectPath } from '../../kube/objects.js';
import { type Rule, rolesAllow, ruleSchema } from '../../kube/rbac.js';
import { canUser, type ResourceAttributes } from '../../kube/reviews.js';
import { roleRef } from '../../kube/roles.js';
import type { Need } from '../consumers/consumer.js';
import { CONSUMERS } from '../consumers/index.js';
import { permissionOf } from '../health.js';
import { RENEWER_NAMESPACE } from '../names.js';
import { type Granted, planExtraRoles } from '../rbac.js';
import { textMap } from '../secrets.js';
import type { Consumer, Probe, BoundRole } from '../spec.js';
import type { Admins } from './admins.js';
import { type Draft, type DraftConsumer, workerOf } from './draft.js';

// Flux can do all its work as another account.
const WRITING_VERBS = ['*', 'create', 'update', 'patch', 'impersonate'];

/** Nothing if the administrator is not allowed to read the role. */
async function loadRules(
  { session, signal }: Cluster,
  { kind, name, namespace }: BoundRole,
): Promise<Rule[] | undefined> {
  const path = objectPath(roleRef(kind, name, namespace));
  const schema = v.object({ rules: v.nullish(v.array(ruleSchema), []) });
  return (await callApi(session, { path, signal }, schema).catch(ignoring('forbidden')))?.rules;
}

function allows(granted: readonly Granted[], permission: ResourceAttributes): boolean {
  const { verb, group = '', resource, subresource = '', name = '', namespace = '' } = permission;
  const roles = granted.map(({ right, rules }) => ({ ...right, rules }));
  return rolesAllow(roles, { verb, group, resource, subresource, name, namespace });
}

/** A permission that no other right gives, if there is one. The choice does not depend on the order of the rules. */
function chooseProbe({ right, rules }: Granted, all: readonly Granted[]): Probe[] {
  const others = all.filter((other) => other.right !== right);
  const keyOf = ({ group, resource, verb }: Probe): string => `${group} ${resource} ${verb}`;
  const probes = rules
    .flatMap(({ apiGroups = [], resources = [], resourceNames: [name] = [], verbs }) =>
      apiGroups.flatMap((group) =>
        resources.flatMap((resource) => verbs.map((verb) => ({ right, group, resource, verb, name }))),
      ),
    )
    .sort((first, second) => (keyOf(first) < keyOf(second) ? -1 : 1));
  const probe = probes.find((one) => !allows(others, permissionOf(one))) ?? probes[0];
  return probe ? [probe] : [];
}

/** Nothing if the program is not installed. */
async function loadSettings({ session, signal }: Cluster, path: string | undefined): Promise<Labels | undefined> {
  if (!path) return undefined;
  const schema = v.object({ data: v.optional(textMap, {}) });
  return (await callApi(session, { path, signal }, schema).catch(ignoring('not-found', 'forbidden')))?.data;
}

async function isMet(
  remote: Cluster,
  consumer: Consumer,
  granted: readonly Granted[],
  { permissions }: Need,
): Promise<boolean> {
  const { serviceAccount, remoteNamespace } = consumer;
  if (permissions === 'write') {
    // An existing account may have roles anywhere.
    const verbs = granted.flatMap(({ rules }) => rules.flatMap((rule) => rule.verbs));
    return serviceAccount !== undefined || verbs.some((verb) => WRITING_VERBS.includes(verb));
  }
  for (const permission of permissions.filter((one) => !allows(granted, one))) {
    if (!serviceAccount) return false;
    const user = serviceAccountUser(remoteNamespace, serviceAccount);
    const answer = await canUser(remote.session, user, permission, { signal: remote.signal }).catch(
      ignoring('forbidden'),
    );
    if (answer?.allowed === false) return false;
  }
  return true;
}

/** Rights with which a stolen token gives more than its own access, or gives it for longer. */
function warnOfExcess(draft: Draft, consumer: DraftConsumer, granted: readonly Granted[]): string[] {
  if (draft.mode === 'federated') return [];
  const mint = (one: DraftConsumer): boolean =>
    allows(granted, { verb: 'create', resource: 'serviceaccounts', subresource: 'token', ...workerOf(one) });
  const others = draft.consumers.filter((one) => one.subject.name !== consumer.subject.name);
  const abilities = [
    mint(consumer) && 'mint tokens for itself',
    others.some(mint) && "mint tokens for the link's other consumers",
    allows(granted, { verb: 'get', resource: 'secrets', namespace: RENEWER_NAMESPACE }) && "read the renewers' Secrets",
  ].filter(Boolean);
  if (abilities.length === 0) return [];
  return [
    `The roles of ${consumer.for} let it ${abilities.join(' and ')}, so whoever steals a token can keep the access. Prefer narrower ones.`,
  ];
}

/** With `isStrict`, a need that is not met is an error if the program is installed. Otherwise it is a warning. */
export async function reviewConsumer(
  { controlPlane, remote }: Admins,
  draft: Draft,
  given: DraftConsumer,
  isStrict: boolean,
): Promise<{ consumer: DraftConsumer; warnings: string[] }> {
  const extra = planExtraRoles(draft, draft.id, given, given.subject);
  const consumer = { ...given, extraRights: extra.length > 0 ? extra.map(({ right }) => right) : undefined };
  const [format, destination] = [CONSUMERS[consumer.for], { ...draft, consumer }];
  const warnings = format.warning ? [format.warning] : [];
  if (consumer.rights.length === 0 && !consumer.serviceAccount) {
    warnings.push(
      `${consumer.for} in ${consumer.namespace} has no rights yet. Name its roles with --role or --clusterrole, or under rights in its Link.`,
    );
  }
  const roles = await Promise.all(
    consumer.rights.map(async (right) => ({ right, rules: await loadRules(remote, right) })),
  );
  const readable = roles.flatMap(({ right, rules }) => (rules ? { right, rules } : []));
  if (readable.length < roles.length) return { consumer, warnings };

  const granted = [...readable, ...extra];
  const settings = await loadSettings(controlPlane, format.installation?.(destination));
  const unmet: Need[] = [];
  for (const need of format.needs?.(destination, settings ?? {}) ?? []) {
    if (!(await isMet(remote, consumer, granted, need))) unmet.push(need);
  }
  if (unmet[0] && settings && isStrict) {
    throw new KubecredError('link-rights-insufficient', unmet[0].problem, {
      fix: `${unmet[0].fix}\nTo publish the login as it is, pass --no-check-rights.`,
    });
  }
  const probes = granted.flatMap((role) => chooseProbe(role, granted));
  return {
    consumer: { ...consumer, probes, warnings: unmet.length > 0 ? unmet.map(({ problem }) => problem) : undefined },
    warnings: [
      ...warnings,
      ...unmet.map(({ problem, fix }) => `${problem}. ${fix}`),
      ...warnOfExcess(draft, consumer, granted),
    ],
  };
}
