import * as v from 'valibot';
import { callApi } from '../../kube/api.js';
import { canI } from '../../kube/reviews.js';
import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { explainDenial, type PermissionState } from './explain.js';
import { findResource } from './discovery.js';
import { attempt, fail, pass, type Result, skip } from '../result.js';
import { setNamespace } from '../evidence/commands.js';
import { formatResource, parseRight, type Right } from './right.js';
import { isStandardVerb, misspelledVerb, unknownResource, unknownSubresource } from './spelling.js';
import { boundsOf } from '../evidence/session.js';

const REVIEWS = '/apis/authorization.k8s.io/v1';
const LIST_PODS = { verb: 'list', resource: 'pods' };
// Authorizers know these, although no API serves them.
const UNSERVED = new Set(['*', 'users', 'groups', 'uids', 'userextras', 'signers']);

const accessSchema = v.object({ status: v.object({ allowed: v.boolean(), reason: v.optional(v.string()) }) });
const rulesSchema = v.object({
  status: v.object({
    resourceRules: v.nullish(v.array(v.object({ resources: v.nullish(v.array(v.string()), []) })), []),
    incomplete: v.optional(v.boolean()),
  }),
});

/** The server answers for the identity, and knows nothing of a gateway's policy. */
function allowedTo(action: string, { marker, gateway }: PermissionState, evidence: readonly string[] = []): Result {
  return marker?.overridden || gateway?.isLimited
    ? skip(`your identity is allowed to ${action}, and the gateway's policy is not checked`, evidence)
    : pass(`you are allowed to ${action}`, evidence);
}

async function examineRight(state: PermissionState, asked: Right): Promise<Result> {
  const { session, username = 'USER' } = state;
  const misspelled = misspelledVerb(asked, state.host);
  if (misspelled) return misspelled;
  const isPath = asked.resource.startsWith('/');
  const isServed = !isPath && !UNSERVED.has(asked.resource);
  const served = isServed ? await findResource(state, session, asked) : undefined;
  if (Array.isArray(served)) return unknownResource(asked, served, state.host);
  const unknown = served && unknownSubresource(asked, served, state.host);
  if (unknown) return unknown;
  const namespaced = served?.namespaced ?? asked.resource === '*';
  const right = served ? { ...asked, resource: served.resource, group: served.group } : asked;
  const namespace = namespaced ? state.target.namespace : undefined;
  const spec = isPath
    ? { nonResourceAttributes: { verb: right.verb, path: right.resource } }
    : { resourceAttributes: { ...right, group: right.group ?? (right.resource === '*' ? '*' : ''), namespace } };
  const call = { ...boundsOf(state), path: `${REVIEWS}/selfsubjectaccessreviews`, body: { spec } };
  const { allowed, reason } = (await callApi(session, call, accessSchema)).status;
  const action = `${right.verb} ${formatResource(right)}${namespace ? ` in the namespace ${quote(namespace)}` : ''}`;
  const evidence = [
    ...(reason ? [`The authorizer said: ${reason}`] : []),
    ...(isStandardVerb(right)
      ? []
      : [`${quote(right.verb)} is not a standard verb, so it counts only if some program asks for it`]),
  ];
  if (allowed) return allowedTo(action, state, evidence);
  const error = new KubecredError('forbidden', `${quote(username)} is not allowed to ${action}`, {
    evidence,
    fix: 'Your login is fine. An administrator can grant this one right:',
  });
  return explainDenial({ error, state, right, namespace, reason });
}

/** With no right named, few rights are no fault. None at all is worth a warning. */
async function examineAnyRight(state: PermissionState): Promise<Result> {
  const { session, username = 'USER' } = state;
  const { namespace } = state.target;
  const where = `in the namespace ${quote(namespace)}`;
  const { allowed, reason } = await canI(session, { ...LIST_PODS, namespace }, boundsOf(state));
  if (allowed) return allowedTo(`list pods ${where}`, state);
  const call = { ...boundsOf(state), path: `${REVIEWS}/selfsubjectrulesreviews`, body: { spec: { namespace } } };
  const { resourceRules, incomplete } = (await callApi(session, call, rulesSchema)).status;
  const held = resourceRules.flatMap(({ resources }) => resources).filter((name) => !name.startsWith('selfsubject'));
  if (held.length > 0)
    return pass(`you are not allowed to list pods ${where}, but have other rights on ${listNames(new Set(held), 4)}`);
  const error = new KubecredError(
    'no-permissions',
    `${quote(username)} is not allowed to list pods ${where}, and no other right shows there`,
    {
      evidence: incomplete ? ['The server cannot list the rights that its other authorizers give'] : [],
      fix: [
        'Your login is fine. If your rights are in another namespace, choose it:',
        setNamespace(state, 'NAME'),
        'Otherwise an administrator can grant what you need, for example:',
      ].join('\n'),
    },
  );
  return { ...(await explainDenial({ error, state, right: LIST_PODS, namespace, reason })), status: 'warn' };
}

export async function checkPermission(state: PermissionState): Promise<Result[]> {
  state.onProgress({ message: 'asking the server about your permissions' });
  const rights = (state.options.canI ?? []).map(parseRight);
  const checks = rights.map((right) => () => examineRight(state, right));
  if (checks.length === 0) checks.push(() => examineAnyRight(state));
  return (await Promise.all(checks.map(attempt))).map((result) => {
    if (!(result instanceof KubecredError)) return result;
    const isWithheld = result.status === 403 || result.status === 404;
    return isWithheld ? skip('the server does not tell you your rights', [result.message]) : fail(result);
  });
}
