import * as v from 'valibot';
import { type ApiAnswer, askApi } from '../../kube/api.js';
import type { Session } from '../../client/session.js';
import { statusSchema } from '../../client/status.js';
import { parseJson } from '../../core/encoding.js';
import { boundsOf } from '../evidence/session.js';
import { unquoteUsername } from '../evidence/username.js';
import type { CheckState } from '../check.js';

/** What the server says when it is asked who the caller is. */
export type Review = { readonly answer: ApiAnswer } & (
  | {
      readonly kind: 'named';
      readonly username: string;
      readonly groups: readonly string[];
      readonly isAllowed: boolean;
    }
  | { readonly kind: 'not-impersonated'; readonly username: string; readonly said: string }
  /** An API server that accepts the caller, and is too old to say as whom. */
  | { readonly kind: 'unnamed' }
  /** A proxy with logins of its own, such as Rancher, answers 403 where an API server answers 401. */
  | { readonly kind: 'unauthenticated' }
  | { readonly kind: 'not-kubernetes' | 'error' }
);

const reviewSchema = v.object({
  status: v.object({ userInfo: v.object({ username: v.string(), groups: v.nullish(v.array(v.string()), []) }) }),
});
const versionsSchema = v.object({ kind: v.literal('APIVersions') });

const ABOUT_REVIEW = /cannot (?:create (?:resource ")?selfsubjectreviews|get path "\/api")/;

/** `prefix` is the path in the server's address. */
function read(answer: ApiAnswer, prefix: string): Review {
  const body = parseJson(answer.body.toString());
  const review = v.safeParse(reviewSchema, body);
  if (review.success) return { answer, kind: 'named', ...review.output.status.userInfo, isAllowed: true };
  if (v.is(versionsSchema, body)) return { answer, kind: 'unnamed' };
  const said = v.is(statusSchema, body) ? body.message : '';
  // A refusal names the caller too.
  const [, quoted, verb] = (answer.status === 403 && /User (".{1,1000}?") cannot (\w+)/.exec(said)) || [];
  const username = quoted && unquoteUsername(quoted);
  if (username && verb === 'impersonate') return { answer, kind: 'not-impersonated', username, said };
  if (username && ABOUT_REVIEW.test(said)) return { answer, kind: 'named', username, groups: [], isAllowed: false };
  if (username === 'system:unauthenticated') return { answer, kind: 'unauthenticated' };
  // An API server that is handed the prefix takes every request for another one.
  const isMisdirected = prefix !== '/' && (/^\/apis?(?:\/|$)/.test(prefix) || said.includes(`path "${prefix}`));
  const isForeign = (!said || isMisdirected) && answer.status < 500 && ![400, 401, 429, 431].includes(answer.status);
  return { answer, kind: isForeign ? 'not-kubernetes' : 'error' };
}

export async function reviewSelf(state: CheckState, session: Session): Promise<Review> {
  const ask = (version: string): Promise<ApiAnswer> => {
    const apiVersion = `authentication.k8s.io/${version}`;
    const body = { apiVersion, kind: 'SelfSubjectReview' };
    return askApi(session, { ...boundsOf(state), path: `/apis/${apiVersion}/selfsubjectreviews`, body });
  };
  const { pathname } = new URL(state.target.endpoint.server);
  // v1 came with Kubernetes 1.28, and v1beta1 with 1.27.
  for (const version of ['v1', 'v1beta1']) {
    const answer = await ask(version);
    if (answer.status !== 404) return read(answer, pathname);
  }
  return read(await askApi(session, { ...boundsOf(state), path: '/api' }), pathname);
}
