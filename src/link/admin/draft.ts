import type { Labels, RbacSubject } from '../../kube/manifests.js';
import { deriveName, type ServiceAccountName } from '../../kube/names.js';
import { baseName, ID_LABEL } from '../names.js';
import { accountSubject } from '../rbac.js';
import { federatedAccountName, federatedSubject } from '../renewers/federated.js';
import { type Consumer, consumerKey, findConsumer, type LinkSpec, rightsKey } from '../spec.js';
import type { LinkRecord, StoredConsumer } from '../record.js';
import type { ListedObject } from '../../kube/objects.js';

export interface DraftConsumer extends Consumer {
  /** Its identity on the remote. */
  readonly subject: RbacSubject;
}

/** A link with all that its objects are derived from. Only the UIDs and the renewer are still missing. */
export interface Draft extends LinkSpec {
  readonly id: string;
  readonly clusterUid?: string;
  /** The control plane's. A federated link needs it. */
  readonly issuer?: string;
  readonly consumers: readonly DraftConsumer[];
}

export function linkLabels({ id }: Pick<Draft, 'id'>): Labels {
  return { [ID_LABEL]: id };
}

export function workerOf({ remoteNamespace: namespace, subject }: DraftConsumer): ServiceAccountName {
  return { namespace, name: subject.name };
}

/** The identity that a consumer of this record, or of a federated Link, has now. */
export function subjectOf(link: LinkSpec, consumer: Consumer | StoredConsumer, issuer = ''): RbacSubject {
  if ('worker' in consumer) return accountSubject({ name: consumer.worker.name, namespace: consumer.remoteNamespace });
  return federatedSubject(link, federatedAccountName(link, consumer), issuer);
}

/** In format 1 consumers share a worker. They can go on doing so only while all stay, with the same rights. */
function staysShared(spec: LinkSpec, record: LinkRecord, { worker }: StoredConsumer): boolean {
  const rights = record.consumers
    .filter((old) => old.worker.uid === worker.uid)
    .map((old) => {
      const now = findConsumer(spec.consumers, old);
      return now && !now.serviceAccount && now.remoteNamespace === old.remoteNamespace ? rightsKey(now) : undefined;
    });
  return new Set(rights).size === 1;
}

/**
 * A consumer keeps its worker, since users bind their own roles to it. `rotation` is the suffix of new ones, whose
 * predecessors are then deleted: nothing else ends a token that was minted without the handle.
 */
export function chooseSubject(
  link: LinkSpec & Pick<Draft, 'id' | 'issuer'>,
  consumer: Consumer,
  { record, found = [], rotation }: { record?: LinkRecord; found?: readonly ListedObject[]; rotation?: string } = {},
): RbacSubject {
  const { remoteNamespace: namespace, serviceAccount } = consumer;
  if (link.mode === 'federated') return federatedSubject(link, federatedAccountName(link, consumer), link.issuer ?? '');
  if (serviceAccount) return accountSubject({ namespace, name: serviceAccount });
  const usual = deriveName([link.name, consumer.for], [link.id, consumerKey(consumer)]);
  if (rotation) return accountSubject({ namespace, name: `${usual}-${rotation}` });
  const old = findConsumer(record?.consumers, consumer);
  // A record could call any account its own, so only a name that is derived from the link's counts.
  const isOwn = record && old && (old.worker.name.startsWith(usual) || old.worker.name === baseName(link));
  if (isOwn && staysShared(link, record, old)) return accountSubject({ namespace, name: old.worker.name });
  const left = found.find(({ kind, metadata }) => kind === 'ServiceAccount' && metadata.name.startsWith(usual));
  return accountSubject({ namespace, name: left?.metadata.name ?? usual });
}
