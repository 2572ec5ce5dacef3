import { formatLinkResource, parseLinkResource } from '../resource.js';
import type { RenewerMode } from '../spec.js';
import { type LinkSource, recordMissingError, specOf } from '../store.js';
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
  if (!advertiseServer) {
    await checkSameRemote(
      admins.remote,
      link,
      'If it has been rebuilt at a new address, run repair with --advertise-server.',
    );
  }
  const { address } = await loadAddress(admins.remote, advertiseServer ?? link.server);
  const mode = request.renewer ?? link.mode;
  const spec = { ...link, ...address, mode };
  // Such a link cannot have all that the others can.
  if (mode === 'federated') parseLinkResource(formatLinkResource(spec), link.namespace);
  const restoreOnly = repair ? undefined : (): boolean => false;
  return planApply(admins, spec, {
    basis: source,
    keepFormat: true,
    rekey: true,
    restoreOnly,
    verifyAddress,
    checkRights: false,
  });
}
