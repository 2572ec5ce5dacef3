import { type Cluster, deleteObjects, describeObject, type ObjectRef } from '../../kube/objects.js';
import { federatedId } from '../names.js';
import { isRecord } from '../record.js';
import { resourceRef } from '../resource/format.js';
import { secretRef } from '../secrets.js';
import { appliedOf, declaredOf, type LinkSource, linkNotFoundError } from '../store.js';
import { checkSameRemote, loadControlPlaneNames, ownIds } from './admins.js';
import { deleteCommand, findOnControlPlane, findOnRemote, warnOfCopy, warnOfLegacyTokens } from './sweep.js';

/** What removing a link deletes, each in the order of deletion. */
export interface Removal {
  readonly remote: readonly ObjectRef[];
  readonly controlPlane: readonly ObjectRef[];
  readonly warnings: readonly string[];
}

/** Reads only. It also finds what is left of a link that has neither a record nor a Link. */
export async function planRemoval(
  controlPlane: Cluster,
  remote: Cluster | undefined,
  source: LinkSource,
): Promise<Removal> {
  const { record, resource } = source;
  const link = record ? appliedOf(source) : declaredOf(source);
  const stored = isRecord(link) ? link : undefined;
  if (link && remote) await checkSameRemote(remote, link, 'If it no longer exists, pass --keep-remote.');
  const names = await loadControlPlaneNames(controlPlane);
  const ids = ownIds(names, source, stored);
  const links = link ? [link] : [];
  const there = remote ? await findOnRemote(remote, ids, links) : [];
  const { owned, foreign } = await findOnControlPlane(controlPlane, source, links);
  const here = [...owned, ...(resource ? [resourceRef(source)] : []), ...(record ? [secretRef(source)] : [])];
  if (there.length + here.length === 0) throw linkNotFoundError(source);

  const warnings = foreign.map((object) => `${describeObject(object)} does not name this link, and is kept.`);
  if (stored && !ids.includes(stored.id)) {
    warnings.push(warnOfCopy(stored.id, remote?.session.target.context));
  } else if (!remote) {
    const id = link?.mode === 'federated' ? federatedId(names.issuer ?? '', link) : (stored?.id ?? ids[0]);
    warnings.push(`Nothing is revoked. If the remote still exists, revoke the link there:\n  ${deleteCommand(id)}`);
  } else if (there.length === 0) {
    warnings.push('Nothing of the link is on that remote, so nothing is revoked.');
  }
  if (remote && link) warnings.push(...(await warnOfLegacyTokens(remote, link.consumers)));
  return { remote: there, controlPlane: here, warnings };
}

/** Revokes first and deletes the record last, so that a rerun still knows what to finish. */
export async function removeLink(controlPlane: Cluster, remote: Cluster | undefined, removal: Removal): Promise<void> {
  if (remote) await deleteObjects(remote, removal.remote);
  await deleteObjects(controlPlane, removal.controlPlane);
}
