// The three sets of manifests of a federated link, and what the remote's administrator can learn about its trust.
import type { ErrorCode } from '../../core/codes/index.js';
import { hasCode, ignoring, KubecredError } from '../../core/error.js';
import { loadAdvertisedCluster } from '../../kube/advertise.js';
import { type Manifest, serviceAccountUser } from '../../kube/manifests.js';
import { reviewToken } from '../../kube/reviews.js';
import type { Cluster } from '../../kube/objects.js';
import { federatedId } from '../names.js';
import { audienceOf, inspectorOf, mintOnControlPlane } from '../renewers/federated.js';
import { DISCOVERY_PATH, KEY_CACHE_ADVICE, manifestsAdvice, requireIssuer, usernamePrefix } from '../renewers/trust.js';
import { formatLinkResource } from '../resource/format.js';
import type { LinkSpec } from '../spec.js';
import { type Admins, tryLoadIssuer } from './admins.js';
import { chooseSubject } from './draft.js';
import { unique } from './objects.js';
import { planCompanions, planConsumerSecret, planControllerObjects } from './plan-local.js';
import { planAccess, planAttestation } from './plan-remote.js';

/** An `issuer` of an AuthenticationConfiguration, without its audiences. */
export interface TrustedIssuer {
  readonly url: string;
  readonly discoveryURL?: string;
  readonly certificateAuthority?: string;
}

/** The remote reads the keys from the control plane's API server, so the issuer's own URL need not resolve. */
export async function loadControlPlaneIssuer(
  controlPlane: Cluster,
  advertiseServer?: string,
): Promise<{ issuer: TrustedIssuer; warnings: readonly string[] }> {
  const url = requireIssuer(await tryLoadIssuer(controlPlane));
  const { server, certificateAuthority, warnings } = await loadAdvertisedCluster(controlPlane.session, advertiseServer);
  return { issuer: { url, discoveryURL: server.replace(/\/+$/, '') + DISCOVERY_PATH, certificateAuthority }, warnings };
}

/** No side holds a Namespace, which `kubectl delete -f` would delete with all that is in it. */
export function planHubSide(link: LinkSpec): Manifest[] {
  const secrets = link.consumers.map((consumer) => planConsumerSecret(link, consumer));
  const companions = link.consumers.flatMap((consumer) => planCompanions(link, consumer));
  return [...planControllerObjects(link), ...secrets, formatLinkResource(link), ...companions];
}

export function planRemoteSide(link: LinkSpec, issuer: string): Manifest[] {
  const known = { ...link, id: federatedId(issuer, link), issuer };
  const draft = { ...known, consumers: link.consumers.map((one) => ({ ...one, subject: chooseSubject(known, one) })) };
  return unique([...draft.consumers.flatMap((consumer) => planAccess(draft, consumer)), ...planAttestation(draft)]);
}

/** One entry serves every link from one control plane to one remote. */
export function planTrust(links: readonly LinkSpec[], issuer: TrustedIssuer): object {
  const audiences = [...new Set(links.map(audienceOf))];
  const accounts = new Set(links.map(({ namespace }) => JSON.stringify(serviceAccountUser(namespace, 'kubecred-'))));
  const rule = {
    expression: [...accounts].map((prefix) => `claims.sub.startsWith(${prefix})`).join(' || '),
    message: 'only the accounts of kubecred links are trusted',
  };
  return {
    // An API server before 1.34 does not start with v1.
    apiVersion: 'apiserver.config.k8s.io/v1beta1',
    kind: 'AuthenticationConfiguration',
    jwt: [
      {
        issuer: { ...issuer, audiences, audienceMatchPolicy: 'MatchAny' },
        claimValidationRules: [rule],
        claimMappings: { username: { claim: 'sub', prefix: usernamePrefix(issuer.url) } },
      },
    ],
  };
}

// The words are those of k8s.io/apiserver/plugin/pkg/authenticator/token/oidc and of coreos/go-oidc.
const CAUSES: readonly (readonly [said: RegExp, code: ErrorCode, summary: string, fix: string])[] = [
  [/expected audience/, 'link-trust-audience', "does not accept this link's audience", 'Add it to issuer.audiences.'],
  [
    /not initialized|verify signature|fetching keys/,
    'link-trust-keys',
    "cannot get the control plane's current signing key",
    `${KEY_CACHE_ADVICE}\nOtherwise, it must reach issuer.discoveryURL and the jwks_uri named there, without a login, and verify both with issuer.certificateAuthority. The control plane's --service-account-jwks-uri sets that address. To see it:\n  kubectl get --raw ${DISCOVERY_PATH}`,
  ],
  [
    /validation|required claim/,
    'link-trust-rule',
    'has a validation rule that refuses the token',
    'Correct claimValidationRules or userValidationRules.',
  ],
];

/** A TokenReview gives the reason that a 401 leaves out. Returns the more exact error, or `error` itself. */
export async function explainTrust({ controlPlane, remote }: Admins, link: LinkSpec, error: unknown): Promise<unknown> {
  if (!hasCode(error, 'link-trust-missing', 'link-issuer-shared', 'link-issuer-private')) return error;
  const { secret, issuer } = await mintOnControlPlane(controlPlane, link, inspectorOf(link), 600);
  const review = await reviewToken(remote.session, secret, undefined, { signal: remote.signal }).catch(
    ignoring('forbidden'),
  );
  if (!review) return error;
  const said = review.error;
  const [, code, summary, fix] = CAUSES.find(([pattern]) => pattern.test(said)) ?? [];
  if (error.code === 'link-issuer-private' && (!code || code === 'link-trust-keys')) return error;
  const evidence = [`The issuer is ${issuer}, and the audience ${audienceOf(link)}`];
  if (!code) {
    return new KubecredError('link-trust-missing', "the remote has no authenticator for the control plane's issuer", {
      evidence,
      details: { issuer },
      fix: `${manifestsAdvice('trust')}\nThe remote reads that file again each minute, and keeps the old one if the new one is not valid.`,
    });
  }
  return new KubecredError(code, `the remote trusts the control plane's issuer, but ${summary}`, {
    evidence: [...evidence, `It said: ${said}`],
    details: { issuer },
    fix: `${fix}\n${manifestsAdvice('trust')}`,
  });
}
