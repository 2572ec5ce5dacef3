import type { Session } from '../../client/session.js';
import { statusError } from '../../client/status.js';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { grantAll } from '../permission/binding.js';
import { examineClock } from '../tls/clock.js';
import { attempt, fail, failure, hopOf, pass, type Result, skip, warn } from '../result.js';
import { createFixedSession } from '../evidence/session.js';
import type { CheckState } from '../check.js';
import { useHttps } from '../trial/candidates.js';
import { withTrial } from '../trial/trial.js';
import { ANONYMOUS } from '../evidence/username.js';
import { explainAnonymous } from './anonymous.js';
import { explainAnswer, notApiServerError } from './foreign.js';
import type { IdentityState } from './refusal.js';
import { type Review, reviewSelf } from './review.js';
import { explainUnauthorized } from './explain.js';

function describe(
  username: string,
  groups: readonly string[],
  { expiresAt }: Credential,
  { host, target }: CheckState,
): Result {
  const until = expiresAt ? ` until ${formatMoment(expiresAt, host.clock.now())}` : ', with no stated expiry';
  const evidence = groups.length > 0 ? [`Your groups: ${listNames(groups, 20)}`] : [];
  return pass(`you ${target.auth.impersonation ? 'act as' : 'are'} ${quote(username)}${until}`, evidence);
}

function refuseImpersonation(username: string, said: string, { host }: CheckState): Result {
  const [, name, resource = 'users', group = '', namespace] =
    /^[\w.]+ "(.*)" is forbidden: .* resource "([\w/.%-]+)" in API group "([\w.]*)"(?: in the namespace "(.*)")?/.exec(
      said,
    ) ?? [];
  const right = { verb: 'impersonate', resource, group };
  return failure(
    'impersonation-forbidden',
    `${quote(username)} is not allowed to impersonate ${name ? quote(name) : 'that identity'}`,
    {
      evidence: [`The server said: ${said}`],
      fix: `Leave out --as, or "as:" in the kubeconfig. Or an administrator can allow it:\n${grantAll(host, username, [{ right, namespace, name }])}`,
    },
  );
}

async function explainRefusal(
  { answer, kind }: Review,
  state: IdentityState,
  session: Session,
  asked: number,
): Promise<Result> {
  const error = statusError(session, answer.status, answer.body);
  const wantsTls = error.code === 'tls-required';
  if (!wantsTls && answer.status !== 401 && kind !== 'unauthenticated') {
    return explainAnswer(error, state, answer);
  }
  // One cause is one failure.
  if (state.results.some(({ unlessAccepted }) => unlessAccepted)) {
    return skip(wantsTls ? 'the server wants https, as said above' : 'the server refuses that credential');
  }
  if (!wantsTls) return explainUnauthorized(state, answer, asked);
  const { fix, adjustment } = useHttps(state);
  return withTrial({ ...fail(error), fix }, adjustment, state, error.fix);
}

async function judge(review: Review, state: IdentityState, session: Session, asked: number): Promise<Result[]> {
  const { credential, target } = state;
  if ('username' in review) state.username = review.username;
  switch (review.kind) {
    case 'named': {
      const { username, groups, isAllowed } = review;
      const isAnonymous = username === ANONYMOUS && target.auth.impersonation?.user !== ANONYMOUS;
      state.groups = groups;
      if (isAllowed || !isAnonymous) state.session = session;
      if (!isAnonymous) return [describe(username, groups, credential, state)];
      return [(isAllowed ? warn : fail)(explainAnonymous(credential, state))];
    }
    case 'not-impersonated':
      if (review.username === ANONYMOUS) return [fail(explainAnonymous(credential, state))];
      return [
        describe(review.username, [], credential, { ...state, target: { ...target, auth: {} } }),
        { ...refuseImpersonation(review.username, review.said, state), hop: 'permission' },
        { ...skip('not checked, since every request is refused'), hop: 'kubelet' },
      ];
    case 'unnamed':
      state.session = session;
      return [skip('the server accepts you, but before Kubernetes 1.27 cannot say as whom')];
    case 'not-kubernetes':
      return [await explainAnswer(notApiServerError(review.answer, state), state, review.answer)];
    default:
      return [await explainRefusal(review, state, session, asked)];
  }
}

/** Asks the server who the caller is. Learns `username` and `session`. */
export async function checkIdentity(state: IdentityState): Promise<Result[]> {
  state.onProgress({ message: 'asking the server who you are' });
  const session = createFixedSession(state, state.credential);
  const asked = state.host.clock.now();
  try {
    const review = await attempt(() => reviewSelf(state, session));
    // In TLS 1.3 a server's refusal of the client's certificate comes only with the first answer.
    if (review instanceof KubecredError)
      return [{ ...(await explainAnswer(review, state)), hop: hopOf(review, 'identity') }];
    return [...examineClock(review.answer, asked, state.host), ...(await judge(review, state, session, asked))];
  } finally {
    if (!state.session) await session.close();
  }
}
