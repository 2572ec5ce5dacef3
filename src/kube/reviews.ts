import * as v from 'valibot';
import type { Secret } from '../core/secret.js';
import { type ApiCall, callApi } from './api.js';
import type { Session } from '../client/session.js';

type Bounds = Pick<ApiCall, 'signal' | 'timeout'>;

const identitySchema = v.object({
  username: v.string(),
  uid: v.optional(v.string()),
  groups: v.nullish(v.array(v.string()), []),
});
const accessSchema = v.object({ allowed: v.boolean(), reason: v.optional(v.string()) });
const tokenSchema = v.object({
  user: v.optional(v.object({ username: v.optional(v.string()) })),
  error: v.optional(v.string(), ''),
});

export type Identity = v.InferOutput<typeof identitySchema>;

export interface ResourceAttributes {
  readonly verb: string;
  readonly resource: string;
  readonly group?: string;
  readonly subresource?: string;
  readonly name?: string;
  /** Absent, the question is about every namespace. */
  readonly namespace?: string;
}

/** The caller's identity. Before Kubernetes 1.28 this is `not-found`. */
export async function whoAmI(session: Session, bounds?: Bounds): Promise<Identity> {
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const call = { ...bounds, path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body };
  return (await callApi(session, call, v.object({ status: v.object({ userInfo: identitySchema }) }))).status.userInfo;
}

export async function canI(
  session: Session,
  resourceAttributes: ResourceAttributes,
  bounds?: Bounds,
): Promise<v.InferOutput<typeof accessSchema>> {
  const body = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec: { resourceAttributes } };
  const call = { ...bounds, path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', body };
  return (await callApi(session, call, v.object({ status: accessSchema }))).status;
}

/** As {@link canI}, about another user and without that user's groups. */
export async function canUser(
  session: Session,
  user: string,
  resourceAttributes: ResourceAttributes,
  bounds?: Bounds,
): Promise<v.InferOutput<typeof accessSchema>> {
  const body = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SubjectAccessReview',
    spec: { user, resourceAttributes },
  };
  const call = { ...bounds, path: '/apis/authorization.k8s.io/v1/subjectaccessreviews', body };
  return (await callApi(session, call, v.object({ status: accessSchema }))).status;
}

/** Whose token the server finds this to be, or why it refuses it. `audiences` are the server's own by default. */
export async function reviewToken(
  session: Session,
  token: Secret,
  audiences?: readonly string[],
  bounds?: Bounds,
): Promise<v.InferOutput<typeof tokenSchema>> {
  const body = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenReview',
    spec: { token: token.reveal(), audiences },
  };
  const call = { ...bounds, path: '/apis/authentication.k8s.io/v1/tokenreviews', body };
  return (await callApi(session, call, v.object({ status: tokenSchema }))).status;
}
