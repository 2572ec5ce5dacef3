// What an administrator's logins say about the two clusters. `planApply` and `applyPlan` are the way into this folder.
import { ignoring, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { loadAdvertisedCluster } from '../../kube/advertise.js';
import { loadObject } from '../../kube/objects.js';
import { deriveLinkId, type LinkRef } from '../names.js';
import type { StoredLink } from '../record.js';
import { loadIssuer } from '../renewers/trust.js';
import type { Access } from '../secrets.js';
import { isSameServer, type LinkSpec, type RemoteAddress } from '../spec.js';
import { baseName } from './draft.js';

/** An administrator's logins to the two clusters. They are used, and never stored. */
export interface Admins {
  readonly controlPlane: Access;
  readonly remote: Access;
}

/** The names by which a control plane is known. */
export interface ControlPlaneNames {
  readonly uid?: string;
  readonly server: string;
  readonly issuer?: string;
}

/** Kubernetes has no ID for a cluster. By custom, the UID of the kube-system namespace is used. */
export async function loadClusterUid({ session, signal }: Access): Promise<string | undefined> {
  const ref = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system' } };
  const namespace = await loadObject(session, ref, signal).catch(ignoring('forbidden'));
  return namespace?.metadata.uid;
}

export async function loadServer({ session }: Access): Promise<string> {
  return (await loadAdvertisedCluster(session)).server;
}

/** Nothing if the cluster publishes none, or the caller is not allowed to read it. */
export function tryLoadIssuer({ session, signal }: Access): Promise<string | undefined> {
  return loadIssuer(session, { signal }).catch(ignoring('not-found', 'forbidden', 'api-error'));
}

export async function loadControlPlaneNames(controlPlane: Access): Promise<ControlPlaneNames> {
  const [uid, server, issuer] = await Promise.all([
    loadClusterUid(controlPlane),
    loadServer(controlPlane),
    tryLoadIssuer(controlPlane),
  ]);
  return { uid, server, issuer };
}

/** From the issuer alone, so that manifests can be printed without a cluster. */
export function federatedId(issuer: string, link: LinkRef): string {
  return deriveLinkId(`issuer ${issuer}`, link);
}

/**
 * The IDs that the link's remote objects can have; the first is for a new stored link. The record's own counts only if
 * the right one cannot be derived, and the record's objects are named after this link.
 */
export function ownIds(
  { uid, server, issuer }: ControlPlaneNames,
  link: LinkRef,
  record?: StoredLink,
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
export async function leadsToRemote(remote: Access, link: LinkSpec | StoredLink): Promise<boolean> {
  if (isSameServer(await loadServer(remote), link.server)) return true;
  return 'clusterUid' in link && link.clusterUid !== undefined && link.clusterUid === (await loadClusterUid(remote));
}

/** Acting on the wrong cluster would revoke nothing, and report success. */
export async function checkSameRemote(remote: Access, link: LinkSpec, otherwise: string): Promise<void> {
  if (await leadsToRemote(remote, link)) return;
  // A federated link has no record to hold the cluster's UID, so at another address it is known by its CA.
  const { certificateAuthority } = await loadAdvertisedCluster(remote.session);
  if (link.mode === 'federated' && certificateAuthority && link.certificateAuthority?.includes(certificateAuthority))
    return;
  throw new KubecredError('link-wrong-cluster', `the remote context is not the cluster of link ${quote(link.name)}`, {
    evidence: [`The link leads to ${link.server}`, `The context leads to ${await loadServer(remote)}`],
    fix: `Choose that cluster with --remote-context or --remote-kubeconfig. ${otherwise}`,
  });
}

/** The CA is the one that has just worked for the administrator. */
export async function loadAddress(
  { session }: Access,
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
