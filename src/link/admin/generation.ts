// Whether a link's renewer can stay, and the record that uses a generation.
import { isDeepStrictEqual } from 'node:util';
import type { Secret } from '../../core/secret.js';
import { endpointOf, loadAdvertisedCluster } from '../../kube/advertise.js';
import type { Manifest } from '../../kube/manifests.js';
import { type Cluster, describeObject, type ListedObject, loadObject } from '../../kube/objects.js';
import { baseName, RENEWER_NAMESPACE } from '../names.js';
import { FORMAT, type LinkRecord, type Pinned, type StoredConsumer } from '../record.js';
import { createBareSession, createLinkSession, createRemote, identify, type Remote } from '../remote.js';
import { findConsumer, isSameServer } from '../spec.js';
import { type Draft, type DraftConsumer } from './draft.js';
import { type Generation, objectsOf, planGeneration, planWorker } from './plan-remote.js';
import { isTokenShaped } from '../token.js';

/** Nothing for an object that does not exist. */
export type UidOf = (object: Manifest) => string | undefined;

/** The UIDs of the link's own objects, and of the existing accounts that its consumers name. */
export async function loadUids(remote: Cluster, draft: Draft, found: readonly ListedObject[]): Promise<UidOf> {
  const uids = new Map(found.map((object) => [describeObject(object), object.metadata.uid]));
  for (const account of draft.consumers.filter((one) => one.serviceAccount).map((one) => planWorker(draft, one))) {
    uids.set(describeObject(account), (await loadObject(remote.session, account, remote.signal))?.metadata.uid);
  }
  return (object) => uids.get(describeObject(object));
}

/** The remote as the controller will reach it or, if its address is not to be tried, as the administrator does. */
export async function openRemote({ session, signal }: Cluster, draft: Draft, verifyAddress: boolean): Promise<Remote> {
  const bare = verifyAddress
    ? createLinkSession(draft, session.host)
    : createBareSession(endpointOf(await loadAdvertisedCluster(session)), session.host);
  return createRemote(bare, draft, signal);
}

/** An object that does not exist yet gets a UID that none has. */
export function pinLink(draft: Draft, generation: Generation, token: Secret, uidOf: UidOf): LinkRecord {
  const pin = (object: Manifest | undefined): Pinned => ({
    name: object?.metadata.name ?? generation.name,
    uid: (object && uidOf(object)) ?? 'unknown',
  });
  const account = { namespace: RENEWER_NAMESPACE, ...pin(generation.renewer) };
  const renewer: LinkRecord['renewer'] =
    draft.mode === 'rolling'
      ? { mode: 'rolling', ...account, handle: pin(generation.renewerSecret) }
      : { mode: 'anchor', ...account };
  const consumers = draft.consumers.map(({ subject, ...consumer }) => ({
    ...consumer,
    worker: pin(planWorker(draft, { ...consumer, subject })),
    handle: pin(generation.handles.find(({ metadata }) => metadata.namespace === consumer.remoteNamespace)),
  }));
  return { ...draft, version: FORMAT, renewer, consumers, token };
}

/**
 * Whether the record's renewer can serve the draft. It cannot if any of its objects was deleted, since restoring that
 * would revive a credential that someone meant to revoke. It is never sent to a new address.
 */
export async function isIntact(
  cluster: Cluster,
  link: LinkRecord,
  draft: Draft,
  uidOf: UidOf,
  verifyAddress: boolean,
): Promise<boolean> {
  const isSame = link.id === draft.id && link.mode === draft.mode && isTokenShaped(link.token.reveal());
  if (!isSame || !isSameServer(link.server, draft.server) || !link.renewer.name.startsWith(`${baseName(draft)}-`))
    return false;
  const successorOf = (old: StoredConsumer): DraftConsumer[] => {
    const now = findConsumer(draft.consumers, old);
    return now?.subject.name === old.worker.name && now.remoteNamespace === old.remoteNamespace ? [now] : [];
  };
  const staying = link.consumers.filter((old) => successorOf(old).length > 0);
  // Only a new handle revokes the tokens of an account that the link does not delete.
  if (link.consumers.some((old) => old.serviceAccount && !staying.includes(old))) return false;

  const remaining = { ...draft, consumers: staying.flatMap(successorOf) };
  const generation = planGeneration(remaining, link.renewer.name);
  const now = pinLink(remaining, generation, link.token, uidOf);
  const pins = (consumers: readonly StoredConsumer[]): unknown =>
    consumers.map(({ worker, handle }) => [worker, handle]);
  if (!objectsOf(generation).every(uidOf) || !isDeepStrictEqual(now.renewer, link.renewer)) return false;
  if (!isDeepStrictEqual(pins(now.consumers), pins(staying))) return false;
  const remote = await openRemote(cluster, draft, verifyAddress);
  return (await identify(remote, link.token).finally(() => remote.close()))?.uid === link.renewer.uid;
}
