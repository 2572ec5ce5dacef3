import { ignoring } from '../../core/error.js';
import type { Manifest } from '../../kube/manifests.js';
import {
  type Cluster,
  describeObject,
  ensureObject,
  isUpToDate,
  loadObject,
  type ObjectRef,
  type Writer,
} from '../../kube/objects.js';

/** One line of a plan. */
export interface PlannedChange {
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

/** What {@link applyAll} would do to each. */
export async function planChanges(
  { session, signal }: Cluster,
  objects: readonly Manifest[],
): Promise<PlannedChange[]> {
  const changes = objects.map(async (object): Promise<PlannedChange[]> => {
    const found = await loadObject(session, object, signal).catch((error: unknown) =>
      object.kind === 'Namespace' ? ignoring('forbidden')(error) : Promise.reject(error),
    );
    const isCurrent = found && (object.kind === 'Namespace' || isUpToDate(found, object));
    return isCurrent ? [] : [{ action: found ? 'update' : 'create', object }];
  });
  return (await Promise.all(changes)).flat();
}

export async function applyAll(writer: Writer, objects: readonly Manifest[]): Promise<void> {
  for (const object of objects) await ensureObject(writer, object, { update: object.kind !== 'Namespace' });
}
