import type { X509Certificate } from 'node:crypto';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { listNames, printable, quote, shellCommand } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { describeCertificate, formatName, isForClients, parseCertificates } from '../../pki/certificates.js';
import { loadTrust } from '../../transport/trust.js';
import { renewCertificate, renewToken } from '../credential/renewal.js';
import { damageOf } from '../credential/damage.js';
import { readToken, type ServiceAccount, type TokenFacts } from '../credential/token.js';
import { askAnonymously } from '../evidence/session.js';
import type { CheckState } from '../check.js';

const keysSchema = v.object({ keys: v.pipe(v.array(v.object({ kid: v.string() })), v.minLength(1)) });

export function damagedTokenError(
  { token }: Credential,
  { target }: CheckState,
  evidence: readonly string[] = [],
): KubecredError | undefined {
  const damage = token && damageOf(token.reveal());
  const { issuer, audiences } = readToken(token?.reveal() ?? '');
  const claims = issuer ? [`Its issuer is ${quote(issuer)}, and its audience ${listNames(audiences)}`] : [];
  return (
    damage &&
    new KubecredError('token-damaged', `the token ${damage.what}`, {
      origin: target.auth.origin,
      evidence: [...evidence, ...claims],
      fix: damage.remedy,
    })
  );
}

/** Some clusters publish their signing keys, which settles whose token it is. */
async function isSignedHere(token: string, state: CheckState): Promise<boolean | undefined> {
  const kid = /"kid"\s*:\s*"([^"]+)"/.exec(Buffer.from(token.split('.')[0] ?? '', 'base64url').toString())?.[1];
  const answer = kid ? await askAnonymously(state, '/openid/v1/jwks') : undefined;
  const published = v.safeParse(keysSchema, parseJson(answer?.body.toString() ?? ''));
  return published.success ? published.output.keys.some((key) => key.kid === kid) : undefined;
}

async function explainAccountToken(
  token: string,
  { issuer, audiences }: TokenFacts,
  account: ServiceAccount,
  state: CheckState,
): Promise<KubecredError> {
  const { origin } = state.target.auth;
  const fix = renewToken(token, state);
  const whose = `It is for the service account ${account.namespace}/${account.name}, and was issued by ${issuer ?? 'an unnamed issuer'}`;
  const isSigner = await isSignedHere(token, state);
  if (isSigner === false) {
    return new KubecredError(
      'token-other-cluster',
      'the token is from another cluster, or from before this one changed its keys',
      {
        origin,
        evidence: [whose, 'Its signing key is not among those that this server publishes'],
        fix,
      },
    );
  }
  const isForApiServer = (audience: string): boolean => audience === issuer || /kubernetes\.default/.test(audience);
  if (audiences.length > 0 && !audiences.some(isForApiServer)) {
    return new KubecredError('token-wrong-audience', `the token was made for the audience ${listNames(audiences)}`, {
      origin,
      evidence: [
        whose,
        'Unless --api-audiences says otherwise, the API server accepts only its issuer as the audience',
      ],
      fix: `Leave --audience out. ${fix}`,
    });
  }
  const lookUp = shellCommand(
    'kubectl',
    'get',
    'serviceaccount',
    account.name,
    `--namespace=${account.namespace}`,
    '-o',
    'jsonpath={.metadata.uid}',
  );
  const deleted = `the account${account.boundTo ? ` or its ${account.boundTo}` : ''} was deleted, even if it was made again`;
  return new KubecredError(
    'service-account-token-rejected',
    'the server refuses this service account token, which has not expired',
    {
      origin,
      evidence: [
        whose,
        isSigner
          ? `This cluster has its signing key, so most likely ${deleted}`
          : `Either ${deleted}, or the token is from another cluster. The token cannot show which`,
      ],
      fix: `${fix}\nTo see whether this cluster still has that very account, compare ${printable(account.uid ?? 'its uid', 60)} with:\n  ${lookUp}`,
    },
  );
}

async function explainToken(token: string, state: CheckState): Promise<KubecredError> {
  const facts = readToken(token);
  if (facts.account) return explainAccountToken(token, facts, facts.account, state);
  const { origin } = state.target.auth;
  const fix = renewToken(token, state);
  if (facts.kind === 'jwt') {
    return new KubecredError('oidc-token-rejected', 'the server refuses this JWT, which has not expired', {
      origin,
      evidence: [
        `Its issuer is ${quote(facts.issuer ?? '')}, and its audience ${listNames(facts.audiences)}`,
        'Most likely the server expects another issuer or audience, or cannot reach the issuer. Its log says which',
      ],
      fix: `Have an administrator compare those two with the server's --oidc-issuer-url and --oidc-client-id. If they agree: ${fix}`,
    });
  }
  if (facts.kind === 'eks') {
    return new KubecredError('eks-token-rejected', 'the server refuses this EKS token, which has not expired', {
      origin,
      evidence: [
        'Most likely your IAM identity has no access entry in this cluster, or the token was made for another cluster name',
      ],
      fix: 'See who you are to AWS, and whether the cluster lists you:\n  aws sts get-caller-identity\n  aws eks list-access-entries --cluster-name CLUSTER',
    });
  }
  return new KubecredError('unauthorized', 'the server refuses the token, and does not say why', {
    origin,
    evidence: [
      'The token itself shows nothing',
      "Most likely it has expired, was revoked, or is for another cluster. The API server's log says which",
    ],
    fix,
  });
}

async function explainCertificate(
  chain: readonly [X509Certificate, ...X509Certificate[]],
  state: CheckState,
): Promise<KubecredError> {
  const [leaf] = chain;
  const { endpoint, auth } = state.target;
  const { origin } = auth;
  const fix = renewCertificate(leaf, state);
  const whose = `It is ${describeCertificate(leaf)}`;
  if (!isForClients(leaf)) {
    return new KubecredError(
      'client-certificate-wrong-usage',
      'the certificate was not issued for client authentication',
      {
        origin,
        evidence: [whose, "Its extended key usage lacks clientAuth, as a server's does"],
        fix,
      },
    );
  }
  const source = endpoint.certificateAuthority;
  const authorities = source ? parseCertificates((await loadTrust(source, state.host)).anchors.join('')) : [];
  if (authorities.some((authority) => chain.some((certificate) => certificate.verify(authority.publicKey)))) {
    return new KubecredError(
      'client-certificate-rejected',
      "the server refuses the client certificate, although the cluster's CA signed it",
      {
        origin,
        evidence: [whose, "Most likely the server's --client-ca-file holds another CA. Its log says"],
        fix,
      },
    );
  }
  const names = authorities.map(({ subject }) => formatName(subject));
  return new KubecredError(
    'client-certificate-untrusted',
    'the server refuses the client certificate, which another authority signed',
    {
      origin,
      evidence: [
        whose,
        ...(source
          ? [
              `The cluster's CA is ${listNames(names)}${names.includes(formatName(leaf.issuer)) ? ', with the same name and another key' : ''}`,
            ]
          : []),
        'Most likely it is for another cluster, or this one was recreated. A cluster may have a separate CA for clients, though',
      ],
      fix,
    },
  );
}

/** Says what a refused credential itself shows. A token comes first: beside a good certificate it would not be refused. */
async function explainCredential(credential: Credential, state: CheckState): Promise<KubecredError | undefined> {
  const { token, certificate, basic } = credential;
  if (token) return damagedTokenError(credential, state) ?? explainToken(token.reveal(), state);
  const [leaf, ...issuers] = parseCertificates(certificate?.cert ?? '');
  if (leaf) return explainCertificate([leaf, ...issuers], state);
  if (!basic) return undefined;
  return new KubecredError('unauthorized', 'the server refuses the user name and password', {
    origin: state.target.auth.origin,
    evidence: ['Kubernetes itself has accepted no password since 1.19'],
    fix: 'Use a token, a client certificate or an exec plugin.',
  });
}

/** Nothing, if no credential was sent. */
export async function explainUnauthorized(
  credential: Credential,
  state: CheckState,
  status: number,
): Promise<KubecredError | undefined> {
  const error = await explainCredential(credential, state);
  if (!error) return undefined;
  const { code, message, fix, origin, evidence } = error;
  return new KubecredError(code, message, {
    fix,
    origin,
    evidence: [`The server answered ${status}, which it never explains`, ...evidence],
  });
}
