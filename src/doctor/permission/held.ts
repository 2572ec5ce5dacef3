import * as v from 'valibot';
import { callApi } from '../../kube/api.js';
import { canI } from '../../kube/reviews.js';
import type { SessionState } from '../check.js';
import { boundsOf } from '../evidence/session.js';

const names = v.nullish(v.array(v.string()), []);
const rulesSchema = v.object({
  status: v.object({
    resourceRules: v.nullish(v.array(v.object({ resources: names })), []),
    nonResourceRules: v.nullish(v.array(v.object({ nonResourceURLs: names })), []),
    incomplete: v.optional(v.boolean()),
  }),
});

/** What Kubernetes' default roles give every user or every service account. */
const GIVEN_TO_ALL =
  /^(?:selfsubject|clustertrustbundles|\/(?:apis?|openapi|version|healthz|livez|readyz|openid|\.well-known)\b)/;
const USUAL_RIGHTS = [
  { verb: 'create', resource: 'pods' },
  { verb: 'list', resource: 'services' },
  { verb: 'get', resource: 'configmaps' },
  { verb: 'get', resource: 'secrets' },
  { verb: 'get', resource: 'deployments', group: 'apps' },
  { verb: 'get', resource: 'jobs', group: 'batch' },
];

/** The resources and paths on which the caller has some right of its own, in a namespace or across the cluster. */
export async function listHeld(state: SessionState, namespace: string): Promise<string[]> {
  const { session } = state;
  const call = {
    ...boundsOf(state),
    path: '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews',
    body: { spec: { namespace } },
  };
  const { resourceRules, nonResourceRules, incomplete } = (await callApi(session, call, rulesSchema)).status;
  const listed = [
    ...resourceRules.flatMap((rule) => rule.resources),
    ...nonResourceRules.flatMap((rule) => rule.nonResourceURLs),
  ];
  const held = listed.filter((name) => !GIVEN_TO_ALL.test(name));
  if (held.length > 0 || !incomplete) return [...new Set(held)];
  // A cloud's own authorizer answers questions, but lists no rules.
  const answers = await Promise.all(
    USUAL_RIGHTS.map((right) => canI(session, { ...right, namespace }, boundsOf(state))),
  );
  return USUAL_RIGHTS.filter((_, index) => answers[index]?.allowed).map(({ resource }) => resource);
}
