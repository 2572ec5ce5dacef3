import { isAdmissionRefusal } from '../../client/answers.js';
import { statusError } from '../../client/status.js';
import { amend, KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import { programName } from '../../credentials/plugins.js';
import { relayedError } from '../../kube/gateway-error.js';
import { describeAccess } from '../../kube/rbac.js';
import { explainExtensionAnswer } from '../aggregation/check.js';
import type { CheckState, SessionState } from '../check.js';
import type { Hop } from '../finding.js';
import { proxyNameOf } from '../identity/foreign.js';
import { explainKubeletAnswer } from '../kubelet/check.js';
import { explainDroppedUpgrade } from '../kubelet/upgrade.js';
import { explainDenial, explainImpersonatedDenial } from '../permission/explain.js';
import { fail, failure, hasFailed, hopOf, pass, type Result, safeText, skip } from '../result.js';
import { bodyOf, type CommandOutcome, findCause, listOpenFailures, messageOf, type WatchedRequest } from './outcome.js';
import { listOtherNeeds, readRefusal } from './rights.js';

const BEFORE_RIGHTS: readonly Hop[] = ['kubeconfig', 'credential', 'network', 'tls', 'identity'];
const WENT_ON = 'The command printed this failure and sent further requests, so that this ended it is a guess';

function describeRequest({ access, method, path, upgrade }: WatchedRequest): string {
  const protocol = upgrade ? (/^websocket$/i.test(upgrade) ? 'a WebSocket' : upgrade) : 'HTTP';
  return `${access ? describeAccess(access) : `${method} ${quote(path.replace(/\?.*/s, ''))}`}, over ${protocol}`;
}

async function explainRights(
  state: SessionState,
  outcome: CommandOutcome,
  request: WatchedRequest,
  error: KubecredError,
): Promise<Result | undefined> {
  const refusal = readRefusal(request);
  if (!refusal) return undefined;
  const { username, right, namespace, name, reason } = refusal;
  const { verb, resource, group = '', subresource = '' } = right;
  const access = resource.startsWith('/')
    ? { verb, path: resource }
    : { verb, resource, group, subresource, name: name ?? '', namespace: namespace ?? '' };
  const others = await listOtherNeeds(state, outcome, refusal, request.context);
  const opensWebSocket = verb === 'get' && /^(?:exec|attach|portforward)$/.test(subresource);
  const denied = new KubecredError(
    verb === 'impersonate' ? 'impersonation-forbidden' : error.code,
    `${quote(username)} is not allowed to ${describeAccess(access)}`,
    {
      evidence: [
        ...(reason ? [`The authorizer said: ${reason}`] : []),
        ...(namespace && namespace !== state.target.namespace
          ? [
              `The context's namespace is ${quote(state.target.namespace)}. The command, or an object that it sends, names ${quote(namespace)}`,
            ]
          : []),
        ...(opensWebSocket ? ['A WebSocket is opened with GET, so it needs get as well as create'] : []),
      ],
      fix: 'An administrator can grant what the command needs:',
    },
  );
  // With --as, the refusal is about someone else than the examination is.
  const explain = username === state.username ? explainDenial : explainImpersonatedDenial;
  return {
    ...(await explain({ error: denied, state: { ...state, username }, ...refusal, others })),
    hop: 'permission',
  };
}

/** The API server has just answered doctor at this address, and its own errors are a Status or plain text. */
function explainIntermediary(state: SessionState, request: WatchedRequest, error: KubecredError): Result | undefined {
  const { headers = {}, status, upgrade, access } = request;
  const isProxied = access && 'subresource' in access && access.subresource === 'proxy';
  const name = proxyNameOf({ headers });
  const isForeign =
    messageOf(request).startsWith('<') || (name !== undefined && !error.details.reason && status !== 404);
  if (isProxied || !isForeign) return undefined;
  if (upgrade) {
    const said = error.details.message ? `: ${printable(error.details.message, 200)}` : '';
    return explainDroppedUpgrade(state, { headers }, `It answered ${status} itself${said}`);
  }
  const remedy =
    status === 413
      ? 'Raise its limit for a body (nginx: client_max_body_size)'
      : status === 504 || status === 524
        ? 'Raise its time limit (nginx: proxy_read_timeout)'
        : 'Have it pass this path and method on to the API server';
  const result = failure(
    'not-api-server',
    `a proxy or firewall${name ? ` (${name})` : ''} in front of the API server answered ${status}`,
    {
      evidence: [...error.evidence, 'Other requests reach the API server, which accepts your login'],
      fix: `${remedy}, or use the API server's own address.`,
    },
  );
  return { ...result, hop: 'network' };
}

/** An answer that is about the object, or that no hop explains. */
function explainOther(request: WatchedRequest, error: KubecredError): Result {
  const { status = 500 } = request;
  if (isAdmissionRefusal(messageOf(request)))
    return fail(amend(error, { evidence: ['Your login and your rights let the request through'] }));
  if (status === 401) return { ...fail(error), hop: 'identity' };
  if (status === 403) return { ...fail(error), hop: error.details.reason ? 'permission' : 'network' };
  const isAboutObject = status < 500 && error.details.reason;
  return fail(
    amend(error, { evidence: isAboutObject ? ['The API server accepted your login, so the cause is not access'] : [] }),
  );
}

async function explainRequest(state: SessionState, outcome: CommandOutcome, request: WatchedRequest): Promise<Result> {
  const { status = 500, access, upgrade, headers = {} } = request;
  const body = bodyOf(request);
  const error = statusError(state.session, status, body, request.path);
  // This shell's own gateway, such as the agent under a limit.
  const relayed = relayedError(error);
  if (relayed) return { ...fail(relayed), hop: status === 403 ? 'permission' : hopOf(relayed, 'network') };
  if (upgrade && messageOf(request).includes('Upgrade request required')) {
    return explainDroppedUpgrade(state, { headers }, 'The API server said: Upgrade request required');
  }
  return (
    (await explainExtensionAnswer(state, request.path, status, messageOf(request))) ??
    (await explainRights(state, outcome, request, error)) ??
    (access && (await explainKubeletAnswer(state, access, status, body.toString()))) ??
    explainIntermediary(state, request, error) ??
    explainOther(request, error)
  );
}

function describeNoCause(outcome: CommandOutcome, ending: string, { results }: CheckState<never>): Result {
  const { requests, words } = outcome;
  if (requests.length === 0 && words.some((word) => /^(?:--kubeconfig|--server|--kube-apiserver)(?:=|$)/.test(word)))
    return skip(`${ending}, and could not be watched: give its kubeconfig or server to doctor, before the --`);
  if (hasFailed(results))
    return skip(`${ending}, and none of its requests was refused. A failure above can still be the cause`);
  if (requests.at(-1)?.path.includes('/selfsubjectaccessreviews'))
    return skip(`${ending} after it asked whether it has a right. To see why it lacks one, use --can-i`);
  if (requests.length === 0) {
    const evidence = ['A program that does not read KUBECONFIG cannot be watched'];
    return pass(`${ending} and sent no request through KUBECONFIG, so the cause is not access`, evidence);
  }
  if (/Metrics API not available|doesn't have a resource type|no matches for kind/.test(outcome.output)) {
    const cause = 'the cluster does not serve the API that it wants';
    return pass(
      `${ending}, since ${cause}, so the cause is not access. Check the name, and that its CRD or add-on, such as metrics-server, is installed`,
    );
  }
  const survived = listOpenFailures(outcome).slice(-5);
  const evidence = survived.map(
    (request) => `It went on after ${describeRequest(request)} (${request.status ?? request.error?.code})`,
  );
  const seen = survived.length > 0 ? 'no failed request ended it' : 'no request failed';
  return pass(`${ending}, but ${seen}, so the cause is not access: read its own output`, evidence);
}

/** Explains the request that made the command fail, at the hop that answered it. */
export async function checkWatchedCommand(state: CheckState<'command'>): Promise<Result[]> {
  const { command: outcome, config, selection, target, method, session } = state;
  const { words, requests } = outcome;
  const name = quote(programName(words[0] ?? ''));
  if (outcome.error) {
    const restates = outcome.error.code.startsWith('command-') ? [] : BEFORE_RIGHTS;
    return [{ ...fail(outcome.error), restates }, skip(`${name} was not started`)];
  }
  if (!outcome.failure)
    return [pass(`${name} succeeded, with ${requests.length} request${requests.length === 1 ? '' : 's'}`)];
  const ending = `${name} failed with ${outcome.failure}`;
  const cause = findCause(outcome);
  if (!cause) return [describeNoCause(outcome, ending, state)];
  const { request, isGuess } = cause;
  const answer = request.error ? 'got no answer' : `was answered ${request.status}`;
  const restatement = [
    `${ending} at this request, which ${answer}: ${describeRequest(request)}`,
    ...(isGuess ? [WENT_ON] : []),
  ];
  const occasion = restatement.map(safeText);
  if (request.error) {
    // A failure that did not keep doctor from logging in is another fault than this one.
    const restates = session ? [] : BEFORE_RIGHTS;
    return [{ ...fail(request.error), hop: hopOf(request.error, 'network'), restates, occasion }];
  }
  if (config && selection && target && method && session) {
    const result = await explainRequest({ ...state, config, selection, target, method, session }, outcome, request);
    return [{ ...result, occasion }];
  }
  const error = new KubecredError('api-error', `the server answered ${request.status}`, {
    fix: 'Correct the failure above.',
  });
  return [{ ...fail(error), restates: [...BEFORE_RIGHTS, 'permission'], occasion }];
}
