// Works out what would make both clusters match a link. It only reads, and mints nothing.
import { quote } from '../../core/text.js';
import type { Manifest } from '../../kube/manifests.js';
import { loadObject } from '../../kube/objects.js';
import { loadAuthorityStore, splitBundle, withAuthority } from '../authority.js';
import { type Link, parseLink, type StoredLink, unlessInvalid } from '../record.js';
import type { DeclaredLink } from '../resource.js';
import { type Consumer, isSameServer, type LinkSpec, type Right } from '../spec.js';
import { appliedOf, declaredOf, type LinkSource, loadSource } from '../store.js';
import {
  type Admins,
  checkSameRemote,
  federatedId,
  loadAddress,
  loadClusterUid,
  loadControlPlaneNames,
  loadServer,
  ownIds,
} from './admins.js';
import { isAttested } from './attest.js';
import { type Draft, intentOf } from './draft.js';
import { isIntact, pinLink, type UidOf } from './generation.js';
import { findAmong, unique } from './objects.js';
import { type Part, planLocalPart, planRemotePart } from './parts.js';
import {
  createGenerationName,
  type Generation,
  planAccess,
  planGeneration,
  planRight,
  planWorker,
} from './plan-remote.js';
import { checkAddress, preflight } from './preflight.js';
import { reviewConsumer } from './rights.js';
import { deleteCommand, type Found, findOnRemote } from './sweep.js';

export type { Part };

export interface PlanOptions {
  /** The link as the control plane has it, if the spec was taken from there and so needs the remote's attestation. */
  readonly basis?: LinkSource;
  /** Keep a link of format 1 in that format, with its shared worker. */
  readonly keepFormat?: boolean;
  /** Replace the renewer and the handles, although they work. */
  readonly rekey?: boolean;
  /** If set, a revoked link is an error, and of the bindings that were deleted only those that it accepts are restored. */
  readonly restoreOnly?: (consumer: Consumer, right: Right) => boolean;
  /** If false, the credentials are proved at the administrator's address, and the link's own is left untried. */
  readonly verifyAddress?: boolean;
  /** If false, a consumer's unmet need is only a warning. */
  readonly checkRights?: boolean;
}

export interface Plan {
  readonly draft: Draft;
  /** The draft with the CA in use, which is newer after a rotation. */
  readonly effective: Draft;
  readonly options: PlanOptions;
  readonly source: LinkSource;
  /** The record, if its renewer stays. */
  readonly kept?: Link;
  /** Absent for a federated link. */
  readonly generation?: Generation;
  /** The consumers' bindings. */
  readonly access: readonly Manifest[];
  /** Whether a binding stays deleted. */
  readonly isIncomplete: boolean;
  readonly remote: Part;
  readonly controlPlane: Part;
  readonly warnings: readonly string[];
  /** Why the plan needs a yes. */
  readonly questions: readonly string[];
}

/** A file can name any address and CA, and the link's tokens would be sent there. */
async function questionAddress(
  { remote }: Admins,
  draft: Draft,
  hasNewAuthority: boolean,
  applied?: LinkSpec,
): Promise<string[]> {
  if (isSameServer(draft.server, await loadServer(remote))) return [];
  if (applied && !isSameServer(applied.server, draft.server)) {
    return [
      `The link moves from ${applied.server} to ${draft.server}, which is not the address of the remote context.`,
    ];
  }
  return hasNewAuthority ? [`Neither the address ${draft.server} nor its CA is that of the remote context.`] : [];
}

function warnOfUnrevoked({ remote }: Admins, stored: StoredLink, { clusterUid }: Draft, isCopy: boolean): string[] {
  if (stored.clusterUid && clusterUid && stored.clusterUid !== clusterUid) {
    return [
      `This is another cluster than before. If the old one still exists, nothing on it is revoked. To revoke it:\n  ${deleteCommand(stored.id)}`,
    ];
  }
  if (!isCopy) return [];
  return [
    `The record was made under another name or on another control plane, and its old credentials are not revoked. If the original is gone, revoke them:\n  ${deleteCommand(stored.id, remote.session.target.context)}`,
  ];
}

function questionAttestation(claimed: LinkSpec | undefined, draft: Draft, found: readonly Found[]): string[] {
  if (!claimed || isAttested(claimed, draft, found)) return [];
  return [
    `The remote does not attest link ${quote(draft.name)} as the control plane has it. Whoever could write it there chose its consumers and their rights, so check them.`,
  ];
}

/** The consumers' bindings. With `restoreOnly`, one that is not on the remote is left out unless that accepts it. */
function planBound(
  draft: Draft,
  found: readonly Found[],
  restoreOnly: PlanOptions['restoreOnly'],
): Pick<Plan, 'access' | 'isIncomplete'> {
  const isBound = (consumer: Consumer, right: Right): boolean =>
    !restoreOnly ||
    restoreOnly(consumer, right) ||
    planRight(draft, consumer, right).every((binding) => findAmong(found, binding));
  const bound = draft.consumers.map((one) => ({ ...one, rights: one.rights.filter((right) => isBound(one, right)) }));
  return {
    access: unique(bound.flatMap((consumer) => planAccess(draft, consumer))),
    isIncomplete: bound.some(({ rights }, index) => rights.length !== draft.consumers[index]?.rights.length),
  };
}

/** The UIDs of the link's own objects, and of the existing accounts that its consumers name. */
async function loadUids({ remote }: Admins, draft: Draft, found: readonly Found[]): Promise<UidOf> {
  const accounts = draft.consumers.filter(({ serviceAccount }) => serviceAccount).map((one) => planWorker(draft, one));
  const existing = await Promise.all(
    accounts.map(async (ref) => ({
      ...ref,
      metadata: { ...ref.metadata, uid: (await loadObject(remote.session, ref, remote.signal))?.metadata.uid },
    })),
  );
  return (object) => findAmong([...found, ...existing], object)?.metadata.uid;
}

/** Where `spec` has no CA or TLS server name, those of the remote context are used. */
export async function planApply(admins: Admins, spec: DeclaredLink, options: PlanOptions = {}): Promise<Plan> {
  const { controlPlane, remote } = admins;
  const { basis, keepFormat, rekey, restoreOnly, verifyAddress = true, checkRights = true } = options;
  const source = basis ?? (await loadSource(controlPlane, spec));
  const applied = appliedOf(source);
  const stored = applied && 'version' in applied ? applied : undefined;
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
  const unreviewed: Draft = {
    ...intentOf(spec),
    certificateAuthority: spec.certificateAuthority ?? address.certificateAuthority,
    tlsServerName: spec.tlsServerName ?? address.tlsServerName,
    version: keepFormat && stored?.version === 1 && spec.mode !== 'federated' ? 1 : 2,
    id: spec.mode === 'federated' ? federatedId(names.issuer ?? '', spec) : storedId,
    clusterUid,
    issuer: names.issuer,
  };
  await preflight(admins, unreviewed);
  const reviews = await Promise.all(
    unreviewed.consumers.map((one) => reviewConsumer(admins, unreviewed, one, checkRights)),
  );
  const draft = { ...unreviewed, consumers: reviews.map(({ consumer }) => consumer) };
  // A store that is there before its link may have been planted, and a repair starts again from the context's CA.
  const store = applied && !rekey ? await loadAuthorityStore(controlPlane, draft) : undefined;
  const effective = withAuthority(draft, store);
  const known = [address, applied, applied && withAuthority(applied, store)].flatMap((one) =>
    splitBundle(one?.certificateAuthority),
  );
  const hasNewAuthority = splitBundle(effective.certificateAuthority).some(
    (certificate) => !known.includes(certificate),
  );
  if (verifyAddress) await checkAddress(remote, effective);

  const found = await findOnRemote(remote, ids, applied ? [draft, applied] : [draft]);
  const questions = basis
    ? questionAttestation(applied ?? declaredOf(source), draft, found)
    : await questionAddress(admins, draft, hasNewAuthority, applied);
  if (stored) warnings.push(...warnOfUnrevoked(admins, stored, draft, isCopy));

  const hasSameSubjects = stored
    ? stored.version === draft.version && stored.id === draft.id
    : applied?.mode === draft.mode;
  const { access, isIncomplete } = planBound(draft, found, hasSameSubjects ? restoreOnly : undefined);

  const uidOf = await loadUids(admins, draft, found);
  const { record } = source;
  // The stored credential is never sent over a CA that only a file vouches for.
  const current = record && !rekey && !hasNewAuthority ? unlessInvalid(() => parseLink(record)) : undefined;
  const canKeep = current && (await isIntact(admins, current, effective, uidOf, verifyAddress));
  const kept = canKeep ? current : undefined;
  const generation =
    draft.mode === 'federated' ? undefined : planGeneration(draft, kept?.renewer.name ?? createGenerationName(draft));
  const next = kept && generation && pinLink(draft, generation, kept.token, uidOf);

  const decided = { draft, effective, source, kept };
  return {
    ...decided,
    options,
    generation,
    access,
    isIncomplete,
    remote: await planRemotePart(admins, draft, access, generation, found),
    controlPlane: await planLocalPart(admins, { ...decided, applied, next }),
    warnings: [...new Set([...warnings, ...reviews.flatMap((review) => review.warnings)])],
    questions,
  };
}

export function hasChanges({ remote, controlPlane }: Plan): boolean {
  return remote.changes.length + controlPlane.changes.length > 0;
}
