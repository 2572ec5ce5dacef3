import * as v from 'valibot';
import { callApi } from '../../kube/api.js';
import { ignoring } from '../../core/error.js';
import { createObject, loadObject, type ObjectRef, objectPath, type Writer } from '../../kube/objects.js';
import type { Manifest } from '../../kube/manifests.js';
import type { Access } from '../secrets.js';

/** In order. An object that is already gone is no error. */
export async function deleteAll({ session, signal }: Access, objects: readonly ObjectRef[]): Promise<void> {
  for (const object of objects) {
    await callApi(session, { method: 'DELETE', path: objectPath(object), signal }, v.object({})).catch(
      ignoring('not-found'),
    );
  }
}

/** Creates the object, or lays it over the one that is there, which keeps what others wrote. */
export async function applyObject(writer: Writer, object: Manifest): Promise<void> {
  const { session, signal } = writer;
  const found = await loadObject(session, object, signal);
  if (!found) {
    await createObject(writer, object);
    return;
  }
  const body = { ...object, metadata: { ...object.metadata, resourceVersion: found.metadata.resourceVersion } };
  const headers = { 'content-type': 'application/merge-patch+json' };
  await callApi(session, { method: 'PATCH', path: objectPath(object), headers, body, signal }, v.object({}));
}
