// An address that answers, but not with the API server's own answer.
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { ApiAnswer } from '../../kube/api.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { askAnonymously } from '../evidence/session.js';
import { gather, type RouteEvidence, type RouteState, wrongPort } from '../network/address.js';
import type { Result } from '../result.js';
import { changeServer } from '../trial/candidates.js';

interface AnswerEvidence extends RouteEvidence {
  readonly answer?: ApiAnswer;
}

/** The proxy that sent an answer, by its headers. */
export function proxyNameOf({ headers }: Pick<ApiAnswer, 'headers'>): string | undefined {
  const name = headers.server ?? headers.via;
  return name && quote(String(name));
}

async function strayPath({ error, state, route }: AnswerEvidence): Promise<Explanation | undefined> {
  if (error.code !== 'not-api-server' || !route.prefix) return undefined;
  const evidence = [`The path ${route.prefix} is put before that of every request`];
  const cluster = /^\/dashboard\/c\/([\w-]+)/.exec(route.prefix)?.[1];
  if (cluster) {
    const server = `${route.origin}/k8s/clusters/${cluster}`;
    return {
      ...changeServer(state, server, "the cluster's API address", "Use the cluster's API address"),
      cause: "that is a page of Rancher's dashboard",
      evidence,
    };
  }
  const root = await askAnonymously(state, '/version', { server: route.origin });
  if (!/"gitVersion"|"kind": ?"Status"/.test(root?.body.toString() ?? '')) {
    return { evidence, fix: `Remove that path, unless a proxy needs it. ${error.fix}`, isGuess: true };
  }
  return {
    evidence: [...evidence, 'Without it, Kubernetes answers'],
    ...changeServer(state, route.origin, 'the address without its path', 'Remove that path'),
  };
}

function noBackend({ error, answer }: AnswerEvidence): Explanation | undefined {
  // The API server's own errors are a Status, which has a reason.
  if (!answer || answer.status < 502 || error.details.reason) return undefined;
  const name = proxyNameOf(answer);
  return {
    summary: `a proxy or load balancer${name ? ` (${name})` : ''} cannot reach the API server`,
    evidence: [`It answered ${answer.status}`],
    fix: 'Your login was not checked. Have whoever runs that proxy check that the API server is up, and that the proxy reaches it with https on the right port.',
  };
}

function headerTooLarge({ error, answer, state }: AnswerEvidence): Explanation | undefined {
  const size = state.credential?.token?.reveal().length;
  if (!answer || !size || !(answer.status === 431 || /Header Or Cookie Too Large/.test(answer.body.toString())))
    return undefined;
  return { summary: `the token, of ${size} bytes, is too large for a proxy on the way`, fix: error.fix };
}

function blockedInFront({ error, answer }: AnswerEvidence): Explanation | undefined {
  if (error.code !== 'not-api-server' || answer?.status !== 403) return undefined;
  return {
    cause: 'a proxy or firewall in front of it refuses the request',
    fix: "Have this machine's address admitted there, or connect through the VPN that it admits. Otherwise check that server is the API server's own address.",
    isGuess: true,
  };
}

function loginPage({ error }: AnswerEvidence): Explanation | undefined {
  if (error.code !== 'redirect-refused') return undefined;
  return {
    evidence: ['An API server does not redirect this request. An access proxy does, to its login page'],
    fix: "Use the API server's own address, or the client or tunnel of that access proxy. If the cluster has moved, put its new address in server.",
  };
}

const EXPLANATIONS: readonly Explainer<AnswerEvidence>[] = [
  loginPage,
  headerTooLarge,
  strayPath,
  (evidence) => (evidence.error.code === 'not-api-server' ? wrongPort(evidence) : undefined),
  noBackend,
  blockedInFront,
  // The API server's own errors need no guess.
  ({ error, answer }) => ({ fix: error.fix, isGuess: answer !== undefined && !error.details.reason }),
];

export function notApiServerError(answer: ApiAnswer, { target: { endpoint } }: RouteState): KubecredError {
  const name = proxyNameOf(answer);
  return new KubecredError('not-api-server', `${endpoint.server} does not answer as a Kubernetes API server`, {
    origin: endpoint.origin,
    evidence: [
      `It answered ${answer.status} with ${answer.headers['content-type'] ?? 'no content type'}${name ? `, as ${name}` : ''}`,
    ],
    fix: "Put the API server's own address in server: not that of a dashboard, an ingress or a login page.",
  });
}

export function explainAnswer(error: KubecredError, state: RouteState, answer?: ApiAnswer): Promise<Result> {
  return explain(EXPLANATIONS, { ...gather(error, state), answer });
}
