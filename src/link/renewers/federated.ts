// The federated mode: the remote trusts the control plane's service account issuer, so nothing lasting is stored.
import { createHash } from 'node:crypto';
import { hasCode, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { type RbacSubject, serviceAccountUser } from '../../kube/manifests.js';
import { deriveName } from '../../kube/names.js';
import { mintToken } from '../../kube/token-request.js';
import type { Cluster } from '../../kube/objects.js';
import { identify, type Remote } from '../remote.js';
import { type Consumer, consumerKey, type LinkSpec, normalizeServer } from '../spec.js';
import { type BoundToken, parseBoundToken } from '../token.js';
import type { Renewer } from './renewer.js';
import { explainDistrust, manifestsAdvice, staleKeysError, usernamePrefix } from './trust.js';
import { PUBLIC_NAMESPACE } from '../names.js';

/** No other server accepts it, and neither does the control plane. */
export function audienceOf({ server }: Pick<LinkSpec, 'server'>): string {
  return `kubecred:${normalizeServer(server)}`;
}

/**
 * The consumer's account, in the link's namespace on the control plane. A Link that is edited to lead to another server
 * or Secret names another account, which does not exist, and for which the controller has no right.
 */
export function federatedAccountName(link: LinkSpec, consumer: Consumer): string {
  const inputs = [link.name, consumer.for, consumerKey(consumer), audienceOf(link)];
  // The 40 bits of a derived name could be matched by trying Secret names.
  const hash = createHash('sha256').update(JSON.stringify(inputs)).digest('hex');
  return deriveName([link.name, consumer.for], inputs) + hash.slice(0, 22);
}

/** The account with which the controller reads the remote's bindings. No consumer gets its tokens. */
export function inspectorOf(link: LinkSpec): string {
  return deriveName([link.name, 'inspector'], [audienceOf(link)]);
}

/** An account of the link's namespace, as the remote knows it. */
export function federatedSubject(link: LinkSpec, account: string, issuer: string): RbacSubject {
  return { kind: 'User', name: usernamePrefix(issuer) + serviceAccountUser(link.namespace, account) };
}

export function isFederatedToken(link: LinkSpec, consumer: Consumer, { subject, audiences }: BoundToken): boolean {
  const isOwn = subject === serviceAccountUser(link.namespace, federatedAccountName(link, consumer));
  return isOwn && audiences.join() === audienceOf(link);
}

export function notAllowedError(account: string): KubecredError {
  const summary = `the controller is not allowed to create tokens for ${quote(account)} on the control plane`;
  return new KubecredError('link-renewer-forbidden', summary, { fix: manifestsAdvice('hub') });
}

/** A token that the remote has not seen yet. */
export async function mintOnControlPlane(
  { session, signal }: Cluster,
  link: LinkSpec,
  name: string,
  seconds: number,
): Promise<BoundToken> {
  const spec = { namespace: link.namespace, name, duration: seconds * 1000, audiences: [audienceOf(link)] };
  const minted = await mintToken(session, spec, { signal }).catch((error: unknown) => {
    if (hasCode(error, 'forbidden')) throw notAllowedError(name);
    if (!hasCode(error, 'not-found')) throw error;
    const summary = `the service account ${quote(name)} does not exist on the control plane`;
    throw new KubecredError('link-account-gone', summary, { fix: manifestsAdvice('hub') });
  });
  const token = parseBoundToken(minted.token);
  if (token) return token;
  const fix = 'Look at any proxy in front of its API server.';
  throw new KubecredError('api-response-invalid', 'the control plane gave no service-account token', { fix });
}

/** It names the signing key. */
function headerOf({ secret }: BoundToken): string | undefined {
  return secret.reveal().split('.')[0];
}

export function createFederatedRenewer(controlPlane: Cluster, remote: Remote, link: LinkSpec): Renewer {
  const proved = new Map<Consumer, Promise<BoundToken>>();
  const expectedUser = (token: BoundToken): string => usernamePrefix(token.issuer) + token.subject;
  const accepts: Renewer['accepts'] = async (token) =>
    (await identify(remote, token.secret))?.username === expectedUser(token);

  const mint: Renewer['mint'] = async (consumer, seconds) => {
    const token = await mintOnControlPlane(controlPlane, link, federatedAccountName(link, consumer), seconds);
    const identity = await identify(remote, token.secret);
    if (!identity) throw await explainDistrust(controlPlane, remote, link, token);
    if (identity.username === expectedUser(token)) return token;
    const summary = 'the remote accepts the token, but as another user than its bindings name';
    throw new KubecredError('link-trust-username', summary, {
      evidence: [`The bindings name ${expectedUser(token)}`],
      fix: `Correct claimMappings.username in its authentication configuration. ${manifestsAdvice('trust')}`,
    });
  };
  // Only a new token shows that the remote trusts the control plane's current key. It is never published.
  const prove = (consumer: Consumer): Promise<BoundToken> => {
    const token = proved.get(consumer) ?? mint(consumer, 600);
    proved.set(consumer, token);
    return token;
  };

  return {
    mint,
    async isCurrent(consumer, token) {
      if (!isFederatedToken(link, consumer, token)) return false;
      const fresh = await prove(consumer).catch(async (error: unknown) => {
        throw hasCode(error, 'link-trust-missing') && (await accepts(token)) ? staleKeysError() : error;
      });
      // Once the remote has read a new key it may have dropped the old one, and its cache of tokens would hide that.
      return headerOf(fresh) === headerOf(token);
    },
    accepts,
    check: prove,
    async authorityReader() {
      const [token] = await Promise.all(link.consumers.slice(0, 1).map(prove));
      return { token: token?.secret, namespace: PUBLIC_NAMESPACE };
    },
  };
}
