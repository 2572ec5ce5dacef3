import type { Session } from '../../client/session.js';
import { ignoring, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { loadAdvertisedCluster } from '../../kube/advertise.js';
import { loadObject } from '../../kube/objects.js';
import { deriveLinkId, type LinkRef } from '../names.js';
import type { LinkSpec } from '../record.js';
import type { RemoteAddress } from '../remote.js';
import type { Access } from '../secrets.js';

/** An administrator's logins to the two clusters. They are used, and never stored. */
export interface Admins {
  readonly controlPlane: Access;
  readonly remote: Access;
}

/** Kubernetes has no ID for a cluster. By custom, that of the kube-system namespace stands in. */
export async function loadClusterUid({ session, signal }: Access): Promise<string | undefined> {
  const ref = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system' } };
  const namespace = await loadObject(session, ref, signal).catch(ignoring('forbidden'));
  return namespace?.metadata.uid;
}

export async function loadLinkId(controlPlane: Access, link: LinkRef): Promise<string> {
  return deriveLinkId((await loadClusterUid(controlPlane)) ?? (await serverOf(controlPlane.session)), link);
}

async function serverOf(session: Session): Promise<string> {
  return (await loadAdvertisedCluster(session)).server;
}

export function isSameServer(first: string, second: string): boolean {
  const plain = (server: string): string | undefined => URL.parse(server)?.href.replace(/\/+$/, '');
  return plain(first) === plain(second);
}

/** Whether the context is at the link's address, or is the cluster that the link was made for. */
export async function leadsToRemote(remote: Access, link: LinkSpec): Promise<boolean> {
  if (isSameServer(await serverOf(remote.session), link.server)) return true;
  return link.clusterUid !== undefined && link.clusterUid === (await loadClusterUid(remote));
}

/** Acting on the wrong cluster would revoke nothing, and report success. */
export async function checkSameRemote(remote: Access, link: LinkSpec, otherwise: string): Promise<void> {
  if (await leadsToRemote(remote, link)) return;
  throw new KubecredError('link-wrong-cluster', `the remote context is not the cluster of link ${quote(link.name)}`, {
    evidence: [`The link leads to ${link.server}`, `The context leads to ${await serverOf(remote.session)}`],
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
