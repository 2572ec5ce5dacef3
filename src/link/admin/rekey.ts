import { isLinkDeleted } from '../adopt.js';
import { formatLinkResource, parseLinkResource } from '../resource.js';
import type { RenewerMode } from '../spec.js';
import { linkDeletedError, type LinkSource, recordMissingError, specOf } from '../store.js';
import { type Admins, checkSameRemote, loadAddress } from './admins.js';
import { type Plan, planApply } from './plan.js';

export interface RekeyRequest {
  /** Also recreate what has been deleted, which undoes a revocation. */
  readonly repair: boolean;
  readonly renewer?: RenewerMode;
  readonly advertiseServer?: string;
  readonly verifyAddress?: boolean;
}

/**
 * `rotate` and `repair`. A repair replaces the renewer and the handles too: restoring the old ones would revive the very
 * credential that someone meant to revoke.
 */
export async function planRekey(admins: Admins, source: LinkSource, request: RekeyRequest): Promise<Plan> {
  const { repair, advertiseServer, verifyAddress } = request;
  const link = specOf(source);
  if (!repair && !source.record && link.mode !== 'federated') throw recordMissingError(link);
  if (await isLinkDeleted(admins.controlPlane, source, link)) throw linkDeletedError(link);
  const otherwise = 'If it has been rebuilt at a new address, run repair with --advertise-server.';
  if (!advertiseServer) await checkSameRemote(admins.remote, link, otherwise);
  const { address } = await loadAddress(admins.remote, advertiseServer ?? link.server);
  const changed = { ...link, ...address, mode: request.renewer ?? link.mode };
  const spec = parseLinkResource(formatLinkResource(changed), link.namespace);
  const restoreOnly = repair ? undefined : (): boolean => false;
  return planApply(admins, spec, { basis: source, rekey: true, restoreOnly, verifyAddress, checkRights: false });
}
