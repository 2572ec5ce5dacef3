// Whether a link's address and the administrator's context lead to one cluster. Nothing is written, and no credential
// is sent to the address.
import { amend, ignoring, KubecredError } from '../../core/error.js';
import { callApi } from '../../kube/api.js';
import { type Cluster, listObjects } from '../../kube/objects.js';
import { loadAdvertisedCluster } from '../../kube/advertise.js';
import { authoritiesOf, configMapSchema, ROOT_CA_CONFIG_MAP } from '../authority.js';
import { checkServer } from '../guard.js';
import { PUBLIC_NAMESPACE } from '../names.js';
import { probeAddress } from '../remote.js';
import { isSameServer, type LinkSpec } from '../spec.js';
import { loadServer, wrongClusterError } from './admins.js';

/** An API server names the FlowSchema of each request by its UID, also to an anonymous caller. */
async function loadFlowSchemaUid(remote: Cluster, link: LinkSpec): Promise<unknown> {
  try {
    const { status, headers } = await probeAddress(remote, link);
    return status === 200 ? headers['x-kubernetes-pf-flowschema-uid'] : undefined;
  } catch (error) {
    if (!(error instanceof KubecredError) || error.code === 'link-address-refused') throw error;
    const hint =
      "Check --remote-context, name another address with --advertise-server, or correct the Link's server and CA. If only the control plane can reach it, pass --no-verify-address.";
    throw amend(error, { evidence: [`The link's address is ${link.server}`], fix: `${error.fix}\n${hint}` });
  }
}

/** Behind a proxy, the context has another CA than the cluster publishes. */
async function sharesAuthority({ session, signal }: Cluster, link: LinkSpec): Promise<boolean> {
  const { certificateAuthority } = await loadAdvertisedCluster(session);
  if (certificateAuthority === link.certificateAuthority) return true;
  const path = `/api/v1/namespaces/${PUBLIC_NAMESPACE}/configmaps/${ROOT_CA_CONFIG_MAP}`;
  const published = await callApi(session, { path, signal }, configMapSchema).catch(ignoring('not-found', 'forbidden'));
  const known = [{ certificateAuthority }, { certificateAuthority: published?.data['ca.crt'] }].flatMap(authoritiesOf);
  return authoritiesOf(link).some((certificate) => known.includes(certificate));
}

/** `isKnown` says that the link's record was made for the context's cluster. */
export async function checkAddress(
  remote: Cluster,
  link: LinkSpec,
  canReach: boolean,
  isKnown: boolean,
): Promise<void> {
  const { session, signal } = remote;
  checkServer(link.server);
  const uid = canReach ? await loadFlowSchemaUid(remote, link) : undefined;
  if (isSameServer(await loadServer(remote), link.server)) return;
  const path = '/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas';
  const schemas = uid ? await listObjects(session, path, signal).catch(ignoring('not-found', 'forbidden')) : undefined;
  if (schemas) {
    if (!schemas.some(({ metadata }) => metadata.uid === uid)) throw await wrongClusterError(remote, link);
  } else if (!isKnown && !(await sharesAuthority(remote, link))) {
    const otherwise = "If it is the same cluster, add the context's CA to certificateAuthorityData.";
    throw await wrongClusterError(remote, link, otherwise);
  }
}
