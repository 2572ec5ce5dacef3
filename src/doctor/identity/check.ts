import type { ApiAnswer } from '../../kube/api.js';
import type { Session } from '../../client/session.js';
import { statusError } from '../../client/status.js';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { grantCommands } from '../permission/binding.js';
import { examineClock } from '../tls/clock.js';
import { attempt, fail, failure, hopOf, pass, type Result, skip, warn } from '../result.js';
import { createFixedSession } from '../evidence/session.js';
import type { CheckState, ContextFacts } from '../check.js';
import { ANONYMOUS, explainAnonymous } from './anonymous.js';
import { type Review, reviewSelf } from './review.js';
import { explainUnauthorized } from './unauthorized.js';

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

function refuseImpersonation(username: string, said: string): Result {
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
      fix: `Leave out --as, or "as:" in the kubeconfig. Or an administrator can allow it, which gives you all the rights of that identity:\n${grantCommands(username, right, namespace, name)}`,
    },
  );
}

function notApiServer({ status, headers }: ApiAnswer, { target: { endpoint } }: CheckState): Result {
  const { pathname } = new URL(endpoint.server);
  return failure('not-api-server', `${endpoint.server} does not answer as a Kubernetes API server`, {
    origin: endpoint.origin,
    evidence: [
      `It answered ${status} with ${headers['content-type'] ?? 'no content type'}`,
      ...(pathname === '/' ? [] : [`The path ${pathname} is put before that of every request`]),
    ],
    fix: `${pathname === '/' ? '' : 'Remove that path, unless a proxy needs it. '}Put the API server's own address in server: not that of a dashboard, an ingress or a login page.`,
  });
}

async function explainRefusal(
  { answer, kind }: Review,
  credential: Credential,
  state: CheckState,
  session: Session,
): Promise<Result> {
  const wantsTls =
    answer.status === 400 &&
    /HTTP request (?:was sent )?to (?:an )?HTTPS/.test(answer.body.toString('latin1', 0, 4096));
  if (!wantsTls && answer.status !== 401 && kind !== 'unauthenticated')
    return fail(statusError(session, answer.status, answer.body));
  // One cause is one failure.
  if (state.results.some(({ unlessAccepted }) => unlessAccepted))
    return skip(wantsTls ? 'the server wants https, as said above' : 'the server refuses that credential');
  const { origin } = state.target.endpoint;
  if (wantsTls)
    return failure('tls-required', 'the server speaks TLS, and was addressed with plain http', {
      origin,
      fix: 'Write the server address with https://.',
    });
  const error = await explainUnauthorized(credential, state, answer.status);
  return error
    ? fail(error)
    : failure('unauthorized', `the server wants a credential (${answer.status}), and none was sent`, {
        origin,
        fix: 'Give the context a user with a credential, and the server an https:// address.',
      });
}

type State = CheckState<ContextFacts | 'credential'>;

async function judge(review: Review, state: State, session: Session): Promise<Result[]> {
  const { credential, target } = state;
  if ('username' in review) state.username = review.username;
  switch (review.kind) {
    case 'named': {
      const { username, groups, isAllowed } = review;
      const isAnonymous = username === ANONYMOUS && target.auth.impersonation?.user !== ANONYMOUS;
      if (isAllowed || !isAnonymous) state.session = session;
      if (!isAnonymous) return [describe(username, groups, credential, state)];
      return [(isAllowed ? warn : fail)(explainAnonymous(credential, state))];
    }
    case 'not-impersonated':
      if (review.username === ANONYMOUS) return [fail(explainAnonymous(credential, state))];
      return [
        describe(review.username, [], credential, { ...state, target: { ...target, auth: {} } }),
        { ...refuseImpersonation(review.username, review.said), hop: 'permission' },
        { ...skip('not checked, since every request is refused'), hop: 'kubelet' },
      ];
    case 'unnamed':
      state.session = session;
      return [skip('the server accepts you, but before Kubernetes 1.27 cannot say as whom')];
    case 'not-kubernetes':
      return [notApiServer(review.answer, state)];
    default:
      return [await explainRefusal(review, credential, state, session)];
  }
}

/** Asks the server who the caller is. Learns `username` and `session`. */
export async function checkIdentity(state: State): Promise<Result[]> {
  state.onProgress({ message: 'asking the server who you are' });
  const session = createFixedSession(state, state.credential);
  const asked = state.host.clock.now();
  try {
    const review = await attempt(() => reviewSelf(state, session));
    // In TLS 1.3 a server's refusal of the client's certificate comes only with the first answer.
    if (review instanceof KubecredError) return [{ ...fail(review), hop: hopOf(review, 'identity') }];
    return [...examineClock(review.answer, asked, state.host), ...(await judge(review, state, session))];
  } finally {
    if (!state.session) await session.close();
  }
}
