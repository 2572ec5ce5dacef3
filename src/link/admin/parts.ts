// Compares all that a link should have in each cluster with what is there.
import { isDeepStrictEqual } from 'node:util';
import type { Manifest } from '../../kube/manifests.js';
import { covers } from '../../kube/objects.js';
import { isAsRendered, renderMetadata, toPublished } from '../published.js';
import { formatLink, type Link } from '../record.js';
import { isFederatedToken } from '../renewers/federated.js';
import { isTokenOf } from '../renewers/stored.js';
import { formatLinkResource } from '../resource.js';
import { loadSecret, secretRef } from '../secrets.js';
import { findConsumer, type LinkSpec } from '../spec.js';
import { declaredOf, findDrift, type LinkSource } from '../store.js';
import type { Admins } from './admins.js';
import type { Draft } from './draft.js';
import { asDeletions, type Change, planChanges, without } from './objects.js';
import {
  planCompanions,
  planConsumerSecret,
  planControllerObjects,
  planLocalNamespaces,
  planRecord,
} from './plan-local.js';
import {
  type Generation,
  objectsOf,
  planAttestation,
  planDedicatedWorkers,
  planNamespaces,
  planWorker,
} from './plan-remote.js';
import { AUDIENCES, planPolicy } from './policy.js';
import { servesLinks } from './preflight.js';
import { type Found, findOnControlPlane } from './sweep.js';

/** One cluster's part of a plan. */
export interface Part {
  /** All that the link has there afterwards, without any token. */
  readonly objects: readonly Manifest[];
  readonly stale: readonly Found[];
  readonly changes: readonly Change[];
}

export async function planRemotePart(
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

function isResourceCurrent(source: LinkSource, draft: Draft): boolean {
  const declared = declaredOf(source);
  if (!declared || findDrift(declared, draft) || !covers(declared.metadata, draft.metadata)) return false;
  // A federated link has no record to supply what its Link leaves out.
  return draft.mode !== 'federated' || !findDrift(draft, declared);
}

interface Decided {
  readonly draft: Draft;
  readonly effective: Draft;
  readonly source: LinkSource;
  readonly applied?: LinkSpec;
  readonly kept?: Link;
  /** The record to be, if every UID in it is known already. */
  readonly next?: Link;
}

export async function planLocalPart(
  { controlPlane }: Admins,
  { draft, effective, source, applied, kept, next }: Decided,
): Promise<Part> {
  const isFederated = draft.mode === 'federated';
  const plain = [
    ...planLocalNamespaces(draft),
    ...planControllerObjects(draft),
    ...draft.consumers.flatMap((consumer) => planCompanions(effective, consumer)),
  ];
  const [objects, changes] = [[...plain], await planChanges(controlPlane, plain)];
  const add = (object: Manifest, exists: unknown, isCurrent: unknown): void => {
    objects.push(object);
    if (!exists || !isCurrent) changes.push({ action: exists ? 'update' : 'create', object });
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
