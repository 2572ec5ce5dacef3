import { formatDuration, parseDuration } from '../../core/duration.js';
import type { Manifest } from '../../kube/manifests.js';
import type { ObjectRef } from '../../kube/objects.js';
import { toBase64 } from '../../kubeconfig/write.js';
import { CONSUMERS, defaultSeconds } from '../consumers/index.js';
import { LINK_API, type LinkRef } from '../names.js';
import type { Consumer, LinkSpec, BoundRole } from '../spec.js';

export function resourceRef({ name, namespace }: LinkRef): ObjectRef {
  return { apiVersion: LINK_API, kind: 'Link', metadata: { name, namespace } };
}

function formatRights(rights: readonly BoundRole[]): object[] {
  const keyOf = ({ kind, name, namespace }: BoundRole): string => JSON.stringify([kind, name, !namespace]);
  return [...new Map(rights.map((right) => [keyOf(right), right]))].map(([key, { kind, name, namespace }]) => ({
    [kind === 'Role' ? 'role' : 'clusterRole']: name,
    ...(namespace
      ? { namespaces: rights.filter((right) => keyOf(right) === key).map((right) => right.namespace) }
      : { clusterWide: true }),
  }));
}

function formatSeconds(seconds: number): string {
  const short = formatDuration(seconds * 1000).replace(' ', '');
  return parseDuration(short, 'duration') === seconds * 1000 ? short : `${seconds}s`;
}

/** The inverse of `parseLinkResource`. Defaults are left out. */
export function formatLinkResource(link: LinkSpec): Manifest {
  const unless = <T>(value: T, usual: T): T | undefined => (value === usual ? undefined : value);
  const usualSeconds = (consumer: Consumer): number => defaultSeconds(consumer.for, link.mode === 'federated');
  const consumers = link.consumers.map((consumer) => ({
    for: consumer.for,
    namespace: consumer.namespace,
    secretName: unless(consumer.name, CONSUMERS[consumer.for].secretName(link)),
    labels: consumer.labels,
    project: consumer.project,
    duration: consumer.seconds === usualSeconds(consumer) ? undefined : formatSeconds(consumer.seconds),
    remoteNamespace: unless(consumer.remoteNamespace, consumer.namespace),
    serviceAccount: consumer.serviceAccount,
    rights: formatRights(consumer.rights),
  }));
  const { apiVersion, kind, metadata } = resourceRef(link);
  const spec = {
    server: link.server,
    certificateAuthorityData: link.certificateAuthority && toBase64(link.certificateAuthority),
    tlsServerName: link.tlsServerName,
    renewer: link.mode,
    admissionPolicy: link.admissionPolicy,
    consumers,
  };
  return { apiVersion, kind, metadata: { ...metadata, labels: link.labels, annotations: link.annotations }, spec };
}
