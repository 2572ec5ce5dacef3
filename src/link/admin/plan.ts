// Works out what would make both clusters match a link. It only reads, and mints nothing.
import type { ListedObject } from '../../kube/objects.js';
import { authoritiesOf, loadAuthorityStore, withAuthority } from '../authority.js';
import { baseName, federatedId } from '../names.js';
import { isRecord, type LinkRecord } from '../record.js';
import { type Consumer, findConsumer, isSameServer, type LinkSpec, type BoundRole } from '../spec.js';
import { appliedOf, declaredOf, loadSource } from '../store.js';
import { checkAddress } from './address.js';
import {
  type Admins,
  checkSameRemote,
  loadAddress,
  loadClusterUid,
  loadControlPlaneNames,
  loadServer,
  ownIds,
} from './admins.js';
import { isAttested, isBound } from './attest.js';
import { reviewOthers } from './bindings.js';
import { chooseSubject, type Draft, subjectOf } from './draft.js';
import { isIntact, loadUids, pinLink } from './generation.js';
import type { LinkPlan, PlanOptions } from './link-plan.js';
import { unique } from './objects.js';
import { planLocalPart, planRemotePart } from './parts.js';
import { createGenerationSuffix, planAccess, planGeneration } from './plan-remote.js';
import { ADMISSION_API } from './policy.js';
import { preflight, supportsPolicy } from './preflight.js';
import { reviewConsumer } from './rights.js';
import { deleteCommand, findOnRemote, warnOfCopy } from './sweep.js';

const NO_POLICY =
  'The remote has no admission policies, or you cannot create one, so a stolen renewer can mint tokens that last until the next rotation.';
const UNATTESTED =
  'The remote does not attest this link as the control plane has it. Whoever could write it there chose its consumers and their rights, so check them.';

/** A file can name any address and CA, and the link's tokens would be sent there. */
function questionAddress(own: string, draft: Draft, hasNewAuthority: boolean, applied?: LinkSpec): string[] {
  if (isSameServer(draft.server, own)) return [];
  if (applied && !isSameServer(applied.server, draft.server)) {
    return [
      `The link moves from ${applied.server} to ${draft.server}, which is not the address of the remote context.`,
    ];
  }
  return hasNewAuthority ? [`Neither the address ${draft.server} nor its CA is that of the remote context.`] : [];
}

function warnOfUnrevoked({ remote }: Admins, stored: LinkRecord, { clusterUid }: Draft, isCopy: boolean): string[] {
  if (stored.clusterUid && clusterUid && stored.clusterUid !== clusterUid) {
    return [
      `This is another cluster than before. If the old one still exists, nothing on it is revoked. To revoke it:\n  ${deleteCommand(stored.id)}`,
    ];
  }
  return isCopy ? [warnOfCopy(stored.id, remote.session.target.context)] : [];
}

/** The consumers' bindings. With `restoreOnly`, one that is not on the remote is left out unless that accepts it. */
function planBound(
  draft: Draft,
  applied: LinkSpec | undefined,
  found: readonly ListedObject[],
  restoreOnly: PlanOptions['restoreOnly'],
): Pick<LinkPlan, 'access' | 'isIncomplete'> {
  const isWanted = (consumer: Consumer, right: BoundRole): boolean => {
    const old = findConsumer(applied?.consumers, consumer);
    if (!restoreOnly || !applied || !old || restoreOnly(consumer, right)) return true;
    return isBound(found, subjectOf(applied, old, draft.issuer), right);
  };
  const bound = draft.consumers.map((one) => ({ ...one, rights: one.rights.filter((right) => isWanted(one, right)) }));
  return {
    access: unique(bound.flatMap((consumer) => planAccess(draft, consumer))),
    isIncomplete: bound.some(({ rights }, index) => rights.length !== draft.consumers[index]?.rights.length),
  };
}

/** `spec` is a parsed Link. Where it has no CA or TLS server name, those of the remote context are used. */
export async function planApply(admins: Admins, spec: LinkSpec, options: PlanOptions = {}): Promise<LinkPlan> {
  const { controlPlane, remote } = admins;
  const { basis, rekey, restoreOnly, verifyAddress = true, checkRights = true } = options;
  const source = basis ?? (await loadSource(controlPlane, spec));
  const applied = appliedOf(source);
  const stored = isRecord(applied) ? applied : undefined;
  if (!basis && applied && isSameServer(applied.server, spec.server)) {
    await checkSameRemote(remote, applied, "If it has been rebuilt at a new address, change the Link's server.");
  }
  const [names, clusterUid, { address, warnings }] = await Promise.all([
    loadControlPlaneNames(controlPlane),
    loadClusterUid(remote),
    loadAddress(remote, spec.server),
  ]);
  const ids = ownIds(names, spec, stored);
  const isCopy = stored !== undefined && !ids.includes(stored.id);
  const storedId = stored && !isCopy ? stored.id : ids[0];
  const link = {
    ...spec,
    certificateAuthority: spec.certificateAuthority ?? address.certificateAuthority,
    tlsServerName: spec.tlsServerName ?? address.tlsServerName,
    id: spec.mode === 'federated' ? federatedId(names.issuer ?? '', spec) : storedId,
    clusterUid,
    issuer: names.issuer,
  };
  // A store that is there before its link may have been planted, and a repair starts again from the context's CA.
  const store = applied && !rekey ? await loadAuthorityStore(controlPlane, link) : undefined;
  const isKnown = clusterUid !== undefined && stored?.clusterUid === clusterUid;
  await checkAddress(remote, withAuthority(link, store), verifyAddress, isKnown);
  await preflight(admins, link, link.issuer);

  const found = await findOnRemote(remote, ids, applied ? [link, applied] : [link]);
  const suffix = createGenerationSuffix();
  const earlier = { record: stored, found, rotation: rekey ? suffix : undefined };
  const consumers = link.consumers.map((one) => ({ ...one, subject: chooseSubject(link, one, earlier) }));
  const reviews = await Promise.all(
    consumers.map((one) => reviewConsumer(admins, { ...link, consumers }, one, checkRights)),
  );
  const draft = { ...link, consumers: reviews.map(({ consumer }) => consumer) };
  const effective = withAuthority(draft, store);
  const known = [address, applied, applied && withAuthority(applied, store)].flatMap(authoritiesOf);
  const hasNewAuthority = authoritiesOf(effective).some((certificate) => !known.includes(certificate));
  const claimed = basis && (applied ?? declaredOf(source));
  const questions = basis ? [] : questionAddress(await loadServer(remote), draft, hasNewAuthority, applied);
  if (claimed && !isAttested(claimed, found)) questions.push(UNATTESTED);
  if (stored) warnings.push(...warnOfUnrevoked(admins, stored, draft, isCopy));

  const others = await reviewOthers(admins, draft, isCopy ? undefined : applied, found);
  // Only a file takes the policy away.
  const keepsPolicy = basis !== undefined && found.some(({ apiVersion }) => apiVersion === ADMISSION_API);
  const isFederated = draft.mode === 'federated';
  const hasPolicy = !isFederated && (keepsPolicy || (draft.admissionPolicy ?? (await supportsPolicy(remote))));
  if (!isFederated && !hasPolicy && draft.admissionPolicy === undefined) warnings.push(NO_POLICY);

  const uidOf = await loadUids(remote, draft, found);
  // The stored credential is never sent over a CA that only a file vouches for.
  const canKeep =
    stored && !rekey && !hasNewAuthority && (await isIntact(remote, stored, effective, uidOf, verifyAddress));
  const kept = canKeep ? stored : undefined;
  const generation = isFederated
    ? undefined
    : planGeneration(draft, kept?.renewer.name ?? `${baseName(draft)}-${suffix}`);
  const decided = {
    draft,
    effective,
    options,
    source,
    applied,
    kept,
    generation,
    hasPolicy,
    handovers: others.handovers,
    ...planBound(draft, isCopy ? undefined : applied, found, restoreOnly),
    warnings: [...new Set([...warnings, ...others.warnings, ...reviews.flatMap((review) => review.warnings)])],
    questions: [...questions, ...others.questions],
  };
  const next = kept && generation && pinLink(draft, generation, kept.token, uidOf);
  const there = await planRemotePart(admins, decided, found);
  return { ...decided, remote: there, controlPlane: await planLocalPart(admins, decided, next) };
}

export function hasChanges({ remote, controlPlane }: LinkPlan): boolean {
  return remote.changes.length + controlPlane.changes.length > 0;
}
