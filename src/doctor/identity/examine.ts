import type { ApiAnswer } from '../../kube/api.js';
import type { Session } from '../../client/session.js';
import { statusError } from '../../client/status.js';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { grantCommands } from '../binding.js';
import { examineClock } from '../clock.js';
import { type Claim, fail, pass, skip, warn } from '../finding.js';
import type { Ledger } from '../ledger.js';
import { attempt, failure, hopOf } from '../observation.js';
import type { Visit } from '../visit.js';
import { ANONYMOUS, explainAnonymous } from './anonymous.js';
import { type Review, reviewSelf } from './review.js';
import { explainUnauthorized } from './unauthorized.js';

export interface Verdict {
  /** Further requests will be judged on their merits. */
  readonly accepted: boolean;
  readonly username?: string;
}

function describe(
  username: string,
  groups: readonly string[],
  { expiresAt }: Credential,
  { host, target }: Visit,
): Claim {
  const until = expiresAt ? ` until ${formatMoment(expiresAt, host.clock.now())}` : ', with no stated expiry';
  const evidence = groups.length > 0 ? [`Your groups: ${listNames(groups, 20)}`] : [];
  return pass(`you ${target.auth.impersonation ? 'act as' : 'are'} ${quote(username)}${until}`, evidence);
}

function refuseImpersonation(username: string, said: string): Claim {
  const [, name, resource = 'users', group = '', namespace] =
    /^[\w.]+ "(.*)" is forbidden: .* resource "([\w/.%-]+)" in API group "([\w.]*)"(?: in the namespace "(.*)")?/.exec(
      said,
    ) ?? [];
  const right = { verb: 'impersonate', resource, group };
  return failure(
    'impersonation-forbidden',
    `${quote(username)} may not impersonate ${name ? quote(name) : 'that identity'}`,
    {
      evidence: [`The server said: ${said}`],
      fix: `Leave out --as, or "as:" in the kubeconfig. Or an administrator can allow it, which gives you all the rights of that identity:\n${grantCommands(username, right, namespace, name)}`,
    },
  );
}

function notApiServer({ status, headers }: ApiAnswer, { target: { endpoint } }: Visit): Claim {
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
  visit: Visit,
  session: Session,
  ledger: Ledger,
): Promise<Claim> {
  const wantsTls =
    answer.status === 400 &&
    /HTTP request (?:was sent )?to (?:an )?HTTPS/.test(answer.body.toString('latin1', 0, 4096));
  if (!wantsTls && answer.status !== 401 && kind !== 'unauthenticated')
    return fail(statusError(session, answer.status, answer.body));
  // One cause is one failure.
  if (ledger.expectsRefusal())
    return skip(wantsTls ? 'the server wants https, as said above' : 'the server refuses that credential');
  const { origin } = visit.target.endpoint;
  if (wantsTls)
    return failure('tls-required', 'the server speaks TLS, and was addressed with plain http', {
      origin,
      fix: 'Write the server address with https://.',
    });
  const error = await explainUnauthorized(credential, visit, answer.status);
  return error
    ? fail(error)
    : failure('unauthorized', `the server wants a credential (${answer.status}), and none was sent`, {
        origin,
        fix: 'Give the context a user with a credential, and the server an https:// address.',
      });
}

export async function examineIdentity(
  visit: Visit,
  session: Session,
  credential: Credential,
  ledger: Ledger,
): Promise<Verdict> {
  visit.onProgress({ message: 'asking the server who you are' });
  const asked = visit.host.clock.now();
  const review = await attempt(() => reviewSelf(visit, session));
  if (review instanceof KubecredError) {
    // In TLS 1.3 a server's refusal of the client's certificate comes only with the first answer.
    ledger.add(hopOf(review, 'identity'), fail(review));
    return { accepted: false };
  }
  ledger.add('tls', ...examineClock(review.answer, asked, visit.host));
  switch (review.kind) {
    case 'named': {
      const { username, groups, isAllowed } = review;
      const isAnonymous = username === ANONYMOUS && visit.target.auth.impersonation?.user !== ANONYMOUS;
      const judge = isAllowed ? warn : fail;
      ledger.add(
        'identity',
        isAnonymous ? judge(explainAnonymous(credential, visit)) : describe(username, groups, credential, visit),
      );
      return { accepted: isAllowed || !isAnonymous, username };
    }
    case 'not-impersonated': {
      const { username, said } = review;
      if (username === ANONYMOUS) ledger.add('identity', fail(explainAnonymous(credential, visit)));
      else {
        ledger.add('identity', describe(username, [], credential, { ...visit, target: { ...visit.target, auth: {} } }));
        ledger.add('permission', refuseImpersonation(username, said));
        ledger.add('kubelet', skip('not checked, since every request is refused'));
      }
      return { accepted: false, username };
    }
    case 'unnamed':
      ledger.add('identity', skip('the server lets you in, but before Kubernetes 1.27 cannot say as whom'));
      return { accepted: true };
    case 'not-kubernetes':
      ledger.add('identity', notApiServer(review.answer, visit));
      return { accepted: false };
    default:
      ledger.add('identity', await explainRefusal(review, credential, visit, session, ledger));
      return { accepted: false };
  }
}
