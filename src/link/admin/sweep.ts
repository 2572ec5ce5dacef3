// Finds a link's objects by their labels, so that those of an interrupted run or a lost record are found too.
import { ignoring, KubecredError } from '../../core/error.js';
import { shellCommand } from '../../core/shell-command.js';
import { apiPath } from '../../kube/api.js';
import { RBAC_API } from '../../kube/manifests.js';
import {
  type Cluster,
  describeObject,
  type Kind,
  type ListedObject,
  listEverywhere,
  loadObject,
  type ObjectRef,
} from '../../kube/objects.js';
import { CLIENT_CONFIG } from '../consumers/k8ssandra.js';
import { ID_LABEL, type LinkRef, NAME_LABEL } from '../names.js';
import { hasLinkAnnotation } from '../published.js';
import { secretRef } from '../secrets.js';
import type { Consumer, LinkSpec } from '../spec.js';
import { unique, without } from './objects.js';
import { planCompanions, planControllerRight } from './plan-local.js';
import { remoteNamespaces } from './plan-remote.js';
import { ADMISSION_API } from './policy.js';

const rbac = (kind: string): Kind => ({ apiVersion: RBAC_API, kind });
const SECRET = { apiVersion: 'v1', kind: 'Secret' };
// In the order of deletion. Losing a RoleBinding counts at once, whereas a deleted account's token can mint for 10 s more.
const NAMESPACED = [rbac('RoleBinding'), rbac('Role'), SECRET, { apiVersion: 'v1', kind: 'ServiceAccount' }];
const CLUSTER_WIDE = [
  rbac('ClusterRoleBinding'),
  rbac('ClusterRole'),
  { apiVersion: ADMISSION_API, kind: 'ValidatingAdmissionPolicyBinding' },
  { apiVersion: ADMISSION_API, kind: 'ValidatingAdmissionPolicy' },
];

/** Looks in every namespace or, for an administrator who is not allowed to, in all that are `known` to be used. */
async function list(access: Cluster, kind: Kind, query: string, known: string[] = []): Promise<ListedObject[]> {
  const { items, complete, refused } = await listEverywhere(access, kind, { query, fallback: known });
  if (complete || (known.length > 0 && refused.length === 0)) return items;
  const where = refused.length > 0 ? `in ${refused.join(', ')}` : 'cluster-wide';
  const summary = `you are not allowed to list each ${kind.kind} ${where} on ${access.session.target.endpoint.server}`;
  throw new KubecredError('forbidden', summary, { fix: 'Use the login of an administrator.' });
}

/** All that was made for these IDs, or without them for any link. `links` say where to expect it. */
export async function findOnRemote(
  remote: Cluster,
  ids: readonly string[] | undefined,
  links: readonly LinkSpec[],
): Promise<ListedObject[]> {
  const query = apiPath`?labelSelector=${ids ? `${ID_LABEL} in (${ids.join()})` : ID_LABEL}`;
  const rights = links.flatMap(({ consumers }) => consumers.flatMap((consumer) => consumer.rights));
  const known = links.flatMap(remoteNamespaces);
  const isExpected = ({ apiVersion }: Kind): boolean =>
    apiVersion === ADMISSION_API
      ? links.some((link) => link.admissionPolicy)
      : rights.some((right) => !right.namespace) || links.some(({ mode }) => mode === 'federated');
  const found = await Promise.all([
    ...NAMESPACED.map((kind) => list(remote, kind, query, known)),
    ...CLUSTER_WIDE.map((kind) =>
      list(remote, kind, query).catch(isExpected(kind) ? ignoring('not-found') : ignoring('not-found', 'forbidden')),
    ),
  ]);
  return found.flatMap((objects) => objects ?? []);
}

/**
 * The link's objects but for its record and its Link, in the order of deletion. One whose annotation names no link or
 * another is someone else's: it is among `foreign` if one of `links` would use it.
 */
export async function findOnControlPlane(
  controlPlane: Cluster,
  link: LinkRef,
  links: readonly LinkSpec[],
): Promise<{ owned: ListedObject[]; foreign: ObjectRef[] }> {
  const { session, signal } = controlPlane;
  const query = apiPath`?labelSelector=${`${NAME_LABEL}=${link.name}`}`;
  const consumers = links.flatMap((one) => one.consumers);
  const known = [link.namespace, ...consumers.map(({ namespace }) => namespace)];
  const labelled = await Promise.all([
    list(controlPlane, CLIENT_CONFIG, query, known).catch(ignoring('not-found', 'forbidden')),
    ...NAMESPACED.map((kind) => list(controlPlane, kind, query, known)),
    list(controlPlane, rbac('ClusterRoleBinding'), query).catch(ignoring('forbidden')),
  ]);
  // A Secret that was taken over may lack the label.
  const used = links.flatMap((one) => one.consumers.flatMap((each) => [...planCompanions(one, each), secretRef(each)]));
  const loaded = unique(used).map(async (ref) => {
    const stored = await loadObject(session, ref, signal);
    return stored ? { ...ref, metadata: { ...ref.metadata, annotations: stored.metadata.annotations } } : [];
  });
  const [listed, named] = [labelled.flatMap((objects) => objects ?? []), (await Promise.all(loaded)).flat()];
  const owned = [...listed, ...named].filter((object) => hasLinkAnnotation(link, object));
  // The Roles of format 1 lack the annotation, but their names are derived from the link's.
  const secrets = owned.flatMap(({ kind, metadata: { name, namespace = '' } }) =>
    kind === 'Secret' ? { name, namespace } : [],
  );
  const derived = [link, ...consumers, ...secrets].flatMap((secret) => planControllerRight(link, secret));
  const names = new Set(without(derived, owned).map(describeObject));
  const roles = listed.filter((object) => names.has(describeObject(object)));
  return { owned: unique([...roles, ...owned]), foreign: without(named, owned) };
}

/** An existing account outlives the link, and so does a token of it that never expires. */
export async function warnOfLegacyTokens(remote: Cluster, consumers: readonly Consumer[]): Promise<string[]> {
  const query = apiPath`?fieldSelector=${'type=kubernetes.io/service-account-token'}`;
  const found = consumers.map(async ({ serviceAccount, remoteNamespace }) =>
    (serviceAccount ? await list(remote, SECRET, query, [remoteNamespace]) : []).filter(
      ({ metadata: { namespace, annotations } }) =>
        namespace === remoteNamespace && annotations?.['kubernetes.io/service-account.name'] === serviceAccount,
    ),
  );
  return unique((await Promise.all(found)).flat()).map(
    (token) => `${describeObject(token)} on the remote is a token of the account that never expires. It still works.`,
  );
}

/** A command that revokes and deletes all that has this ID, on the remote. */
export function deleteCommand(id: string, context?: string): string {
  const kinds = [...NAMESPACED, ...CLUSTER_WIDE].map(({ kind }) => kind.toLowerCase()).join();
  return shellCommand('kubectl', 'delete', kinds, '-A', '-l', `${ID_LABEL}=${id}`, '--context', context || 'CONTEXT');
}

/** For a record whose ID is not derived from its link's name. */
export function warnOfCopy(id: string, context?: string): string {
  return `The record was made under another name or on another control plane, so its credentials are not revoked. If the original is gone, revoke them:\n  ${deleteCommand(id, context)}`;
}
