// A token that the remote accepts is not yet a link that works. These check the rights on both sides.
import * as v from 'valibot';
import { ignoring, KubecredError } from '../core/error.js';
import type { Secret } from '../core/secret.js';
import { MIB } from '../core/files.js';
import { serviceAccountUser } from '../kube/manifests.js';
import { covers, describeObject, loadObject } from '../kube/objects.js';
import { canI, canUser, type ResourceAttributes } from '../kube/reviews.js';
import { CONTROLLER, RENEWER_NAMESPACE, repairAdvice } from './names.js';
import { CONSUMERS } from './consumers/index.js';
import { forbiddenError, missingError } from './published.js';
import { federatedAccountName, notAllowedError } from './renewers/federated.js';
import type { Remote } from './remote.js';
import type { LinkRenewal } from './renew.js';
import {
  allRightsOf,
  type Consumer,
  describeRight,
  hasRight,
  type LinkSpec,
  type Probe,
  type BoundRole,
} from './spec.js';
import { manifestsAdvice } from './renewers/trust.js';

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
  const { status } = await remote.ask(token, call, rulesSchema);
  return status.resourceRules.some(({ apiGroups }) => apiGroups.some((group) => !BASIC_GROUPS.includes(group)));
}

export function permissionOf({ right, resource: path, ...rest }: Probe): ResourceAttributes {
  const [resource = '', subresource] = path.split('/');
  return { ...rest, resource, subresource, namespace: right.namespace };
}

/**
 * The rights that still work, asked with the consumer's own token. A consumer without probes has lost a right once it
 * has none left there.
 */
export async function probeRights(remote: Remote, consumer: Consumer, token: Secret): Promise<BoundRole[]> {
  const lost: BoundRole[] = [];
  for (const probe of consumer.probes ?? []) {
    const { allowed } = await remote.call(token, (session, bounds) => canI(session, permissionOf(probe), bounds));
    if (!allowed) lost.push(probe.right);
  }
  const unprobed = consumer.probes ? [] : consumer.rights.filter(({ name }) => !BASIC_ROLES.test(name));
  for (const namespace of new Set(unprobed.map((right) => right.namespace))) {
    // No worker has a binding in the renewers' namespace, so what it is allowed there is cluster-wide.
    if (await hasOwnRules(remote, token, namespace ?? RENEWER_NAMESPACE)) continue;
    lost.push(...unprobed.filter((right) => right.namespace === namespace));
  }
  return allRightsOf(consumer).filter((right) => !hasRight(lost, right));
}

/** The error for the first of the consumer's rights that is not granted. */
export function findLost(link: LinkSpec, consumer: Consumer, granted: readonly BoundRole[]): KubecredError | undefined {
  const lost = allRightsOf(consumer).find((right) => !hasRight(granted, right));
  if (!lost) return undefined;
  const summary = `${consumer.for} in ${consumer.namespace} lacks its right ${describeRight(lost)}: the binding or the role is missing, or was changed`;
  const fix = link.mode === 'federated' ? manifestsAdvice('remote') : repairAdvice(link);
  return new KubecredError('link-binding-gone', summary, { fix });
}

/** Fails unless each object that the program needs beside its Secret is there. Returns what it could not read. */
export async function checkCompanions({ access, link }: LinkRenewal, consumer: Consumer): Promise<string[]> {
  const { session, signal } = access;
  const unchecked: string[] = [];
  for (const object of CONSUMERS[consumer.for].companions?.({ ...link, consumer }) ?? []) {
    const found = await loadObject(session, object, signal).then((stored) => ({ stored }), ignoring('forbidden'));
    if (!found) unchecked.push(`${describeObject(object)} cannot be checked until the link is applied again`);
    else if (!found.stored) throw missingError(link, object);
    else if (!covers(found.stored.spec, object.spec)) throw missingError(link, object, 'was changed');
  }
  return unchecked;
}

/** Who asks: the controller about itself, or someone else about the controller's service account. */
export type Asker = 'controller' | 'administrator';

/** The controller writes each consumer's Secret and a rolling link's record, and mints a federated link's tokens. */
export async function checkControllerRights(
  { access, link }: LinkRenewal,
  consumer: Consumer,
  by: Asker,
): Promise<void> {
  const { session, signal } = access;
  const user = serviceAccountUser(link.namespace, CONTROLLER);
  // An administrator may not be allowed to ask.
  const isRefused = async (permission: ResourceAttributes): Promise<boolean> => {
    if (by === 'controller') return !(await canI(session, permission, { signal })).allowed;
    return (await canUser(session, user, permission, { signal }).catch(ignoring('forbidden')))?.allowed === false;
  };
  for (const { namespace, name } of link.mode === 'rolling' ? [consumer, link] : [consumer]) {
    const permission = { verb: 'update', resource: 'secrets', namespace, name };
    if (await isRefused(permission)) throw forbiddenError(link, { namespace, name });
  }
  if (link.mode !== 'federated') return;
  const account = { namespace: link.namespace, name: federatedAccountName(link, consumer) };
  const permission = { verb: 'create', resource: 'serviceaccounts', subresource: 'token', ...account };
  if (await isRefused(permission)) throw notAllowedError(account.name);
}
