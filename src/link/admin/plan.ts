// Works out what would make both clusters match a link. It only reads, and mints nothing.
import { isDeepStrictEqual } from 'node:util';
import { quote } from '../../core/text.js';
import type { Manifest } from '../../kube/manifests.js';
import { covers, loadObject } from '../../kube/objects.js';
import { loadAuthorityStore, splitBundle, withAuthority } from '../authority.js';
import { isAsRendered, renderMetadata, toPublished } from '../published.js';
import { formatLink, type Link, parseLink, parseStoredLink, type StoredLink, unlessInvalid } from '../record.js';
import { isFederatedToken } from '../renewers/federated.js';
import { isTokenOf } from '../renewers/stored.js';
import { type DeclaredLink, formatLinkResource, parseLinkResource } from '../resource.js';
import { loadSecret, secretRef } from '../secrets.js';
import { type Consumer, findConsumer, isSameServer, type LinkSpec, type Right } from '../spec.js';
import { findDrift, type LinkSource, loadSource } from '../store.js';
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
import { isIntact, pinLink } from './generation.js';
import { asDeletions, type Change, findAmong, planChanges, unique, without } from './objects.js';
import {
  planCompanions,
  planConsumerSecret,
  planControllerObjects,
  planLocalNamespaces,
  planRecord,
} from './plan-local.js';
import {
  createGenerationName,
  type Generation,
  objectsOf,
  planAccess,
  planAttestation,
  planDedicatedWorkers,
  planGeneration,
  planNamespaces,
  planRight,
  planWorker,
} from './plan-remote.js';
import { AUDIENCES, planPolicy } from './policy.js';
import { checkAddress, preflight, servesLinks } from './preflight.js';
import { reviewConsumer } from './rights.js';
import { deleteCommand, type Found, findOnControlPlane, findOnRemote } from './sweep.js';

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

/** One cluster's part of a plan. */
export interface Part {
  /** All that the link has there afterwards, without any token. */
  readonly objects: readonly Manifest[];
  readonly stale: readonly Found[];
  readonly changes: readonly Change[];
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

/** What is applied now, if it can be read. A Link that has no record was never applied, unless it is federated. */
function parseApplied({ record, resource, namespace }: LinkSource): StoredLink | DeclaredLink | undefined {
  if (record) return unlessInvalid(() => parseStoredLink(record));
  const declared = resource && unlessInvalid(() => parseLinkResource(resource, namespace));
  return declared?.mode === 'federated' ? declared : undefined;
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

async function planRemotePart(
  { remote }: Admins,
  draft: Draft,
  access: readonly Manifest[],
  generation: Generation | undefined,
  found: readonly Found[],
): Promise<Part> {
  const audiences = found.find(({ kind }) => kind === 'ValidatingAdmissionPolicy')?.metadata.annotations?.[AUDIENCES];
  const objects = [
    ...planNamespaces(draft),
    ...planDedicatedWorkers(draft),
    ...access,
    ...(draft.admissionPolicy ? planPolicy(draft, audiences?.split(' ') ?? ["(the API server's own)"]) : []),
    ...(generation ? objectsOf(generation) : []),
    ...planAttestation(draft),
  ];
  // An account that the link made, and that a consumer now names as an existing one, must stay.
  const stale = without(found, [
    ...objects,
    ...(generation ? draft.consumers.map((one) => planWorker(draft, one)) : []),
  ]);
  return { objects, stale, changes: [...(await planChanges(remote, objects)), ...asDeletions(stale)] };
}

function isResourceCurrent({ resource, namespace }: LinkSource, draft: Draft): boolean {
  const declared = resource && unlessInvalid(() => parseLinkResource(resource, namespace));
  if (!declared || findDrift(declared, draft) || !covers(declared.metadata, draft.metadata)) return false;
  // A federated link has no record to supply what its Link leaves out.
  return draft.mode !== 'federated' || !findDrift(draft, declared);
}

/** `next` is the record to be, if every UID in it is known already. */
async function planLocalPart(
  { controlPlane }: Admins,
  { draft, effective, source, kept }: Pick<Plan, 'draft' | 'effective' | 'source' | 'kept'>,
  applied: LinkSpec | undefined,
  next: Link | undefined,
): Promise<Part> {
  const isFederated = draft.mode === 'federated';
  const changed = (object: Manifest, exists: unknown, isCurrent: unknown): Change[] =>
    exists && isCurrent ? [] : [{ action: exists ? 'update' : 'create', object }];
  const plain = [
    ...planLocalNamespaces(draft),
    ...planControllerObjects(draft),
    ...draft.consumers.flatMap((consumer) => planCompanions(effective, consumer)),
  ];
  const [objects, changes] = [[...plain], await planChanges(controlPlane, plain)];
  const add = (object: Manifest, exists: unknown, isCurrent: unknown): void => {
    objects.push(object);
    changes.push(...changed(object, exists, isCurrent));
  };

  if (!isFederated)
    add(planRecord(draft), source.record, kept && next && isDeepStrictEqual(formatLink(kept), formatLink(next)));
  if (source.resource || (draft.version === 2 && (await servesLinks(controlPlane)))) {
    add(formatLinkResource(draft), source.resource, isResourceCurrent(source, draft));
  }
  for (const consumer of draft.consumers) {
    const secret = await loadSecret(controlPlane, secretRef(consumer));
    const published = secret && toPublished(effective, consumer, secret);
    const pinned = findConsumer(next?.consumers, consumer);
    const token = published?.token;
    const isOwn =
      token && (isFederated ? isFederatedToken(draft, consumer, token) : pinned && isTokenOf(pinned, token));
    const object = planConsumerSecret(draft, consumer, renderMetadata(draft, consumer));
    add(object, secret, published && isOwn && isAsRendered(effective, consumer, published));
  }

  const { owned } = await findOnControlPlane(controlPlane, draft, applied ? [draft, applied] : [draft]);
  const stale = without(owned, objects);
  const record = isFederated && source.record ? [planRecord(draft)] : [];
  return { objects, stale, changes: [...changes, ...asDeletions([...record, ...stale])] };
}

/** Where `spec` has no CA or TLS server name, those of the remote context are used. */
export async function planApply(admins: Admins, spec: DeclaredLink, options: PlanOptions = {}): Promise<Plan> {
  const { controlPlane, remote } = admins;
  const { basis, keepFormat, rekey, restoreOnly, verifyAddress = true, checkRights = true } = options;
  const source = basis ?? (await loadSource(controlPlane, spec));
  const applied = parseApplied(source);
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
  const questions = basis ? [] : await questionAddress(admins, draft, hasNewAuthority, applied);
  const claimed =
    basis &&
    (applied ?? (source.resource && unlessInvalid(() => parseLinkResource(source.resource, source.namespace))));
  if (claimed && !isAttested(claimed, draft, found)) {
    questions.push(
      `The remote does not attest link ${quote(draft.name)} as the control plane has it. Whoever could write it there chose its consumers and their rights, so check them.`,
    );
  }
  if (stored?.clusterUid && clusterUid && stored.clusterUid !== clusterUid) {
    warnings.push(
      `This is another cluster than before. If the old one still exists, nothing on it is revoked. To revoke it:\n  ${deleteCommand(stored.id)}`,
    );
  } else if (isCopy) {
    warnings.push(
      `The record was made under another name or on another control plane, and its old credentials are not revoked. If the original is gone, revoke them:\n  ${deleteCommand(stored.id, remote.session.target.context)}`,
    );
  }

  const hasSameSubjects = stored
    ? stored.version === draft.version && stored.id === draft.id
    : applied?.mode === draft.mode;
  const staysDeleted = (consumer: Consumer, right: Right): boolean =>
    restoreOnly !== undefined &&
    hasSameSubjects &&
    !restoreOnly(consumer, right) &&
    !planRight(draft, consumer, right).every((binding) => findAmong(found, binding));
  const bound = draft.consumers.map((one) => ({
    ...one,
    rights: one.rights.filter((right) => !staysDeleted(one, right)),
  }));
  const access = unique(bound.flatMap((consumer) => planAccess(draft, consumer)));
  const isIncomplete = bound.some(({ rights }, index) => rights.length !== draft.consumers[index]?.rights.length);

  const accounts = draft.consumers.filter(({ serviceAccount }) => serviceAccount).map((one) => planWorker(draft, one));
  const existing = await Promise.all(
    accounts.map(async (ref) => ({
      ...ref,
      metadata: { ...ref.metadata, uid: (await loadObject(remote.session, ref, remote.signal))?.metadata.uid },
    })),
  );
  const uidOf = (object: Manifest): string | undefined => findAmong([...found, ...existing], object)?.metadata.uid;
  const { record } = source;
  // The stored credential is never sent over a CA that only a file vouches for.
  const current = record && !rekey && !hasNewAuthority ? unlessInvalid(() => parseLink(record)) : undefined;
  const canKeep = current && (await isIntact(admins, current, effective, uidOf, verifyAddress));
  const kept = canKeep ? current : undefined;
  const generation =
    draft.mode === 'federated' ? undefined : planGeneration(draft, kept?.renewer.name ?? createGenerationName(draft));
  const next = kept && generation && pinLink(draft, generation, kept.token, uidOf);

  const parts = { draft, effective, source, kept };
  return {
    ...parts,
    options,
    generation,
    access,
    isIncomplete,
    remote: await planRemotePart(admins, draft, access, generation, found),
    controlPlane: await planLocalPart(admins, parts, applied, next),
    warnings: [...new Set([...warnings, ...reviews.flatMap((review) => review.warnings)])],
    questions,
  };
}

export function hasChanges({ remote, controlPlane }: Plan): boolean {
  return remote.changes.length + controlPlane.changes.length > 0;
}
