import * as v from 'valibot';
import type { ResourceAttributes } from '../../kube/reviews.js';
import type { ProbeClient } from './client.js';

const reviewSchema = v.object({ status: v.object({ allowed: v.boolean(), reason: v.optional(v.string(), '') }) });

export interface User {
  readonly user: string;
  readonly groups: readonly string[];
}

/** Whether someone else may do a thing. Nothing if the caller is not allowed to ask. A review is never stored. */
export async function reviewAccess(
  client: ProbeClient,
  who: User,
  resourceAttributes: ResourceAttributes,
): Promise<v.InferOutput<typeof reviewSchema>['status'] | undefined> {
  const body = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SubjectAccessReview',
    spec: { ...who, resourceAttributes },
  };
  return (await client.tryGet({ path: '/apis/authorization.k8s.io/v1/subjectaccessreviews', body }, reviewSchema))
    ?.status;
}
