import { randomBytes } from 'node:crypto';
import { requestTimeoutError } from '../../client/follow.js';
import { KubecredError } from '../../core/error.js';
import { readUpTo } from '../../core/streams.js';
import { withDeadline } from '../../core/wait.js';
import { apiPath } from '../../kube/api.js';
import { formatAddress } from '../../transport/address.js';
import type { Reply } from '../../transport/exchange.js';
import type { SessionState } from '../check.js';
import { proxyNameOf } from '../identity/foreign.js';
import { attempt, fail, pass, type Result, skip, warn } from '../result.js';
import { parseName } from './name.js';

const TOPIC = 'upgrade';

interface Attempt extends Pick<Reply, 'status' | 'headers'> {
  readonly text: string;
}

interface Outcome {
  readonly arrived: boolean;
  readonly answer: Attempt;
  readonly evidence: string;
}

async function tryUpgrade(
  { session, timeout, options }: SessionState,
  path: string,
  protocol?: string,
): Promise<Attempt | undefined> {
  const headers = {
    connection: 'Upgrade',
    upgrade: 'websocket',
    'sec-websocket-version': '13',
    'sec-websocket-key': randomBytes(16).toString('base64'),
    'sec-websocket-protocol': protocol,
    // The API server's WebSocket library refuses a handshake without one.
    origin: session.route.origin,
  };
  const timedOut = (): Error => requestTimeoutError(session.route, timeout);
  const answer = await attempt(() =>
    withDeadline(timeout, timedOut, options.signal, async (signal) => {
      const reply = await session.request({ method: 'GET', path, headers, signal });
      try {
        const text = reply.status >= 400 ? (await readUpTo(reply.body, 4096)).bytes.toString() : '';
        return { status: reply.status, headers: reply.headers, text };
      } finally {
        reply.socket?.destroy();
        reply.body.destroy();
      }
    }),
  );
  return answer instanceof KubecredError ? undefined : answer;
}

/** An exec with no command, in a protocol that nothing speaks. The API server looks for the upgrade before either. */
async function throughExec(state: SessionState, pod: string): Promise<Outcome | undefined> {
  const [name = '', namespace = state.target.namespace] = parseName(pod, 'pod').reverse();
  const path = `${apiPath`/api/v1/namespaces/${namespace}/pods/${name}/exec`}?stdout=true`;
  const answer = await tryUpgrade(state, path, 'none.kubecred');
  if (!answer?.text.includes('Upgrade request required')) return undefined;
  return {
    arrived: false,
    answer,
    evidence: 'An exec with no command was sent as an upgrade, and the API server said: Upgrade request required',
  };
}

/** A watch that matches nothing. The API server turns it into a WebSocket, with no kubelet involved. */
async function throughWatch(state: SessionState): Promise<Outcome | undefined> {
  const query = 'watch=true&timeoutSeconds=1&fieldSelector=metadata.name%3Dkubecred-doctor-no-such-pod';
  const answer = await tryUpgrade(state, `${apiPath`/api/v1/namespaces/${state.target.namespace}/pods`}?${query}`);
  const isRefusedOnTheWay = answer && [400, 403, 426, 501].includes(answer.status) && !answer.text.includes('"Status"');
  if (!answer || !(answer.status === 101 || answer.status === 200 || isRefusedOnTheWay)) return undefined;
  const arrived = answer.status === 101;
  return {
    arrived,
    answer,
    evidence: `A watch was sent as a WebSocket upgrade, and the answer was ${answer.status}${arrived ? '' : ', not 101'}`,
  };
}

function upgradeDroppedError(state: SessionState, answer: Pick<Reply, 'headers'>, evidence: string): KubecredError {
  const name = proxyNameOf(answer);
  const proxy = `the reverse proxy${name ? ` ${name}` : ''} at ${formatAddress(state.session.route)}`;
  return new KubecredError(
    'upgrade-dropped',
    `${proxy} drops the Upgrade header, so exec, attach, cp and port-forward fail`,
    {
      origin: state.target.endpoint.origin,
      evidence: [evidence, 'Your login is fine, and other requests get through'],
      fix: [
        "Use the API server's own address, or have the proxy pass TCP through, or have it pass upgrades on. In Envoy, list websocket and spdy/3.1 in upgrade_configs. In nginx:",
        '  proxy_http_version 1.1;',
        '  proxy_set_header Upgrade $http_upgrade;',
        '  proxy_set_header Connection "upgrade";',
      ].join('\n'),
    },
  );
}

/** For a request of a command. */
export function explainDroppedUpgrade(state: SessionState, answer: Pick<Reply, 'headers'>, evidence: string): Result {
  return { ...fail(upgradeDroppedError(state, answer, evidence)), hop: 'kubelet', restates: ['kubelet'], topic: TOPIC };
}

/**
 * exec, attach, cp and port-forward switch protocols, which a reverse proxy has to pass on. Logs do not. Unless the
 * user asks about a pod or a stream, this is tried only once a kubelet has answered, and is only a warning. The exec is
 * for a caller who asks about both, and is not allowed to watch pods.
 */
export async function checkUpgrade(state: SessionState): Promise<Result[]> {
  const { options, results } = state;
  const wantsStream = options.canI?.some((right) => /\/(?:exec|attach|portforward)$/i.test(right.trim()));
  const isAsked = wantsStream || options.pod !== undefined;
  if (!isAsked && !results.some(({ hop, status }) => hop === 'kubelet' && status === 'pass')) return [];
  state.onProgress({ message: 'trying to switch protocols, as exec does' });
  const outcome =
    (await throughWatch(state)) ?? (wantsStream && options.pod ? await throughExec(state, options.pod) : undefined);
  if (!outcome)
    return isAsked
      ? [skip('the upgrade that exec and port-forward need could not be tried', ['It takes the right to watch pods'])]
      : [];
  if (outcome.arrived)
    return isAsked
      ? [pass('the upgrade that exec and port-forward need reaches the API server', [outcome.evidence])]
      : [];
  return [{ ...(isAsked ? fail : warn)(upgradeDroppedError(state, outcome.answer, outcome.evidence)), topic: TOPIC }];
}
