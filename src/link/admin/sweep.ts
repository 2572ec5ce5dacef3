import * as v from 'valibot';
import { apiPath, callApi } from '../../kube/api.js';
import { hasCode } from '../../core/error.js';
import { collectionPath, type ObjectRef } from '../../kube/objects.js';
import { RBAC_GROUP } from '../../kube/manifests.js';
import { GENERATION_LABEL, ID_LABEL, RENEWER_NAMESPACE } from '../names.js';
import type { Access } from '../secrets.js';
import type { Draft } from './draft.js';
import { ADMISSION_API } from './policy.js';

type Kind = readonly [apiVersion: string, kind: string];

// In the order of deletion. Losing a RoleBinding counts at once, whereas a deleted account's token can mint for 10 s more.
const NAMESPACED: readonly Kind[] = [
  [`${RBAC_GROUP}/v1`, 'RoleBinding'],
  [`${RBAC_GROUP}/v1`, 'Role'],
  ['v1', 'Secret'],
  ['v1', 'ServiceAccount'],
];
const CLUSTER_WIDE: readonly Kind[] = [
  [`${RBAC_GROUP}/v1`, 'ClusterRoleBinding'],
  [ADMISSION_API, 'ValidatingAdmissionPolicyBinding'],
  [ADMISSION_API, 'ValidatingAdmissionPolicy'],
];

const metadataSchema = v.object({
  name: v.string(),
  namespace: v.optional(v.string()),
  annotations: v.optional(v.record(v.string(), v.string())),
});
const listSchema = v.object({ items: v.array(v.object({ metadata: metadataSchema })) });

async function list(
  { session, signal }: Access,
  [apiVersion, kind]: Kind,
  query: string,
  namespace?: string,
): Promise<ObjectRef[]> {
  const path = collectionPath({ apiVersion, kind, metadata: { name: '', namespace } }) + query;
  const { items } = await callApi(session, { path, signal }, listSchema);
  return items.map(({ metadata }) => ({ apiVersion, kind, metadata }));
}

/** Looks in every namespace, or, for an administrator who may not, in those that the link is known to use. */
async function findNamespaced(remote: Access, selector: string, workerNamespace?: string): Promise<ObjectRef[]> {
  const query = apiPath`?labelSelector=${selector}`;
  const found = NAMESPACED.map((kind) =>
    list(remote, kind, query).catch(async (error: unknown) => {
      if (!hasCode(error, 'forbidden') || !workerNamespace) throw error;
      const known = [workerNamespace, RENEWER_NAMESPACE].map((namespace) => list(remote, kind, query, namespace));
      return (await Promise.all(known)).flat();
    }),
  );
  return (await Promise.all(found)).flat();
}

/** The objects of every renewer and handle that the link has had, orphans of interrupted runs included. */
export function findGenerations(remote: Access, { id, worker }: Pick<Draft, 'id' | 'worker'>): Promise<ObjectRef[]> {
  return findNamespaced(remote, `${ID_LABEL}=${id},${GENERATION_LABEL}`, worker.namespace);
}

/** All that was made for a link. Of the draft only the ID is needed, so this works without a record too. */
export async function findEverything(remote: Access, draft: Pick<Draft, 'id'> & Partial<Draft>): Promise<ObjectRef[]> {
  const selector = `${ID_LABEL}=${draft.id}`;
  const isExpected = ([apiVersion]: Kind): boolean =>
    Boolean(apiVersion === ADMISSION_API ? draft.admissionPolicy : draft.grants?.clusterWideRoles.length);
  const clusterWide = CLUSTER_WIDE.map((kind) =>
    list(remote, kind, apiPath`?labelSelector=${selector}`).catch((error: unknown) => {
      if (hasCode(error, 'not-found') || (hasCode(error, 'forbidden') && !isExpected(kind))) return [];
      throw error;
    }),
  );
  return (await Promise.all([findNamespaced(remote, selector, draft.worker?.namespace), ...clusterWide])).flat();
}

/** A worker that may create Secrets can give itself a token that never expires, which no handle revokes. */
export async function findLegacyTokens(remote: Access, worker: Draft['worker']): Promise<ObjectRef[]> {
  const query = apiPath`?fieldSelector=${'type=kubernetes.io/service-account-token'}`;
  const tokens = await list(remote, ['v1', 'Secret'], query, worker.namespace);
  return tokens.filter(({ metadata }) => metadata.annotations?.['kubernetes.io/service-account.name'] === worker.name);
}
