import { isLinkDeleted } from '../adopt.js';
import { formatLinkResource } from '../resource/format.js';
import { parseLinkResource } from '../resource/parse.js';
import type { RenewerMode } from '../spec.js';
import { linkDeletedError, type LinkSource, requireApplied, specOf } from '../store.js';
import { type Admins, checkSameRemote, loadAddress } from './admins.js';
import { planApply } from './plan.js';
import type { LinkPlan, PlanOptions } from './link-plan.js';

export interface RekeyRequest extends Pick<PlanOptions, 'verifyAddress'> {
  /** Also recreate what has been deleted, which undoes a revocation. */
  readonly repair: boolean;
  readonly renewer?: RenewerMode;
  readonly advertiseServer?: string;
}

/**
 * `rotate` and `repair`. A repair replaces the renewer and the handles too: restoring the old ones would revive the very
 * credential that someone meant to revoke.
 */
export async function planRekey(admins: Admins, source: LinkSource, request: RekeyRequest): Promise<LinkPlan> {
  const { repair, advertiseServer, verifyAddress } = request;
  const link = repair ? specOf(source) : requireApplied(source);
  if (await isLinkDeleted(admins.controlPlane, source, link)) throw linkDeletedError(link);
  const otherwise = 'If it has been rebuilt at a new address, run repair with --advertise-server.';
  if (!advertiseServer) await checkSameRemote(admins.remote, link, otherwise);
  const { address } = await loadAddress(admins.remote, advertiseServer ?? link.server);
  const changed = { ...link, ...address, mode: request.renewer ?? link.mode };
  const spec = parseLinkResource(formatLinkResource(changed), link.namespace);
  const restoreOnly = repair ? undefined : (): boolean => false;
  return planApply(admins, spec, { basis: source, rekey: true, restoreOnly, verifyAddress, checkRights: false });
}
