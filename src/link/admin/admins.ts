// What an administrator's logins say about the two clusters. `planApply` and `applyPlan` are the way into this folder.
import { ignoring, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { loadAdvertisedCluster } from '../../kube/advertise.js';
import { type Cluster, loadObject } from '../../kube/objects.js';
import { baseName, deriveLinkId, federatedId, type LinkRef } from '../names.js';
import { isRecord, type LinkRecord } from '../record.js';
import { loadIssuer } from '../renewers/trust.js';
import { isSameServer, type LinkSpec, type RemoteAddress } from '../spec.js';

/** An administrator's logins to the two clusters. They are used, and never stored. */
export interface Admins {
  readonly controlPlane: Cluster;
  readonly remote: Cluster;
}

/** The names by which a control plane is known. */
export interface ControlPlaneNames {
  readonly uid?: string;
  readonly server: string;
  readonly issuer?: string;
}

/** Kubernetes has no ID for a cluster. By custom, the UID of the kube-system namespace is used. */
export async function loadClusterUid({ session, signal }: Cluster): Promise<string | undefined> {
  const ref = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system' } };
  const namespace = await loadObject(session, ref, signal).catch(ignoring('forbidden'));
  return namespace?.metadata.uid;
}

export async function loadServer({ session }: Cluster): Promise<string> {
  return (await loadAdvertisedCluster(session)).server;
}

/** Nothing if the cluster publishes none, or the caller is not allowed to read it. */
export function tryLoadIssuer({ session, signal }: Cluster): Promise<string | undefined> {
  return loadIssuer(session, { signal }).catch(ignoring('not-found', 'forbidden', 'api-error'));
}

export async function loadControlPlaneNames(hub: Cluster): Promise<ControlPlaneNames> {
  const [uid, server, issuer] = await Promise.all([loadClusterUid(hub), loadServer(hub), tryLoadIssuer(hub)]);
  return { uid, server, issuer };
}

/**
 * The IDs that the link's remote objects can have; the first is for a new stored link. The record's own counts only if
 * the right one cannot be derived, and the record's objects are named after this link.
 */
export function ownIds(
  { uid, server, issuer }: ControlPlaneNames,
  link: LinkRef,
  record?: LinkRecord,
): [string, ...string[]] {
  const isPlausible = !uid && record?.renewer.name.startsWith(`${baseName(record)}-`);
  return [
    deriveLinkId(uid ?? server, link),
    deriveLinkId(server, link),
    ...(issuer ? [federatedId(issuer, link)] : []),
    ...(record && isPlausible ? [record.id] : []),
  ];
}

/** Whether the context is at the link's address, or is the cluster that the link was made for. */
export async function leadsToRemote(remote: Cluster, link: LinkSpec): Promise<boolean> {
  if (isSameServer(await loadServer(remote), link.server)) return true;
  return isRecord(link) && link.clusterUid !== undefined && link.clusterUid === (await loadClusterUid(remote));
}

/** Acting on the wrong cluster would revoke nothing, and report success. */
export async function checkSameRemote(remote: Cluster, link: LinkSpec, otherwise: string): Promise<void> {
  if (await leadsToRemote(remote, link)) return;
  // A federated link has no record to hold the cluster's UID, so at another address it is known by its CA.
  const { certificateAuthority } = await loadAdvertisedCluster(remote.session);
  if (link.mode === 'federated' && certificateAuthority && link.certificateAuthority?.includes(certificateAuthority))
    return;
  throw await wrongClusterError(remote, link, otherwise);
}

export async function wrongClusterError(remote: Cluster, link: LinkSpec, otherwise = ''): Promise<KubecredError> {
  return new KubecredError('link-wrong-cluster', `the remote context is not the cluster of link ${quote(link.name)}`, {
    evidence: [`The link leads to ${link.server}`, `The context leads to ${await loadServer(remote)}`],
    fix: `Choose that cluster with --remote-context or --remote-kubeconfig. ${otherwise}`.trim(),
  });
}

/** The CA is the one that has just worked for the administrator. */
export async function loadAddress(
  { session }: Cluster,
  advertiseServer: string | undefined,
): Promise<{ address: RemoteAddress; warnings: string[] }> {
  const cluster = await loadAdvertisedCluster(session, advertiseServer);
  const { server, certificateAuthority, tlsServerName, proxyUrl } = cluster;
  if (cluster.insecure) {
    throw new KubecredError('link-server-unverified', 'the remote context skips TLS verification', {
      origin: session.target.endpoint.origin,
      fix: "Set certificate-authority on that cluster, and take out insecure-skip-tls-verify. A link's tokens go only to a verified server.",
    });
  }
  const warnings = proxyUrl
    ? [`The remote context uses the proxy ${proxyUrl}. The controller and the consumers will connect directly.`]
    : [...cluster.warnings];
  return { address: { server, certificateAuthority, tlsServerName }, warnings };
}
