// Finds links on the control plane. A link is a Link and, unless it is federated, a record of the same name.
import * as v from 'valibot';
import { hasCode, KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { apiPath } from '../kube/api.js';
import { type Cluster, collectionPath, listObjects, loadObject } from '../kube/objects.js';
import type { KubeObject } from '../kube/watch.js';
import { APPLY_ADVICE, DEFAULT_NAMESPACE, installAdvice, LINK_TYPE, linkCommand, type LinkRef } from './names.js';
import { parseRecord, unlessInvalid } from './record.js';
import { resourceRef } from './resource/format.js';
import { parseLinkResource } from './resource/parse.js';
import { loadSecret, type SecretObject, secretRef, secretSchema } from './secrets.js';
import { canonicalFields, type LinkSpec } from './spec.js';

/** Unparsed, so that a malformed link stops nothing but itself. */
export interface LinkSource extends LinkRef {
  readonly record?: SecretObject;
  readonly resource?: KubeObject;
}

/** Without a namespace, these two cover the cluster. */
export function recordsPath(namespace?: string): string {
  const secrets = collectionPath({ apiVersion: 'v1', kind: 'Secret', metadata: { name: '', namespace } });
  return secrets + apiPath`?fieldSelector=${`type=${LINK_TYPE}`}`;
}

export function resourcesPath(namespace = ''): string {
  return collectionPath(resourceRef({ name: '', namespace }));
}

/** The API server answers 404 for the Links of a namespace only if it lacks the CRD. */
export function explainMissingCrd(error: unknown, namespace = DEFAULT_NAMESPACE): unknown {
  if (!hasCode(error, 'not-found')) return error;
  return new KubecredError('link-crd-missing', 'the control plane has no CRD for Link', {
    fix: `Check --context. ${installAdvice(namespace)}`,
  });
}

/** No Link has that name, so the list is empty. */
export async function checkCrd(access: Cluster, namespace: string): Promise<void> {
  await listResources(access, namespace, '?fieldSelector=metadata.name%3D-');
}

export function listResources({ session, signal }: Cluster, namespace?: string, query = ''): Promise<KubeObject[]> {
  return listObjects(session, resourcesPath(namespace) + query, signal).catch((error: unknown) =>
    Promise.reject(explainMissingCrd(error, namespace)),
  );
}

/** `selector` is for the labels of the Links, and of the records. */
export async function listSources(access: Cluster, namespace?: string, selector = ''): Promise<LinkSource[]> {
  const [records, resources] = await Promise.all([
    listObjects(access.session, recordsPath(namespace) + apiPath`&labelSelector=${selector}`, access.signal),
    listResources(access, namespace, apiPath`?labelSelector=${selector}`),
  ]);
  const sources = new Map<string, LinkSource>();
  const add = ({ metadata: { name, namespace = '' } }: KubeObject, part: Partial<LinkSource>): unknown =>
    sources.set(`${namespace}/${name}`, { name, namespace, ...sources.get(`${namespace}/${name}`), ...part });
  for (const record of records) add(record, { record: v.parse(secretSchema, record) });
  for (const resource of resources) add(resource, { resource });
  return [...sources.keys()].sort().flatMap((key) => sources.get(key) ?? []);
}

/** It has neither part if there is no such link. */
export async function loadSource(access: Cluster, { name, namespace }: LinkRef): Promise<LinkSource> {
  const link = { name, namespace };
  const [secret, resource] = await Promise.all([
    loadSecret(access, secretRef(link)),
    loadObject(access.session, resourceRef(link), access.signal),
  ]);
  return { ...link, record: secret?.type === LINK_TYPE ? secret : undefined, resource };
}

export function linkNotFoundError({ namespace, name }: LinkRef): KubecredError {
  return new KubecredError('link-not-found', `there is no link ${quote(name)} in ${quote(namespace)}`, {
    fix: 'Check --context and --controller-namespace. To see the links:\n  kubecred link list',
  });
}

export async function loadExisting(access: Cluster, link: LinkRef): Promise<LinkSource> {
  const source = await loadSource(access, link);
  if (!source.record && !source.resource) throw linkNotFoundError(link);
  return source;
}

/** The record is the authority wherever there is one. */
export function specOf(source: LinkSource): LinkSpec {
  if (source.record) return parseRecord(source.record);
  if (!source.resource) throw linkNotFoundError(source);
  return parseLinkResource(source.resource, source.namespace);
}

/** The Link, if there is one and it is well formed. */
export function declaredOf({ resource, namespace }: LinkSource): LinkSpec | undefined {
  return resource && unlessInvalid(() => parseLinkResource(resource, namespace));
}

/** What is applied now, if it can be read. A Link that has no record was never applied, unless it is federated. */
export function appliedOf(source: LinkSource): LinkSpec | undefined {
  const link = source.record ? unlessInvalid(() => specOf(source)) : declaredOf(source);
  return source.record || link?.mode === 'federated' ? link : undefined;
}

/** Empty for a link that cannot be read. */
export function serverOf(source: LinkSource): string {
  try {
    return specOf(source).server;
  } catch {
    return '';
  }
}

/** The first field in which a Link differs from what was applied. One that leaves the CA out accepts any. */
export function findDrift(declared: LinkSpec, applied: LinkSpec): string | undefined {
  const [wanted, found] = [canonicalFields(declared), canonicalFields(applied)];
  const differs = (field: 'certificateAuthority' | 'tlsServerName'): boolean =>
    declared[field] !== undefined && declared[field] !== applied[field];
  if (differs('certificateAuthority')) return 'certificateAuthorityData';
  if (differs('tlsServerName')) return 'tlsServerName';
  return Object.keys(wanted).find((field) => wanted[field] !== found[field]);
}

/** Fails if the Link is malformed or differs from the record. The record still decides what is renewed. */
export function checkApplied({ resource, namespace }: LinkSource, applied: LinkSpec): void {
  const field = resource && findDrift(parseLinkResource(resource, namespace), applied);
  if (!field) return;
  const summary = `spec.${field} of the Link differs from what was applied, and has no effect`;
  const fix = `Undo the change, or apply it. ${APPLY_ADVICE}`;
  throw new KubecredError('link-not-applied', summary, { details: { field: `spec.${field}` }, fix });
}

/** As {@link specOf}, and fails for a Link that lacks its record. */
export function requireApplied(source: LinkSource): LinkSpec {
  const link = specOf(source);
  if (source.record || link.mode === 'federated') return link;
  const summary = `link ${quote(link.name)} has no record, so nothing renews its tokens: it was deleted, or never applied`;
  throw new KubecredError('link-record-missing', summary, { fix: APPLY_ADVICE });
}

export function linkDeletedError(link: LinkRef): KubecredError {
  const summary = `the Link ${quote(link.name)} was deleted, so its tokens are not renewed, but its access is not revoked`;
  return new KubecredError('link-deleted', summary, {
    fix: `To resume it, apply the Link again. To revoke it:\n  ${linkCommand('remove', link)}`,
  });
}
