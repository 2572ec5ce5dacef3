// `kubectl auth can-i` asks the server, which knows nothing of the policy. So a yes is checked against the policy too.
import * as v from 'valibot';
import type { Session } from '../../client/session.js';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { apiPath, callApi } from '../../kube/api.js';
import { type ResourceAccess, type Rule, ruleFor, ruleSchema } from '../../kube/rbac.js';
import { jsonReply, PLAIN_JSON, readReply, type Stage, withHeaders } from '../exchange.js';
import { findObjection } from '../policy/authorize.js';
import { readReviewNamespace } from '../policy/body.js';
import { expandRule, needsOfAccess } from '../policy/needs.js';
import { limitsRequests, type Policy } from '../policy/policy.js';

const text = v.optional(v.string(), '');

const accessReviewSchema = v.looseObject({
  spec: v.looseObject({
    resourceAttributes: v.optional(
      v.looseObject({ verb: text, group: text, resource: text, subresource: text, name: text, namespace: text }),
    ),
    nonResourceAttributes: v.optional(v.looseObject({ verb: text, path: text })),
  }),
  status: v.looseObject({ allowed: v.literal(true) }),
});

const rulesReviewSchema = v.looseObject({
  status: v.looseObject({
    resourceRules: v.nullish(v.array(ruleSchema), []),
    nonResourceRules: v.nullish(v.array(ruleSchema), []),
  }),
});

const groupSchema = v.object({ preferredVersion: v.object({ version: v.string() }) });
const resourcesSchema = v.object({ resources: v.array(v.object({ name: v.string(), namespaced: v.boolean() })) });

const VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];

/** kubectl names its namespace even for a resource that has none. */
async function isClusterScoped(session: Session, { group, resource }: ResourceAccess): Promise<boolean> {
  const version =
    group && (await callApi(session, { path: apiPath`/apis/${group}` }, groupSchema)).preferredVersion.version;
  const path = group ? apiPath`/apis/${group}/${version}` : '/api/v1';
  const { resources } = await callApi(session, { path }, resourcesSchema);
  return resources.some(({ name, namespaced }) => name === resource && !namespaced);
}

async function limitAccess(policy: Policy, value: unknown, session: Session): Promise<object | undefined> {
  const parsed = v.safeParse(accessReviewSchema, value);
  if (!parsed.success) return undefined;
  const { resourceAttributes: asked, nonResourceAttributes: path } = parsed.output.spec;
  // RBAC counts a Namespace as inside itself.
  const own = asked?.resource === 'namespaces' ? asked.name : '';
  const mayDiffer = asked?.namespace && (policy.namespaces || policy.rules);
  const isOutside = mayDiffer && (await isClusterScoped(session, asked).catch(() => false));
  const access = asked ? { ...asked, ...(isOutside && { namespace: own }) } : path;
  const objection = access && findObjection(policy, needsOfAccess(access));
  if (!objection) return undefined;
  const reason = `kubecred: ${objection.error.message}${objection.isFinal ? '' : ', unless someone approves it'}`;
  return { ...parsed.output, status: { allowed: false, reason } };
}

/** The parts of a rule that the policy allows whole. */
function narrowRule(policy: Policy, rule: Rule, namespace: string): Rule[] {
  return expandRule(rule, '', namespace).flatMap((subject) => {
    const allows = (verb: string): boolean => !findObjection(policy, needsOfAccess({ ...subject, verb }));
    const verbs = rule.verbs.flatMap((verb) => (verb === '*' && !allows(verb) ? VERBS : verb)).filter(allows);
    return verbs.length > 0 ? [{ ...ruleFor(subject), verbs }] : [];
  });
}

function limitRules(policy: Policy, value: unknown, namespace: string): object | undefined {
  const parsed = v.safeParse(rulesReviewSchema, value);
  if (!parsed.success) return undefined;
  const { status } = parsed.output;
  const narrow = (rules: readonly Rule[]): Rule[] => rules.flatMap((rule) => narrowRule(policy, rule, namespace));
  return {
    ...parsed.output,
    status: {
      resourceRules: narrow(status.resourceRules),
      nonResourceRules: narrow(status.nonResourceRules),
      incomplete: true,
      evaluationError: 'kubecred leaves out each rule that its policy allows only in part',
    },
  };
}

export const reviewStage: Stage = async (exchange, next) => {
  const { policy } = exchange.grant.holder;
  if (!policy || exchange.request.method !== 'POST' || !limitsRequests(policy)) return next(exchange);
  const classified = exchange.classify();
  const info = classified instanceof KubecredError || 'path' in classified.info ? undefined : classified.info;
  if (info?.group !== 'authorization.k8s.io' || !info.resource.startsWith('selfsubject')) return next(exchange);
  const { bytes, reply } = await readReply(await next(withHeaders(exchange, PLAIN_JSON)));
  const answer = reply.status < 300 && parseJson(bytes?.toString() ?? '');
  const limited =
    info.resource === 'selfsubjectaccessreviews'
      ? await limitAccess(policy, answer, exchange.upstream().session)
      : limitRules(policy, answer, readReviewNamespace(await exchange.body()));
  return limited ? jsonReply(reply.status, limited) : reply;
};
