// The API server never says why it refuses a credential, so every explanation comes from the credential itself, the
// stanza and shell that produced it, and the answer's headers.
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { ApiAnswer } from '../../kube/api.js';
import { parseCertificates } from '../../pki/certificates.js';
import { damagedTokenError } from '../credential/damage.js';
import { adviseOnToken } from '../credential/renewal.js';
import { restoreToken } from '../credential/restore.js';
import { readToken } from '../credential/token.js';
import { describeVariables, overriddenProfile } from '../credential/variables.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { lifetimeOf } from '../../credentials/expiry.js';
import { gather, wrongPort } from '../network/address.js';
import type { Result } from '../result.js';
import { clockError, dateOf } from '../tls/clock.js';
import { refusedCertificate } from './certificate.js';
import type { IdentityState, Refusal } from './refusal.js';
import { otherAccount, refusedAccountToken, refusedByRancher, refusedJwt, refusedOpaqueToken } from './token.js';
import { refusedEksToken } from './eks.js';

function damagedToken({ state }: Refusal): Explanation | undefined {
  const error = damagedTokenError(state.credential, state);
  if (!error) return undefined;
  const restored = restoreToken(state);
  const otherwise = restored && adviseOnToken(restored.adjustment.token ?? '', state);
  return { code: error.code, summary: error.message, evidence: error.evidence, fix: error.fix, ...restored, otherwise };
}

function loginInFront({ answer: { headers } }: Refusal): Explanation | undefined {
  const isPage = headers['content-type']?.includes('html');
  if (!isPage && !/^(?:Basic|Negotiate|NTLM)\b/i.test(headers['www-authenticate'] ?? '')) return undefined;
  return {
    summary: 'a proxy in front of the API server wants a login of its own',
    evidence: [
      `The answer is ${isPage ? 'a web page' : 'a request for a password'}${headers.server ? ` from ${quote(String(headers.server))}` : ''}, and not a Kubernetes Status`,
    ],
    fix: "Use the API server's own address, or have the proxy pass requests with a bearer token through to it.",
  };
}

function wrongClock({ state, answer, asked, token, chain: [leaf] }: Refusal): Explanation | undefined {
  const [skew, theirs] = [clockError(answer, asked, state.host), dateOf(answer)];
  const { startsAt, expiresAt } = token?.facts ?? (leaf ? lifetimeOf(leaf) : {});
  const isEarly = theirs && startsAt && startsAt > theirs;
  if (!skew || !theirs || !(isEarly || (expiresAt && expiresAt < theirs))) return undefined;
  return {
    summary: `by the server's clock the credential ${isEarly ? 'is not valid yet' : 'has expired'}`,
    evidence: [
      `It is valid ${isEarly ? 'from' : 'until'} ${formatMoment((isEarly ? startsAt : expiresAt) ?? theirs, theirs.getTime())}`,
    ],
    fix: skew.fix,
  };
}

function password({ state }: Refusal): Explanation {
  return state.credential.basic
    ? {
        summary: 'the server refuses the user name and password',
        evidence: ['Kubernetes itself has accepted no password since 1.19'],
        fix: 'Use a token, a client certificate or an exec plugin.',
      }
    : {
        summary: 'the server wants a credential, and none was sent',
        fix: 'Give the context a user with a credential, and the server an https:// address.',
      };
}

/** A token comes before a certificate: beside a good certificate it would not be refused. */
const EXPLANATIONS: readonly Explainer<Refusal>[] = [
  loginInFront,
  // A kubelet answers 401 too.
  (refusal) => (new URL(refusal.route.endpoint.server).port ? wrongPort(refusal) : undefined),
  damagedToken,
  wrongClock,
  ({ state }) => overriddenProfile(state),
  refusedByRancher,
  refusedEksToken,
  refusedAccountToken,
  refusedJwt,
  otherAccount,
  refusedOpaqueToken,
  refusedCertificate,
  password,
];

const CODES = {
  'service-account': 'service-account-token-rejected',
  jwt: 'oidc-token-rejected',
  eks: 'eks-token-rejected',
  opaque: 'unauthorized',
} as const;

export function explainUnauthorized(state: IdentityState, answer: ApiAnswer, asked: number): Promise<Result> {
  const { credential, target } = state;
  const text = credential.token?.reveal();
  const token = text === undefined ? undefined : { text, facts: readToken(text) };
  const error = new KubecredError(CODES[token?.facts.kind ?? 'opaque'], 'the server refuses the credential', {
    origin: target.auth.origin ?? target.endpoint.origin,
    evidence: [`The server answered ${answer.status}, which it never explains`, ...describeVariables(state)],
    fix: 'Log in again.',
  });
  const chain = parseCertificates(credential.certificate?.cert ?? '');
  return explain(EXPLANATIONS, { ...gather(error, state), state, answer, asked, token, chain });
}
