// Follows a planned rotation of the remote's CA. The record pins the first bundle; later ones go in a Secret beside it.
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { apiPath } from '../kube/api.js';
import { deriveName } from '../kube/names.js';
import type { Cluster } from '../kube/objects.js';
import { parseCertificates } from '../pki/certificates.js';
import type { LinkRef } from './names.js';
import { explainForbiddenSecret } from './published.js';
import { isLinkError, probeAddress, type Remote } from './remote.js';
import type { Renewer } from './renewers/renewer.js';
import { loadSecret, type SecretObject, secretRef, textOf, updateSecret } from './secrets.js';
import { type LinkSpec, normalizeServer, type RemoteAddress } from './spec.js';

export const AUTHORITY_TYPE = 'kubecred/link-ca';
/** kube-controller-manager keeps it in every namespace. */
export const ROOT_CA_CONFIG_MAP = 'kube-root-ca.crt';
const BUNDLE_KEY = 'ca.crt';
const PINNED_KEY = 'pinned';

export const configMapSchema = v.object({ data: v.object({ [BUNDLE_KEY]: v.string() }) });

export function authorityRef({ name, namespace }: LinkRef): LinkRef {
  return { namespace, name: deriveName([name, 'ca']) };
}

function fingerprintOf({ server, certificateAuthority }: RemoteAddress): string {
  return createHash('sha256')
    .update(`${normalizeServer(server)}\n${certificateAuthority}`)
    .digest('hex');
}

/** The certificates of a bundle, each as canonical PEM. */
export function authoritiesOf(address: Pick<RemoteAddress, 'certificateAuthority'> | undefined): string[] {
  return parseCertificates(address?.certificateAuthority ?? '').map(String);
}

export function loadAuthorityStore(access: Cluster, link: LinkRef): Promise<SecretObject | undefined> {
  return loadSecret(access, secretRef(authorityRef(link)));
}

/** The link with the bundle to use. A stored one counts only for the server and the pinned bundle that led to it. */
export function withAuthority<Link extends LinkSpec>(link: Link, store: SecretObject | undefined): Link {
  const learned = store?.type === AUTHORITY_TYPE && textOf(store, PINNED_KEY) === fingerprintOf(link);
  return learned ? { ...link, certificateAuthority: textOf(store, BUNDLE_KEY) || link.certificateAuthority } : link;
}

/** Empty if the remote refuses: it need not publish a bundle, and a refused renewer is reported by the renewal. */
async function loadPublishedBundle(remote: Remote, renewer: Renewer): Promise<string> {
  try {
    const { token, namespace } = await renewer.authorityReader();
    const path = apiPath`/api/v1/namespaces/${namespace}/configmaps/${ROOT_CA_CONFIG_MAP}`;
    return (await remote.ask(token, { path }, configMapSchema)).data[BUNDLE_KEY];
  } catch (error) {
    if (isLinkError(error)) return '';
    throw error;
  }
}

/**
 * Saves the bundle that the remote publishes, if it differs from the one in use, and returns the updated store. It must
 * share a CA with that one, and verify the server: where a load balancer ends TLS, it does neither.
 */
export async function followAuthority(
  access: Cluster,
  pinned: LinkSpec,
  store: SecretObject,
  remote: Remote,
  renewer: Renewer,
): Promise<SecretObject | undefined> {
  const inUse = withAuthority(pinned, store);
  const bundle = await loadPublishedBundle(remote, renewer);
  if (bundle === inUse.certificateAuthority) return undefined;
  const [current, published] = [authoritiesOf(inUse), authoritiesOf({ certificateAuthority: bundle })];
  const shared = published.filter((certificate) => current.includes(certificate)).length;
  if (shared === 0 || (shared === current.length && shared === published.length)) return undefined;
  const certificateAuthority = published.join('');
  if (!(await probeAddress(access, { ...pinned, certificateAuthority }).catch(() => undefined))) return undefined;
  const data = { [BUNDLE_KEY]: certificateAuthority, [PINNED_KEY]: fingerprintOf(pinned) };
  return updateSecret(access, store, { data }).catch(explainForbiddenSecret(pinned, store.metadata));
}
