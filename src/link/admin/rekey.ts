import { ID_LABEL, type LinkRef } from '../names.js';
import { parseLinkSpec, type RenewerMode } from '../record.js';
import { loadRecord } from '../store.js';
import { type Admins, checkSameRemote, loadAddress, loadClusterUid } from './admins.js';
import { draftOf } from './draft.js';
import { type Established, establish } from './establish.js';

export interface RekeyRequest extends LinkRef {
  /** Also recreate what has been deleted, which undoes a revocation. */
  readonly repair: boolean;
  readonly renewer?: RenewerMode;
  readonly advertiseServer?: string;
  readonly verifyAddress?: boolean;
}

/**
 * `rotate` and `repair`. A repair replaces the renewer and the handle too: restoring the old ones would revive the very
 * credential that someone meant to revoke.
 */
export async function rekeyLink(admins: Admins, request: RekeyRequest): Promise<Established> {
  const { repair, advertiseServer, verifyAddress } = request;
  const record = await loadRecord(admins.controlPlane, request);
  const link = parseLinkSpec(record);
  if (!advertiseServer) {
    const otherwise = 'If it has been rebuilt at a new address, run repair with --advertise-server.';
    await checkSameRemote(admins.remote, link, otherwise);
  }
  const { address } = await loadAddress(admins.remote, advertiseServer ?? link.server);
  const draft = {
    ...draftOf(link),
    ...address,
    clusterUid: await loadClusterUid(admins.remote),
    mode: request.renewer ?? link.renewer.mode,
  };
  const bind = repair ? link.grants : { roles: [], clusterRoles: [], clusterWideRoles: [] };
  const result = await establish(admins, draft, { record, bind, rekey: true, revive: repair, verifyAddress });
  if (!link.clusterUid || !draft.clusterUid || link.clusterUid === draft.clusterUid) return result;
  const warning = `This is another cluster than before. If the old one still exists, nothing on it is revoked: delete what has the label ${ID_LABEL}=${link.id} there.`;
  return { ...result, warnings: [...result.warnings, warning] };
}
