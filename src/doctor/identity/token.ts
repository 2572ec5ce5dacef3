import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { commandFor } from '../../core/shell-command.js';
import { listNames, printable, quote } from '../../core/text.js';
import { parseJwt } from '../../pki/jwt.js';
import { describeVendor, isRancherToken, adviseOnToken } from '../credential/renewal.js';
import { describeIssuer, type TokenFacts } from '../credential/token.js';
import { findOtherAccounts } from '../evidence/accounts.js';
import type { Explanation } from '../evidence/explanation.js';
import { askAnonymously } from '../evidence/session.js';
import type { Refusal } from './refusal.js';

const keysSchema = v.object({ keys: v.pipe(v.array(v.object({ kid: v.string() })), v.minLength(1)) });

// What installers give --api-audiences, such as kubernetes.svc.default (kOps), k3s, rke2, unknown (RKE) and api.
const CLUSTER_AUDIENCE = /kube(?:rnetes|-?api)|k[038]s|^(?:rke2?|api|unknown|gardener)$/i;
const OUTSIDE_AUDIENCE =
  /vault|sts\.|istio|AzureADTokenExchange|\.svc\.id\.goog|iam\.googleapis|spire|pods\.eks|konnectivity/i;

/** Some clusters publish their signing keys, which settles whose token it is. */
async function isSignedHere({ keyId }: TokenFacts, { state }: Refusal): Promise<boolean | undefined> {
  const answer = keyId ? await askAnonymously(state, '/openid/v1/jwks') : undefined;
  const published = v.safeParse(keysSchema, parseJson(answer?.body.toString() ?? ''));
  return published.success ? published.output.keys.some((key) => key.kid === keyId) : undefined;
}

export async function refusedAccountToken(refusal: Refusal): Promise<Explanation | undefined> {
  const { state, token, route } = refusal;
  const account = token?.facts.account;
  if (!account) return undefined;
  const { issuer, audiences } = token.facts;
  const fix = adviseOnToken(token.text, state);
  const whose = `It is for the service account ${account.namespace}/${account.name}, and was issued by ${issuer ?? 'an unnamed issuer'}`;
  const isSigner = await isSignedHere(token.facts, refusal);
  if (isSigner === false) {
    return {
      code: 'token-other-cluster',
      summary: 'the token is from another cluster, or from before this one changed its keys',
      evidence: [whose, 'Its signing key is not among those that this server publishes'],
      fix,
    };
  }
  const isForApiServer = (audience: string): boolean =>
    audience === issuer ||
    audience.includes(route.hostname) ||
    (CLUSTER_AUDIENCE.test(audience) && !OUTSIDE_AUDIENCE.test(audience));
  if (audiences.length > 0 && !audiences.some(isForApiServer)) {
    const isKnown = audiences.every((audience) => OUTSIDE_AUDIENCE.test(audience));
    return {
      code: 'token-wrong-audience',
      summary: `the token was made for the audience ${listNames(audiences)}`,
      evidence: [
        whose,
        'Unless --api-audiences says otherwise, the API server accepts only its issuer as the audience',
        ...(isKnown
          ? []
          : ['If nobody chose that audience for this token, it is the default here, and the token was revoked']),
      ],
      fix: `Leave --audience out. ${fix}`,
      isGuess: !isKnown,
    };
  }
  const lookUp = [
    'kubectl',
    'get',
    'serviceaccount',
    account.name,
    `--namespace=${account.namespace}`,
    '-o',
    'jsonpath={.metadata.uid}',
  ];
  const deleted = `it was revoked: the account${account.boundTo ? ` or its ${account.boundTo}` : ''} was deleted, even if it was recreated`;
  return {
    summary: 'the server refuses this service account token, which has not expired',
    evidence: [
      whose,
      isSigner
        ? `This cluster has its signing key, so most likely ${deleted}`
        : `Either ${deleted}. Or the token is from another cluster. The token cannot show which`,
    ],
    fix: `${fix}\nTo see whether this cluster still has the same account, compare ${printable(account.uid ?? 'its uid', 60)} with the output of: ${commandFor(state.host, ...lookUp)}`,
  };
}

/** What in a JWT's claims makes an API server refuse it, by k8s.io/apiserver/plugin/pkg/authenticator/token/oidc. */
function faultOf({ state: { method } }: Refusal, text: string, facts: TokenFacts): Explanation | undefined {
  const claims = parseJwt(text) ?? {};
  const { issuer, audiences, algorithm = '' } = facts;
  const client = method.facts().audience;
  if (claims.email_verified === false || claims.email_verified === 'false') {
    return {
      cause: 'its email_verified claim is false',
      evidence: ['A server that takes the user name from the email claim refuses an address that is not verified'],
      fix: 'Verify your email address at the issuer, or have its administrator mark it as verified. Then log in again.',
    };
  }
  if ('_claim_names' in claims && !('groups' in claims)) {
    return {
      cause: 'the identity is in too many groups for the token to list them',
      evidence: [
        'In their place it has _claim_names, which the server has to look up at the issuer. AKS does that for users only',
      ],
      fix: 'Use an identity that is in fewer than 200 groups, or have the issuer list only the groups of this application.',
      isGuess: true,
    };
  }
  const isAccessToken =
    claims.typ === 'Bearer' ||
    claims.token_use === 'access' ||
    audiences.some((audience) => /^(?:00000003-0000-0000-c000-0{12}|https:\/\/(?:graph|management)\.)/.test(audience));
  const isForClient = typeof claims.azp === 'string' && audiences.includes(claims.azp);
  if (isAccessToken && !isForClient) {
    return {
      cause: 'it is an access token for another service',
      fix: "Send the ID token in its place. Or have the issuer add the cluster's client ID to the audience, as an audience mapper does in Keycloak.",
    };
  }
  if (client && !audiences.includes(client)) {
    return {
      cause: `its audience lacks the client ID ${quote(client)}`,
      fix: 'Have the issuer add that client ID to the audience of its tokens, and log in again.',
    };
  }
  if (issuer?.startsWith('http://')) {
    return {
      cause: 'its issuer is not https',
      fix: 'The API server accepts only an https issuer. Serve the issuer over https, and set that as its public URL.',
    };
  }
  if (algorithm.startsWith('HS')) {
    return {
      cause: `it is signed with ${algorithm}, which Kubernetes does not accept`,
      fix: 'Give the client a signing key at the issuer, so that it uses RS256. Then log in again.',
    };
  }
  if (!/^[EPR]S\d+$/.test(algorithm) || algorithm === 'RS256') return undefined;
  return {
    evidence: [`It is signed with ${algorithm}, and --oidc-signing-algs allows only RS256 by default`],
    fix: `Have an administrator add ${algorithm} to --oidc-signing-algs, and compare the issuer and audience with --oidc-issuer-url and --oidc-client-id.`,
    isGuess: true,
  };
}

export function refusedJwt(refusal: Refusal): Explanation | undefined {
  const { state, token } = refusal;
  if (token?.facts.kind !== 'jwt') return undefined;
  const found = faultOf(refusal, token.text, token.facts) ?? {
    evidence: [
      'Most likely the server expects another issuer, audience or user name claim, or cannot reach the issuer. Its log says which',
    ],
    fix: `Have an administrator compare them with the server's --oidc-issuer-url, --oidc-client-id and --oidc-username-claim. If they agree: ${adviseOnToken(token.text, state)}`,
    isGuess: true,
  };
  const claims = [
    describeIssuer(token.facts),
    `Its claims are ${listNames(Object.keys(parseJwt(token.text) ?? {}), 20)}`,
  ];
  return {
    ...found,
    summary: 'the server refuses this JWT, which has not expired',
    evidence: [...claims, ...(found.evidence ?? [])],
  };
}

/** Rancher has logins of its own, and passes a request on to the cluster only after it has accepted one. */
export function refusedByRancher({ state, token, route }: Refusal): Explanation | undefined {
  const isRancher = /^\/k8s\/clusters\/[\w-]+/.test(route.prefix);
  if (!token || !isRancher) return undefined;
  return {
    summary: 'Rancher refuses the token',
    evidence: [
      `The path ${route.prefix} leads through Rancher, which checks tokens itself`,
      isRancherToken(token.text)
        ? "It is one of Rancher's. Those expire, can be deleted, and can be limited to one cluster"
        : "It is not one of Rancher's, and Rancher passes no other on by default",
    ],
    fix:
      state.method.advise()?.fix ??
      `Get a new kubeconfig from Rancher: open this cluster at ${route.origin}, and choose Download KubeConfig.`,
  };
}

/** The plugin has just made this credential, so it is more likely someone else's than out of date. */
export function otherAccount({ state }: Refusal): Explanation | undefined {
  const accounts = findOtherAccounts(state);
  if (!accounts) return undefined;
  return {
    summary: `the server refuses the credential that the plugin made with ${accounts.used}`,
    evidence: [accounts.evidence],
    fix: `${accounts.fix}\nIf that one is right, check that it has access to this cluster.`,
    isGuess: true,
    decision: `To decide, see whether the server accepts the other one:\n${accounts.trial}`,
  };
}

export function refusedOpaqueToken({ state, token }: Refusal): Explanation | undefined {
  if (!token) return undefined;
  const { config, target } = state;
  const other = [...config.contexts.values()].find(
    ({ fields }) => fields.user === target.user && fields.cluster !== target.cluster,
  );
  return {
    summary: 'the server refuses the token, and does not say why',
    evidence: [
      describeVendor(token.text) ?? 'The token itself shows nothing',
      "Most likely it has expired, was revoked, or is for another cluster. The API server's log says which",
      ...(other && target.user
        ? [
            `The same user is used for the cluster ${quote(other.fields.cluster)}, so the entry of one might have replaced that of the other`,
          ]
        : []),
    ],
    fix: adviseOnToken(token.text, state),
    isGuess: true,
  };
}
