// Whether a link's renewer can stay, and the record that uses a generation.
import type { Secret } from '../../core/secret.js';
import { endpointOf, loadAdvertisedCluster } from '../../kube/advertise.js';
import type { Manifest } from '../../kube/manifests.js';
import { RENEWER_NAMESPACE } from '../names.js';
import type { Link, Pinned, StoredConsumer } from '../record.js';
import { createBareSession, createLinkSession, createRemote, identify, type Remote } from '../remote.js';
import { findConsumer, isSameServer } from '../spec.js';
import type { Admins } from './admins.js';
import { baseName, type Draft, workerOf } from './draft.js';
import { type Generation, objectsOf, planGeneration, planWorker } from './plan-remote.js';

/** Nothing for an object that does not exist. */
export type UidOf = (object: Manifest) => string | undefined;

/** The remote as the controller will reach it or, if its address is not to be tried, as the administrator does. */
export async function openRemote(
  { remote: { session, signal } }: Admins,
  draft: Draft,
  verifyAddress = true,
): Promise<Remote> {
  const bare = verifyAddress
    ? createLinkSession(draft, session.host)
    : createBareSession(endpointOf(await loadAdvertisedCluster(session)), session.host);
  return createRemote(bare, draft, signal);
}

/** An object that does not exist yet gets a UID that none has. */
export function pinLink(draft: Draft, generation: Generation, token: Secret, uidOf: UidOf): Link {
  const pin = (object: Manifest | undefined): Pinned => ({
    name: object?.metadata.name ?? generation.name,
    uid: (object && uidOf(object)) ?? 'unknown',
  });
  const account = { namespace: RENEWER_NAMESPACE, ...pin(generation.renewer) };
  const renewer: Link['renewer'] =
    draft.mode === 'rolling'
      ? { mode: 'rolling', ...account, handle: pin(generation.renewerSecret) }
      : { mode: 'anchor', ...account };
  const consumers = draft.consumers.map((consumer) => ({
    ...consumer,
    worker: pin(planWorker(draft, consumer)),
    handle: pin(generation.handles.find(({ metadata }) => metadata.namespace === consumer.remoteNamespace)),
  }));
  const { metadata: _metadata, issuer: _issuer, ...decided } = draft;
  return { ...decided, renewer, consumers, token };
}

/** The consumer that still uses this one's worker. */
function findSuccessor(draft: Draft, old: StoredConsumer): Draft['consumers'][number] | undefined {
  const consumer = findConsumer(draft.consumers, old);
  const worker = consumer && workerOf(draft, consumer);
  return worker?.name === old.worker.name && worker.namespace === old.remoteNamespace ? consumer : undefined;
}

/**
 * Whether the record's renewer can serve the draft. It cannot if any of its objects was deleted, since restoring that
 * would revive a credential that someone meant to revoke. It is never sent to a new address.
 */
export async function isIntact(
  admins: Admins,
  link: Link,
  draft: Draft,
  uidOf: UidOf,
  verifyAddress: boolean,
): Promise<boolean> {
  const isSame = link.id === draft.id && link.version === draft.version && link.mode === draft.mode;
  if (!isSame || !isSameServer(link.server, draft.server) || !link.renewer.name.startsWith(`${baseName(draft)}-`))
    return false;
  // Only a new handle revokes the tokens of an account that the link does not delete.
  if (link.consumers.some((old) => old.serviceAccount && !findSuccessor(draft, old))) return false;

  const staying = link.consumers.filter((old) => findSuccessor(draft, old));
  const remaining = { ...draft, consumers: staying };
  const generation = planGeneration(remaining, link.renewer.name);
  const now = pinLink(remaining, generation, link.token, uidOf);
  const uids = ({ renewer }: Link, consumers: readonly StoredConsumer[]): string =>
    JSON.stringify([
      renewer.uid,
      'handle' in renewer && renewer.handle.uid,
      consumers.map(({ worker, handle }) => [worker.uid, handle.uid]),
    ]);
  if (!objectsOf(generation).every(uidOf) || uids(now, now.consumers) !== uids(link, staying)) return false;
  const remote = await openRemote(admins, draft, verifyAddress);
  return (await identify(remote, link.token).finally(() => remote.close()))?.uid === link.renewer.uid;
}
