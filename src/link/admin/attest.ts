// The remote is the authority on what was granted. Anyone who can create a Secret can write a record.
import * as v from 'valibot';
import { bindingSchema, bindsSubject } from '../../issue/bindings.js';
import type { RbacSubject } from '../../kube/manifests.js';
import type { ListedObject } from '../../kube/objects.js';
import { rightOf } from '../rbac.js';
import { isRecord, type LinkRecord } from '../record.js';
import { digestOfSpec, hasRight, type LinkSpec, type BoundRole } from '../spec.js';
import { subjectOf } from './draft.js';
import { ATTESTED_DIGEST } from './plan-remote.js';

const rulesSchema = v.array(v.object({ resourceNames: v.optional(v.array(v.string()), []) }));

/** Whether a Role lets a renewer mint for that account. */
export function namesAccount(role: ListedObject, namespace: string, name: string): boolean {
  const rules = v.safeParse(rulesSchema, role.rules);
  const isNamed = rules.success && rules.output.some(({ resourceNames }) => resourceNames.includes(name));
  return role.kind === 'Role' && role.metadata.namespace === namespace && isNamed;
}

export function isBound(found: readonly ListedObject[], subject: RbacSubject, right: BoundRole): boolean {
  const bindings = found.flatMap((object) => (object.roleRef ? v.parse(bindingSchema, object) : []));
  return hasRight(bindings.filter((binding) => bindsSubject(binding, subject)).map(rightOf), right);
}

/**
 * Format 1 left no digest. Its record is believed if it knows the UID of one of the link's remote objects, and asks for
 * no binding and no existing account that the link does not have there already.
 */
function isEvident(record: LinkRecord, found: readonly ListedObject[]): boolean {
  const uids = [record.renewer.uid, ...record.consumers.flatMap(({ worker, handle }) => [worker.uid, handle.uid])];
  return (
    found.some(({ metadata: { uid = '' } }) => uids.includes(uid)) &&
    record.consumers.every(
      (one) =>
        one.rights.every((right) => isBound(found, subjectOf(record, one), right)) &&
        (!one.serviceAccount || found.some((role) => namesAccount(role, one.remoteNamespace, one.worker.name))),
    )
  );
}

/** Whether an administrator of the remote applied just this link. `found` is all that the remote has under its IDs. */
export function isAttested(link: LinkSpec, found: readonly ListedObject[]): boolean {
  const digests = found.flatMap(({ kind, metadata }) =>
    kind === 'Role' ? (metadata.annotations?.[ATTESTED_DIGEST] ?? []) : [],
  );
  if (digests.length > 0) return digests.includes(digestOfSpec(link));
  return isRecord(link) && link.version === 1 && isEvident(link, found);
}
