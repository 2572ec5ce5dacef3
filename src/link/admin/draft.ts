import type { LinkRef } from '../names.js';
import type { RecordFields, LinkSpec, RenewerMode } from '../record.js';

/** What an administrator decides about a link. The rest of its record comes from the remote. */
export interface Draft extends LinkRef, Omit<RecordFields, 'version' | 'worker' | 'handle' | 'renewer'> {
  readonly worker: Omit<RecordFields['worker'], 'uid'>;
  readonly mode: RenewerMode;
}

export function draftOf(link: LinkSpec): Draft {
  const { name, namespace, id, server, certificateAuthority, tlsServerName, clusterUid } = link;
  const { worker, grants, admissionPolicy, targets, renewer } = link;
  const address = { server, certificateAuthority, tlsServerName, clusterUid };
  return { name, namespace, id, ...address, worker, grants, admissionPolicy, targets, mode: renewer.mode };
}

export function longestSeconds({ targets }: Pick<Draft, 'targets'>): number {
  return Math.max(...targets.map(({ seconds }) => seconds));
}
