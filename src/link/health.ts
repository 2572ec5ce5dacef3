// A token that the remote accepts is not yet a link that works. These check the rights on both sides.
import * as v from 'valibot';
import { ignoring, KubecredError } from '../core/error.js';
import type { Secret } from '../core/secret.js';
import { MIB } from '../core/files.js';
import { callApi } from '../kube/api.js';
import { serviceAccountUser } from '../kube/manifests.js';
import { canI, canUser, type ResourceAttributes } from '../kube/reviews.js';
import { CONTROLLER, type LinkRef, RENEWER_NAMESPACE, repairAdvice } from './names.js';
import type { Probe, ReviewedConsumer } from './record.js';
import type { Remote } from './remote.js';
import type { Access } from './secrets.js';
import { describeRight, type Right } from './spec.js';

// What every authenticated user or service account is allowed.
const BASIC_GROUPS = ['authorization.k8s.io', 'authentication.k8s.io', 'certificates.k8s.io'];
const BASIC_ROLES = /^system:(?:discovery|basic-user|public-info-viewer|service-account-issuer-discovery|monitoring)$/;

const rulesSchema = v.object({
  status: v.object({
    resourceRules: v.nullish(v.array(v.object({ apiGroups: v.nullish(v.array(v.string()), []) })), []),
  }),
});

/** Whether the token's owner is allowed more in the namespace than everyone is. */
async function hasOwnRules(remote: Remote, token: Secret, namespace: string): Promise<boolean> {
  const body = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectRulesReview', spec: { namespace } };
  const call = { path: '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews', body, limit: MIB };
  const { status } = await remote.call(token, (session, bounds) =>
    callApi(session, { ...bounds, ...call }, rulesSchema),
  );
  return status.resourceRules.some(({ apiGroups }) => apiGroups.some((group) => !BASIC_GROUPS.includes(group)));
}

export function permissionOf({ right, resource: path, ...rest }: Probe): ResourceAttributes {
  const [resource = '', subresource] = path.split('/');
  return { ...rest, resource, subresource, namespace: right.namespace };
}

/** A consumer without probes, as in format 1 and in federated mode, has lost a right once it has none left there. */
async function findLostRight(remote: Remote, token: Secret, consumer: ReviewedConsumer): Promise<Right | undefined> {
  for (const probe of consumer.probes ?? []) {
    const { allowed } = await remote.call(token, (session, bounds) => canI(session, permissionOf(probe), bounds));
    if (!allowed) return probe.right;
  }
  const unprobed = consumer.probes ? [] : consumer.rights.filter(({ name }) => !BASIC_ROLES.test(name));
  // No worker has a binding in the renewers' namespace, so what it is allowed there is cluster-wide.
  for (const [namespace, right] of new Map(unprobed.map((one) => [one.namespace ?? RENEWER_NAMESPACE, one]))) {
    if (!(await hasOwnRules(remote, token, namespace))) return right;
  }
  return undefined;
}

/** Asks the remote with the consumer's own token. */
export async function checkBindings(
  remote: Remote,
  link: LinkRef,
  consumer: ReviewedConsumer,
  token: Secret,
): Promise<void> {
  const lost = await findLostRight(remote, token, consumer);
  if (!lost) return;
  const summary = `${consumer.for} in ${consumer.namespace} lacks its right ${describeRight(lost)}: the binding or the role is missing, or was changed`;
  throw new KubecredError('link-binding-gone', summary, { fix: repairAdvice(link) });
}

/** Who asks: the controller about itself, or someone else about the controller's service account. */
export type Asker = 'controller' | 'administrator';

/** True also for an administrator who is not allowed to ask. */
export async function isControllerAllowed(
  { session, signal }: Access,
  asker: Asker,
  link: LinkRef,
  permission: ResourceAttributes,
): Promise<boolean> {
  if (asker === 'controller') return (await canI(session, permission, { signal })).allowed;
  const user = serviceAccountUser(link.namespace, CONTROLLER);
  return (await canUser(session, user, permission, { signal }).catch(ignoring('forbidden')))?.allowed ?? true;
}
