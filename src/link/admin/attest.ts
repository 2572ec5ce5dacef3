// The remote is the authority on what was granted. Anyone who can create a Secret can write a record.
import * as v from 'valibot';
import type { StoredLink } from '../record.js';
import { digestOf, type LinkSpec } from '../spec.js';
import { type Draft, intentOf } from './draft.js';
import { findAmong } from './objects.js';
import { ATTESTED_DIGEST, planAccess } from './plan-remote.js';
import type { Found } from './sweep.js';

const rulesSchema = v.array(v.object({ resourceNames: v.optional(v.array(v.string()), []) }));

/** Whether a Role lets a renewer mint for that account. */
export function namesAccount(
  role: Found,
  { namespace, name }: { readonly namespace?: string; readonly name: string },
): boolean {
  const rules = v.safeParse(rulesSchema, role.rules);
  const isNamed = rules.success && rules.output.some(({ resourceNames }) => resourceNames.includes(name));
  return role.kind === 'Role' && role.metadata.namespace === namespace && isNamed;
}

/**
 * Format 1 left no digest. Its record is believed if it knows the UID of one of the link's remote objects, and asks for
 * no binding and no existing account that the link does not have there already.
 */
function isEvident(record: StoredLink, draft: Draft, found: readonly Found[]): boolean {
  const uids = [record.renewer.uid, ...record.consumers.flatMap(({ worker, handle }) => [worker.uid, handle.uid])];
  const asRecorded = { ...draft, ...intentOf(record), version: record.version };
  return (
    found.some(({ metadata: { uid = '' } }) => uids.includes(uid)) &&
    record.consumers.every(
      (consumer) =>
        planAccess({ ...asRecorded, id: record.id }, consumer).every((binding) => findAmong(found, binding)) &&
        (!consumer.serviceAccount ||
          found.some((role) =>
            namesAccount(role, { namespace: consumer.remoteNamespace, name: consumer.worker.name }),
          )),
    )
  );
}

/** Whether an administrator of the remote applied just this link. `found` is all that the remote has under its IDs. */
export function isAttested(link: LinkSpec | StoredLink, draft: Draft, found: readonly Found[]): boolean {
  const digests = found.flatMap(({ kind, metadata }) =>
    kind === 'Role' ? (metadata.annotations?.[ATTESTED_DIGEST] ?? []) : [],
  );
  if (digests.length > 0) return digests.includes(digestOf(link));
  return 'version' in link && link.version === 1 && isEvident(link, draft, found);
}
