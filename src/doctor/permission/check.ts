import * as v from 'valibot';
import { callApi } from '../../kube/api.js';
import { canI } from '../../kube/reviews.js';
import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import type { SessionState } from '../check.js';
import { explainDenial } from './explain.js';
import { grantAll } from './binding.js';
import { listHeld } from './held.js';
import { findResource } from './discovery.js';
import { attempt, fail, failure, pass, type Result, skip, warning } from '../result.js';
import { setNamespace } from '../evidence/commands.js';
import { formatResource, parseRight, type Right } from './right.js';
import { isStandardVerb, misspelledVerb, unknownResource, unknownSubresource } from './spelling.js';
import { boundsOf } from '../evidence/session.js';

const REVIEWS = '/apis/authorization.k8s.io/v1';
const LIST_PODS = { verb: 'list', resource: 'pods' };
// Authorizers know these, although no API serves them.
const UNSERVED = new Set(['*', 'users', 'groups', 'uids', 'userextras', 'signers']);

const accessSchema = v.object({ status: v.object({ allowed: v.boolean(), reason: v.optional(v.string()) }) });

function allowedTo(action: string, evidence: readonly string[] = []): Result {
  return pass(`you are allowed to ${action}`, evidence);
}

/** A gateway answers for its own policy too, and then no role helps. */
function deniedByPolicy(action: string, reason: string | undefined): Result | undefined {
  if (!reason?.startsWith('kubecred: ')) return undefined;
  return failure('policy-denied', `the gateway's policy does not allow you to ${action}`, {
    evidence: [`It said: ${reason}`],
    fix: 'Whoever started this shell or command chose that limit. Do this outside it, or ask them for a wider one.',
  });
}

async function examineRight(state: SessionState, asked: Right): Promise<Result> {
  const { session, username = 'USER' } = state;
  const misspelled = misspelledVerb(asked, state.host);
  if (misspelled) return misspelled;
  const isPath = asked.resource.startsWith('/');
  const isServed = !isPath && !UNSERVED.has(asked.resource);
  const served = isServed ? await findResource(state, session, asked) : undefined;
  if (Array.isArray(served)) return unservedResource(state, asked, served);
  const unknown = served && unknownSubresource(asked, served, state.host);
  if (unknown) return unknown;
  const namespaced = served?.namespaced ?? asked.resource === '*';
  const right = served ? { ...asked, resource: served.resource, group: served.group } : asked;
  const namespace = namespaced && !state.options.allNamespaces ? state.target.namespace : undefined;
  const spec = isPath
    ? { nonResourceAttributes: { verb: right.verb, path: right.resource } }
    : { resourceAttributes: { ...right, group: right.group ?? (right.resource === '*' ? '*' : ''), namespace } };
  const call = { ...boundsOf(state), path: `${REVIEWS}/selfsubjectaccessreviews`, body: { spec } };
  const { allowed, reason } = (await callApi(session, call, accessSchema)).status;
  const action = `${right.verb} ${formatResource(right)}${namespace ? ` in the namespace ${quote(namespace)}` : namespaced ? ' across the cluster' : ''}`;
  const evidence = [
    ...(reason ? [`The authorizer said: ${reason}`] : []),
    ...(isStandardVerb(right)
      ? []
      : [`${quote(right.verb)} is not a standard verb, so it counts only if some program asks for it`]),
  ];
  const opensStream = right.verb === 'create' && /^(?:exec|attach|portforward)$/.test(right.subresource ?? '');
  if (allowed) return (opensStream && (await examineWebSocket(state, right, namespace))) || allowedTo(action, evidence);
  const byPolicy = deniedByPolicy(action, reason);
  if (byPolicy) return byPolicy;
  const error = new KubecredError('forbidden', `${quote(username)} is not allowed to ${action}`, {
    evidence,
    fix: 'The server accepts your login. An administrator can grant this:',
  });
  // A WebSocket is opened with GET.
  const others = opensStream ? [{ right: { ...right, verb: 'get' }, namespace }] : [];
  return explainDenial({ error, state, right, namespace, reason, others });
}

/** With no right named, few rights are no fault. With none at all, nothing can be done in this context. */
async function examineAnyRight(state: SessionState): Promise<Result> {
  const { session, username = 'USER' } = state;
  const { namespace } = state.target;
  const where = `in the namespace ${quote(namespace)}`;
  const { allowed, reason } = await canI(session, { ...LIST_PODS, namespace }, boundsOf(state));
  if (allowed) return allowedTo(`list pods ${where}`);
  if (reason?.startsWith('kubecred: ')) return skip(`the gateway's policy does not allow you to list pods ${where}`);
  const held = await listHeld(state, namespace);
  if (held.length > 0)
    return pass(`you are not allowed to list pods ${where}, but have other rights on ${listNames(held, 4)}`);
  const summary = `${quote(username)} is not allowed to list pods ${where}, and no other right shows there`;
  const error = new KubecredError('no-permissions', summary, {
    fix: [
      'If your rights are in another namespace, choose it:',
      setNamespace(state, 'NAME'),
      'Otherwise an administrator can grant what you need. "kubecred doctor -- COMMAND" finds the rights and the scope that a command needs. For example:',
    ].join('\n'),
  });
  return explainDenial({ error, state, right: LIST_PODS, namespace, reason });
}

/** kubectl falls back to SPDY, which asks for create alone. Most libraries have only WebSockets. */
async function examineWebSocket(
  state: SessionState,
  right: Right,
  namespace: string | undefined,
): Promise<Result | undefined> {
  const opening = { ...right, verb: 'get' };
  if ((await canI(state.session, { ...opening, namespace }, boundsOf(state))).allowed) return undefined;
  const summary = `you are allowed to create ${formatResource(right)} but not to get it, so only clients with SPDY can use it`;
  return warning('forbidden', summary, {
    evidence: ['A WebSocket is opened with GET, so it needs get as well as create'],
    fix: `An administrator can grant that too:\n${grantAll(state.host, state.username ?? 'USER', [{ right: opening, namespace }])}`,
  });
}

function unservedResource(state: SessionState, asked: Right, served: readonly string[]): Result {
  const broken = (state.extensions ?? []).filter(({ isUnavailable }) => isUnavailable).map(({ group }) => group);
  if (asked.group && broken.some((group) => `${group}.`.startsWith(`${asked.group}.`)))
    return skip(`${formatResource(asked)} cannot be looked up while its extension server fails`);
  const result = unknownResource(asked, served, state.host);
  const doubt =
    asked.group || broken.length === 0 ? [] : [`It may belong to ${listNames(broken)}, whose extension server fails`];
  return { ...result, evidence: doubt };
}

export async function checkPermission(state: SessionState): Promise<Result[]> {
  state.onProgress({ message: 'asking the server about your permissions' });
  const { canI: asked = [], allNamespaces } = state.options;
  const rights = asked.length === 0 && allNamespaces ? [LIST_PODS] : asked.map(parseRight);
  if (rights.length === 0 && state.isWatching) return [];
  const checks = rights.map((right) => () => examineRight(state, right));
  if (checks.length === 0) checks.push(() => examineAnyRight(state));
  return (await Promise.all(checks.map(attempt))).map((result) => {
    if (!(result instanceof KubecredError)) return result;
    const isWithheld = result.status === 403 || result.status === 404;
    return isWithheld ? skip('the server does not tell you your rights', [result.message]) : fail(result);
  });
}
