import type { Labels, RbacSubject } from '../../kube/manifests.js';
import { deriveName } from '../../kube/names.js';
import { ID_LABEL } from '../names.js';
import { accountSubject } from '../rbac.js';
import type { ReviewedConsumer } from '../record.js';
import { userOf } from '../renewers/federated.js';
import type { DeclaredLink } from '../resource.js';
import { type Consumer, consumerKey, type LinkSpec } from '../spec.js';

/** A link with all that its objects are derived from. Only the UIDs and the renewer are still missing. */
export interface Draft extends DeclaredLink {
  readonly version: 1 | 2;
  readonly id: string;
  readonly clusterUid?: string;
  /** The control plane's. A federated link needs it. */
  readonly issuer?: string;
  readonly consumers: readonly ReviewedConsumer[];
}

/** The name of the attestation and of format 1's worker, and the start of each generation's. */
export function baseName({ name, id }: Pick<Draft, 'name' | 'id'>): string {
  return deriveName([name], [id]);
}

export function linkLabels({ id }: Pick<Draft, 'id'>): Labels {
  return { [ID_LABEL]: id };
}

/** Never taken from a record, which could call any account its own. */
export function workerOf(draft: Draft, consumer: Consumer): { namespace: string; name: string } {
  const own =
    draft.version === 1 ? baseName(draft) : deriveName([draft.name, consumer.for], [draft.id, consumerKey(consumer)]);
  return { namespace: consumer.remoteNamespace, name: consumer.serviceAccount ?? own };
}

/** The consumer's identity on the remote. */
export function subjectOf(draft: Draft, consumer: Consumer): RbacSubject {
  if (draft.mode !== 'federated') return accountSubject(workerOf(draft, consumer));
  return { kind: 'User', name: userOf(draft, consumer, draft.issuer ?? '') };
}

export function longestSeconds({ consumers }: LinkSpec): number {
  return Math.max(...consumers.map(({ seconds }) => seconds));
}

/** Only what an administrator decides, without what a record adds. */
export function intentOf(link: DeclaredLink): DeclaredLink {
  const { name, namespace, metadata, server, certificateAuthority, tlsServerName, mode, admissionPolicy } = link;
  const consumers = link.consumers.map((consumer): Consumer => {
    const { namespace, name, labels, project, seconds, remoteNamespace, serviceAccount, rights } = consumer;
    return { for: consumer.for, namespace, name, labels, project, seconds, remoteNamespace, serviceAccount, rights };
  });
  return { name, namespace, metadata, server, certificateAuthority, tlsServerName, mode, admissionPolicy, consumers };
}
