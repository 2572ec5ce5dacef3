// Finds a link's objects by their labels, so that those of an interrupted run or a lost record are found too.
import { hasCode, ignoring } from '../../core/error.js';
import { shellCommand } from '../../core/text.js';
import { apiPath } from '../../kube/api.js';
import { type Manifest, RBAC_API } from '../../kube/manifests.js';
import { collectionPath, describeObject, listObjects, loadObject, type ObjectRef } from '../../kube/objects.js';
import { CLIENT_CONFIG } from '../consumers/k8ssandra.js';
import { ID_LABEL, type LinkRef, NAME_LABEL, RENEWER_NAMESPACE } from '../names.js';
import { hasLinkAnnotation } from '../published.js';
import { PUBLIC_NAMESPACE } from '../renewers/federated.js';
import { type Access, secretRef } from '../secrets.js';
import type { LinkSpec } from '../spec.js';
import { unique, without } from './objects.js';
import { planCompanions, planControllerRight } from './plan-local.js';
import { ADMISSION_API } from './policy.js';

type Kind = Pick<Manifest, 'apiVersion' | 'kind'>;

/** An object as it was listed. */
export interface Found extends Manifest {
  readonly metadata: Manifest['metadata'] & { readonly uid?: string };
}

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

const REMOTE_KINDS = [...NAMESPACED, ...CLUSTER_WIDE].map(({ kind }) => kind);

async function list({ session, signal }: Access, kind: Kind, query: string, namespace?: string): Promise<Found[]> {
  const objects = await listObjects(
    session,
    collectionPath({ ...kind, metadata: { name: '', namespace } }) + query,
    signal,
  );
  return objects.map((object) => ({ ...object, ...kind }));
}

/** Looks in every namespace or, for an administrator who is not allowed to, in those that are known to be used. */
async function listEverywhere(access: Access, kind: Kind, query: string, known: readonly string[]): Promise<Found[]> {
  try {
    return await list(access, kind, query);
  } catch (error) {
    if (!hasCode(error, 'forbidden') || known.length === 0) throw error;
    return (await Promise.all([...new Set(known)].map((namespace) => list(access, kind, query, namespace)))).flat();
  }
}

/** All that was made for these IDs, or without them for any link. `links` say where to expect it. */
export async function findOnRemote(
  remote: Access,
  ids: readonly string[] | undefined,
  links: readonly LinkSpec[],
): Promise<Found[]> {
  const query = apiPath`?labelSelector=${ids ? `${ID_LABEL} in (${ids.join()})` : ID_LABEL}`;
  const rights = links.flatMap(({ consumers }) => consumers.flatMap((consumer) => consumer.rights));
  const known = [
    ...links.flatMap(({ mode, consumers }) =>
      mode === 'federated' ? PUBLIC_NAMESPACE : [RENEWER_NAMESPACE, ...consumers.map((one) => one.remoteNamespace)],
    ),
    ...rights.flatMap(({ namespace }) => namespace ?? []),
  ];
  const isExpected = ({ apiVersion }: Kind): boolean =>
    apiVersion === ADMISSION_API
      ? links.some((link) => link.admissionPolicy)
      : rights.some((right) => !right.namespace);
  const found = await Promise.all([
    ...NAMESPACED.map((kind) => listEverywhere(remote, kind, query, known)),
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
  controlPlane: Access,
  link: LinkRef,
  links: readonly LinkSpec[],
): Promise<{ owned: Found[]; foreign: ObjectRef[] }> {
  const { session, signal } = controlPlane;
  const query = apiPath`?labelSelector=${`${NAME_LABEL}=${link.name}`}`;
  const consumers = links.flatMap((one) => one.consumers);
  const known = [link.namespace, ...consumers.map(({ namespace }) => namespace)];
  const labelled = await Promise.all([
    listEverywhere(controlPlane, CLIENT_CONFIG, query, known).catch(ignoring('not-found', 'forbidden')),
    ...NAMESPACED.map((kind) => listEverywhere(controlPlane, kind, query, known)),
    list(controlPlane, rbac('ClusterRoleBinding'), query).catch(ignoring('forbidden')),
  ]);
  const load = async (refs: readonly ObjectRef[]): Promise<Found[]> => {
    const loaded = await Promise.all(
      unique(refs).map(async (ref) => ({ ref, stored: await loadObject(session, ref, signal) })),
    );
    return loaded.flatMap(({ ref, stored }) =>
      stored ? { ...ref, metadata: { ...ref.metadata, annotations: stored.metadata.annotations } } : [],
    );
  };
  // A Secret that was taken over may lack the label.
  const named = await load(
    links.flatMap((one) =>
      one.consumers.flatMap((consumer) => [...planCompanions(one, consumer), secretRef(consumer)]),
    ),
  );
  const owned = [...labelled.flatMap((objects) => objects ?? []), ...named].filter((object) =>
    hasLinkAnnotation(link, object),
  );
  // The Roles of format 1 lack the annotation, but their names are derived from the link's.
  const secrets = owned.flatMap(({ kind, metadata: { name, namespace = '' } }) =>
    kind === 'Secret' ? { name, namespace } : [],
  );
  const roles = await load(
    without(
      [link, ...consumers, ...secrets].flatMap((secret) => planControllerRight(link, secret)),
      owned,
    ),
  );
  return { owned: unique([...roles, ...owned]), foreign: without(named, owned) };
}

/** A worker that can create Secrets can give itself a token that never expires, which no handle revokes. */
export async function warnOfLegacyTokens(
  remote: Access,
  workers: readonly { readonly namespace: string; readonly name: string }[],
): Promise<string[]> {
  const query = apiPath`?fieldSelector=${'type=kubernetes.io/service-account-token'}`;
  const found = workers.map(async ({ namespace, name }) =>
    (await list(remote, SECRET, query, namespace)).filter(
      ({ metadata }) => metadata.annotations?.['kubernetes.io/service-account.name'] === name,
    ),
  );
  return unique((await Promise.all(found)).flat()).map(
    (token) => `${describeObject(token)} on the remote is a token of the worker that never expires. It still works.`,
  );
}

/** A command that revokes and deletes all that has this ID, on the remote. */
export function deleteCommand(id: string, context?: string): string {
  const kinds = REMOTE_KINDS.map((kind) => kind.toLowerCase()).join();
  return shellCommand('kubectl', 'delete', kinds, '-A', '-l', `${ID_LABEL}=${id}`, '--context', context || 'CONTEXT');
}
