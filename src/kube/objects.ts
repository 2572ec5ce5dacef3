import * as v from 'valibot';
import { apiPath, callApi } from './api.js';
import type { Session } from '../client/session.js';
import { amend, hasCode, ignoring, KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import { MANAGED_BY, type Manifest } from './manifests.js';
import { type KubeObject, listPages, parseCollection } from './watch-requests.js';

/** Enough to find an object. */
export type ObjectRef = Pick<Manifest, 'apiVersion' | 'kind' | 'metadata'>;

export const MERGE_PATCH = { 'content-type': 'application/merge-patch+json' };

const textMap = v.optional(v.record(v.string(), v.string()));
const storedSchema = v.looseObject({
  metadata: v.looseObject({
    name: v.string(),
    uid: v.string(),
    resourceVersion: v.string(),
    deletionTimestamp: v.optional(v.string()),
    labels: textMap,
    annotations: textMap,
  }),
});

export type StoredObject = v.InferOutput<typeof storedSchema>;

export type Kind = Pick<Manifest, 'apiVersion' | 'kind'>;

/** An object as it was listed. */
export interface ListedObject extends Manifest {
  readonly metadata: Manifest['metadata'] & { readonly uid?: string };
}

/** A login to a cluster, and the signal that ends all work on it. */
export interface Cluster {
  readonly session: Session;
  readonly signal?: AbortSignal;
}

/** A run of writes, which knows what it has made so far. */
export interface Writer extends Cluster {
  readonly created: ObjectRef[];
}

/** For kinds whose plural is regular. */
export function collectionPath({ apiVersion, kind, metadata: { namespace } }: ObjectRef): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${root}${namespace ? apiPath`/namespaces/${namespace}` : ''}/${kind.toLowerCase().replace(/y$/, 'ie')}s`;
}

export function objectPath(object: ObjectRef): string {
  return collectionPath(object) + apiPath`/${object.metadata.name}`;
}

export function describeObject({ kind, metadata: { name, namespace } }: ObjectRef): string {
  return `${kind} ${quote(name)}${namespace ? ` in ${quote(namespace)}` : ''}`;
}

/**
 * A kubectl command to paste about the object, or with an empty name about all of its kind. It names the session's
 * context, which need not be the current one.
 */
export function kubectlCommand(
  { target }: { readonly target: { readonly context: string } },
  verb: string,
  object: ObjectRef,
): string {
  const { name, namespace } = object.metadata;
  const where = [...(namespace ? ['-n', namespace] : []), ...(target.context ? ['--context', target.context] : [])];
  return shellCommand('kubectl', ...verb.split(' '), object.kind.toLowerCase(), ...(name ? [name] : []), ...where);
}

/** Returns nothing for an object that does not exist. */
export async function loadObject(
  session: Session,
  object: ObjectRef,
  signal?: AbortSignal,
): Promise<StoredObject | undefined> {
  return callApi(session, { path: objectPath(object), signal }, storedSchema).catch(ignoring('not-found'));
}

/** A whole collection, read in pages. Each item has its `apiVersion` and `kind`. */
export async function listObjects(session: Session, path: string, signal?: AbortSignal): Promise<KubeObject[]> {
  let objects: KubeObject[] = [];
  const collection = { session, signal: signal ?? session.pool.closed, ...parseCollection(session, path) };
  for await (const { items, isFirst } of listPages(collection)) objects = isFirst ? items : objects.concat(items);
  return objects;
}

/**
 * Lists a kind in every namespace or, for a caller who is not allowed to, in those of `fallback` that it can list.
 * `complete` says which it was, and `refused` has the others of `fallback`. `query` starts with "?".
 */
export async function listEverywhere(
  { session, signal }: Cluster,
  { apiVersion, kind }: Kind,
  { query = '', fallback = [] }: { readonly query?: string; readonly fallback?: readonly string[] } = {},
): Promise<{ items: ListedObject[]; complete: boolean; refused: string[] }> {
  const list = async (namespace?: string): Promise<ListedObject[] | undefined> => {
    const path = collectionPath({ apiVersion, kind, metadata: { name: '', namespace } }) + query;
    const objects = await listObjects(session, path, signal).catch(ignoring('forbidden'));
    return objects?.map((object) => ({ ...object, apiVersion, kind }));
  };
  const everywhere = await list();
  if (everywhere) return { items: everywhere, complete: true, refused: [] };
  const namespaces = [...new Set(fallback)];
  const lists = await Promise.all(namespaces.map(list));
  const refused = namespaces.filter((_, index) => !lists[index]);
  return { items: lists.flatMap((objects) => objects ?? []), complete: false, refused };
}

/** Runs `work`, and adds to its error every object that it had created by then. */
export async function withWriter<T>(
  session: Session,
  signal: AbortSignal | undefined,
  work: (writer: Writer) => Promise<T>,
): Promise<T> {
  const created: ObjectRef[] = [];
  try {
    return await work({ session, signal, created });
  } catch (error) {
    if (!(error instanceof KubecredError) || created.length === 0) throw error;
    throw amend(error, { evidence: created.map((object) => `Already created: ${describeObject(object)}`) });
  }
}

export async function createObject({ session, signal, created }: Writer, object: Manifest): Promise<StoredObject> {
  const stored = await callApi(session, { path: collectionPath(object), body: object, signal }, storedSchema);
  const { apiVersion, kind, metadata } = object;
  created.push({ apiVersion, kind, metadata });
  return stored;
}

/** False if the object was already gone. */
export function deleteObject(session: Session, object: ObjectRef, signal?: AbortSignal): Promise<boolean> {
  const call = { method: 'DELETE', path: objectPath(object), signal };
  return callApi(session, call, v.object({})).catch(ignoring('not-found')).then(Boolean);
}

/** In order. An object that is already gone is no error. */
export async function deleteObjects({ session, signal }: Cluster, objects: readonly ObjectRef[]): Promise<void> {
  for (const object of objects) await deleteObject(session, object, signal);
}

/** True if `stored` has all of `wanted`. The server adds defaults, and others may add subjects or rules. */
export function covers(stored: unknown, wanted: unknown): boolean {
  if (typeof wanted !== 'object' || wanted === null) return wanted === undefined || stored === wanted;
  if (typeof stored !== 'object' || stored === null) return Object.keys(wanted).length === 0;
  if (!Array.isArray(wanted))
    return Object.entries(wanted).every(([key, part]) => covers(Reflect.get(stored, key), part));
  return Array.isArray(stored) && wanted.every((item) => stored.some((candidate) => covers(candidate, item)));
}

function mismatch(stored: StoredObject, wanted: Manifest): string | undefined {
  if (stored.metadata.deletionTimestamp) return 'is being deleted';
  // Its owner would not know that deleting it revokes a login, and we would advise deleting it.
  if (wanted.kind === 'Secret' && stored.metadata.labels?.[MANAGED_BY] !== 'kubecred')
    return 'was not made by kubecred';
  const field = Object.keys(wanted).find((key) => key !== 'metadata' && !covers(stored[key], wanted[key]));
  return field && `differs in its ${field}`;
}

/** Others may add labels and the server adds defaults, but a further rule or subject is a further right. */
export function isUpToDate(stored: StoredObject, wanted: Manifest): boolean {
  return covers(stored, wanted) && ['rules', 'subjects'].every((key) => covers(wanted[key], stored[key]));
}

/**
 * Creates the object, or reuses one that says the same. One that differs is an error or, with `update`, gets the
 * object merged into it, which keeps what others wrote. It reads first, so that a rerun needs no right to create.
 */
export async function ensureObject(
  writer: Writer,
  object: Manifest,
  { update = false }: { readonly update?: boolean } = {},
): Promise<StoredObject> {
  const { session, signal } = writer;
  const path = objectPath(object);
  const found = await loadObject(session, object, signal).catch(ignoring('forbidden'));
  const stored =
    found ??
    (await createObject(writer, object).catch((error: unknown) => {
      if (!hasCode(error, 'conflict')) throw error;
      return callApi(session, { path, signal }, storedSchema);
    }));
  if (update && !stored.metadata.deletionTimestamp) {
    if (!found || isUpToDate(stored, object)) return stored;
    const body = { ...object, metadata: { ...object.metadata, resourceVersion: stored.metadata.resourceVersion } };
    return callApi(session, { method: 'PATCH', path, headers: MERGE_PATCH, body, signal }, storedSchema);
  }
  const problem = mismatch(stored, object);
  if (!problem) return stored;
  throw new KubecredError('object-mismatch', `${describeObject(object)} exists, but ${problem}`, {
    fix: `Look at it, and run this again once it is gone:\n  ${kubectlCommand(session, 'describe', object)}`,
  });
}
