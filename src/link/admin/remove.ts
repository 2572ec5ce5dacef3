import { hasCode } from '../../core/error.js';
import { describeObject, loadObject, type ObjectRef } from '../../kube/objects.js';
import { ID_LABEL, LINK_TYPE, type LinkRef, NAME_LABEL } from '../names.js';
import { type LinkSpec, parseLinkSpec } from '../record.js';
import { type Access, loadSecret, type SecretObject, secretRef } from '../secrets.js';
import { linkNotFoundError } from '../store.js';
import { hasConsented } from '../target.js';
import { checkSameRemote, loadLinkId } from './admins.js';
import { draftOf } from './draft.js';
import { warnOfLegacyTokens } from './establish.js';
import { deleteAll } from './objects.js';
import { planCompanions, planControllerRights } from './plan-local.js';
import { findEverything, findLegacyTokens } from './sweep.js';

/** What removing a link deletes, each in the order of deletion. */
export interface Removal {
  readonly remote: readonly ObjectRef[];
  readonly controlPlane: readonly ObjectRef[];
  readonly warnings: readonly string[];
}

function parseIfValid(record: SecretObject): LinkSpec | undefined {
  try {
    return parseLinkSpec(record);
  } catch (error) {
    if (!hasCode(error, 'link-invalid')) throw error;
    return undefined;
  }
}

/** An object that has withdrawn its consent is someone else's, and stays. */
async function findConsumerObjects(
  { session, signal }: Access,
  link: LinkSpec,
  warnings: string[],
): Promise<ObjectRef[]> {
  const draft = draftOf(link);
  const owned: ObjectRef[] = [];
  for (const object of link.targets.flatMap((target) =>
    [secretRef(target), ...planCompanions(draft, target)].toReversed(),
  )) {
    const found = await loadObject(session, object, signal);
    if (found && hasConsented(link, found)) owned.push(object);
    else if (found) warnings.push(`${describeObject(object)} does not name this link, and is kept.`);
  }
  return [...owned, ...planControllerRights(draft)];
}

/** Reads only. It also finds what an `add` left on the remote if it was interrupted before there was a record. */
export async function planRemoval(controlPlane: Access, remote: Access | undefined, ref: LinkRef): Promise<Removal> {
  const secret = await loadSecret(controlPlane, secretRef(ref));
  const record = secret?.type === LINK_TYPE ? secret : undefined;
  const link = record && parseIfValid(record);
  if (link && remote) await checkSameRemote(remote, link, 'If it no longer exists, pass --keep-remote.');
  const noted = record?.metadata.annotations?.[ID_LABEL]?.match(/^[a-f\d]{20}$/)?.[0];
  const id = link?.id ?? noted ?? (await loadLinkId(controlPlane, ref));
  const there = remote ? await findEverything(remote, link ? draftOf(link) : { id }) : [];
  if (!record && there.length === 0) throw linkNotFoundError(ref);

  const warnings: string[] = [];
  const here = link ? await findConsumerObjects(controlPlane, link, warnings) : [];
  if (record && !link)
    warnings.push(
      `The record is malformed, so its consumers' objects are kept. They have the label ${NAME_LABEL}=${ref.name}.`,
    );
  if (remote && there.length === 0) warnings.push('Nothing of the link is on that remote, so nothing is revoked.');
  if (!remote) warnings.push(`Nothing is revoked. The link's objects on the remote have the label ${ID_LABEL}=${id}.`);
  if (link && remote && !link.worker.dedicated)
    warnings.push(...warnOfLegacyTokens(await findLegacyTokens(remote, link.worker)));
  return { remote: there, controlPlane: [...here, ...(record ? [secretRef(ref)] : [])], warnings };
}

/** Revokes first and deletes the record last, so that a rerun still knows what to finish. */
export async function removeLink(controlPlane: Access, remote: Access | undefined, removal: Removal): Promise<void> {
  if (remote) await deleteAll(remote, removal.remote);
  await deleteAll(controlPlane, removal.controlPlane);
}
