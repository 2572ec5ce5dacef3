import * as v from 'valibot';
import { ignoring } from '../../core/error.js';
import { callApi } from '../../kube/api.js';
import type { Manifest } from '../../kube/manifests.js';
import {
  covers,
  createObject,
  deleteObject,
  describeObject,
  ensureObject,
  loadObject,
  objectPath,
  type ObjectRef,
  type StoredObject,
  type Writer,
} from '../../kube/objects.js';
import type { Access } from '../secrets.js';

/** One line of a plan. */
export interface Change {
  readonly action: 'create' | 'update' | 'delete';
  readonly object: Manifest;
}

/** The last of each name wins, in the place of the first. */
export function unique<T extends ObjectRef>(objects: readonly T[]): T[] {
  return [...new Map(objects.map((object) => [describeObject(object), object])).values()];
}

export function without<T extends ObjectRef>(objects: readonly T[], others: readonly ObjectRef[]): T[] {
  const names = new Set(others.map(describeObject));
  return objects.filter((object) => !names.has(describeObject(object)));
}

export function findAmong<T extends ObjectRef>(objects: readonly T[], wanted: ObjectRef): T | undefined {
  return objects.find((object) => describeObject(object) === describeObject(wanted));
}

/** Others may add labels and the server adds defaults, but a further rule or subject is a further right. */
function isUpToDate(found: StoredObject, wanted: Manifest): boolean {
  if (wanted.kind === 'Namespace') return true;
  return covers(found, wanted) && ['rules', 'subjects'].every((key) => covers(wanted[key], found[key]));
}

/** What {@link applyObject} would do to each. */
export async function planChanges({ session, signal }: Access, objects: readonly Manifest[]): Promise<Change[]> {
  const changes = objects.map(async (object): Promise<Change[]> => {
    const found = await loadObject(session, object, signal).catch((error: unknown) =>
      object.kind === 'Namespace' ? ignoring('forbidden')(error) : Promise.reject(error),
    );
    return found && isUpToDate(found, object) ? [] : [{ action: found ? 'update' : 'create', object }];
  });
  return (await Promise.all(changes)).flat();
}

export function asDeletions(objects: readonly Manifest[]): Change[] {
  return objects.map((object) => ({ action: 'delete', object }));
}

/** In order. An object that is already gone is no error. */
export async function deleteAll({ session, signal }: Access, objects: readonly ObjectRef[]): Promise<void> {
  for (const object of objects) await deleteObject(session, object, signal);
}

/** Creates the object, or merges it into one that differs, which keeps what others wrote. Returns its UID. */
export async function applyObject(writer: Writer, object: Manifest): Promise<string> {
  const { session, signal } = writer;
  const found = await loadObject(session, object, signal);
  if (!found) return (await createObject(writer, object)).metadata.uid;
  if (!isUpToDate(found, object)) {
    const body = { ...object, metadata: { ...object.metadata, resourceVersion: found.metadata.resourceVersion } };
    const headers = { 'content-type': 'application/merge-patch+json' };
    await callApi(session, { method: 'PATCH', path: objectPath(object), headers, body, signal }, v.object({}));
  }
  return found.metadata.uid;
}

export async function applyAll(writer: Writer, objects: readonly Manifest[]): Promise<void> {
  for (const object of objects) await (object.kind === 'Namespace' ? ensureObject : applyObject)(writer, object);
}
