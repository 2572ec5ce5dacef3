// Compares all that a link should have in each cluster with what is there.
import { isDeepStrictEqual } from 'node:util';
import type { Manifest } from '../../kube/manifests.js';
import type { ListedObject } from '../../kube/objects.js';
import { isAsRendered, renderMetadata, toPublished } from '../published.js';
import { planNamespace } from '../rbac.js';
import { FORMAT, formatRecord, type LinkRecord } from '../record.js';
import { isFederatedToken } from '../renewers/federated.js';
import { isTokenOf } from '../renewers/stored.js';
import { formatLinkResource } from '../resource/format.js';
import { loadSecret, secretRef } from '../secrets.js';
import { findConsumer } from '../spec.js';
import { declaredOf, findDrift } from '../store.js';
import type { Admins } from './admins.js';
import { type PlannedChange, planChanges, without } from './objects.js';
import { planCompanions, planConsumerSecret, planPrerequisites, planRecord } from './plan-local.js';
import { objectsOf, planAttestation, planDedicatedWorkers, planWorker, remoteNamespaces } from './plan-remote.js';
import { AUDIENCES, planPolicy } from './policy.js';
import type { Part, LinkPlan } from './link-plan.js';
import { mergeMetadata } from './install.js';
import { findOnControlPlane } from './sweep.js';

/** One cluster's part of a plan. */
type Decided = Omit<LinkPlan, 'remote' | 'controlPlane'>;

const deletion = (object: Manifest): PlannedChange => ({ action: 'delete', object });

export async function planRemotePart(
  { remote }: Admins,
  { draft, access, generation, hasPolicy }: Decided,
  found: readonly ListedObject[],
): Promise<Part> {
  const audiences = found.find(({ kind }) => kind === 'ValidatingAdmissionPolicy')?.metadata.annotations?.[AUDIENCES];
  const objects = [
    ...remoteNamespaces(draft).map(planNamespace),
    ...planDedicatedWorkers(draft),
    ...access,
    ...(hasPolicy ? planPolicy(draft, audiences?.split(' ') ?? ["(the API server's own)"]) : []),
    ...(generation ? objectsOf(generation) : []),
    ...planAttestation(draft),
  ];
  // An account that the link made, and that a consumer now names as an existing one, must stay.
  const accounts = generation ? draft.consumers.map((one) => planWorker(draft, one)) : [];
  const stale = without(found, [...objects, ...accounts]);
  return { objects, stale, changes: [...(await planChanges(remote, objects)), ...stale.map(deletion)] };
}

function isResourceCurrent(decided: Decided): boolean {
  const { source, draft } = decided;
  const declared = declaredOf(source);
  if (!source.resource || !declared || findDrift(declared, draft)) return false;
  const { labels, annotations, admissionPolicy } = declared;
  if (!isDeepStrictEqual({ labels, annotations }, mergeMetadata(source.resource, decided))) return false;
  if (admissionPolicy !== draft.admissionPolicy) return false;
  // A federated link has no record to supply what its Link leaves out.
  return draft.mode !== 'federated' || !findDrift(draft, declared);
}

/** `next` is the record to be, if every UID in it is known already. */
export async function planLocalPart({ controlPlane }: Admins, decided: Decided, next?: LinkRecord): Promise<Part> {
  const { draft, effective, source, applied, kept } = decided;
  const isFederated = draft.mode === 'federated';
  const plain = [...planPrerequisites(draft), ...draft.consumers.flatMap((one) => planCompanions(effective, one))];
  const [objects, changes] = [[...plain], await planChanges(controlPlane, plain)];
  const add = (object: Manifest, exists: unknown, isCurrent: unknown): void => {
    objects.push(object);
    if (!exists || !isCurrent) changes.push({ action: exists ? 'update' : 'create', object });
  };

  const isSaved = kept?.version === FORMAT && next && isDeepStrictEqual(formatRecord(kept), formatRecord(next));
  if (!isFederated) add(planRecord(draft), source.record, isSaved);
  add(formatLinkResource(draft), source.resource, isResourceCurrent(decided));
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
  return { objects, stale, changes: [...changes, ...[...record, ...stale].map(deletion)] };
}
