import { statusError } from '../../client/status.js';
import { KubecredError } from '../../core/error.js';
import { createCredentials } from '../../credentials/methods.js';
import { relayedError } from '../../kube/gateway-error.js';
import type { Marker } from '../../kubeconfig/marker.js';
import { formatAddress } from '../../transport/address.js';
import { resolveRoute } from '../../transport/route.js';
import type { CheckState } from '../check.js';
import { createFixedSession, tryHandshake } from '../evidence/session.js';
import { type Review, reviewSelf } from '../identity/review.js';
import { attempt } from '../result.js';
import { adviseSandboxRuntime } from './sandbox-runtime.js';

// The gateway logs in and connects before it answers, and gives up on a connection after 30 s.
const GATEWAY_TIMEOUT_MS = 45_000;

export function nameGateway({ by }: Marker): string {
  return by === 'agent' ? 'the kubecred agent' : 'the gateway of kubecred run';
}

function stoppedError({ target: { endpoint }, host }: CheckState, marker: Marker): KubecredError {
  const route = resolveRoute(endpoint, host);
  const inSandbox = adviseSandboxRuntime(route, host);
  const details = {
    origin: endpoint.origin,
    evidence: [`This kubeconfig leads to ${nameGateway(marker)}, and nothing answers at ${formatAddress(route)}`],
  };
  return marker.by === 'agent'
    ? new KubecredError('agent-not-running', 'the kubecred agent is not running, or cannot be reached from here', {
        ...details,
        fix:
          inSandbox ??
          'Start it. A sandbox has to share the network of the machine where it runs:\n  kubecred agent start',
      })
    : new KubecredError(
        'gateway-not-running',
        'the kubecred run that wrote this kubeconfig has ended, or cannot be reached from here',
        {
          ...details,
          fix:
            inSandbox ??
            'This kubeconfig works only while that command runs. Start the program under kubecred run again, or use the original kubeconfig. A container needs --network host, or run --listen.',
        },
      );
}

/** Whether it listens. It sends no request, so it starts no login. */
export async function findStopped(state: CheckState, marker: Marker): Promise<KubecredError | undefined> {
  return (await tryHandshake(state, { insecure: true })) ? undefined : stoppedError(state, marker);
}

/** The error that the gateway itself reports. Its text came over the network, so all of it is quoted. */
function reportedError(refusal: KubecredError, marker: Marker): KubecredError | undefined {
  const relayed = relayedError(refusal);
  if (!relayed) return undefined;
  const said = [...relayed.evidence, ...`fix: ${relayed.fix}`.split('\n')].map(
    (line) => `The gateway said: ${line.trim()}`,
  );
  const outside = marker.by === 'agent' ? 'the agent runs' : 'kubecred run was started';
  return new KubecredError(relayed.code, `${nameGateway(marker)} reports: ${relayed.message}`, {
    evidence: said,
    fix: `Follow the gateway's advice above, in the shell where ${outside}. For a full diagnosis, run kubecred doctor there.`,
  });
}

/** Asks through the gateway who the caller is, as kubectl would. Learns `credential`, which is only the gateway's secret. */
export async function reviewThroughGateway(state: CheckState, marker: Marker): Promise<Review | KubecredError> {
  const { target, host, options } = state;
  state.onProgress({ message: `asking ${nameGateway(marker)}` });
  const withLongerLimit = { ...state, timeout: options.requestTimeout || GATEWAY_TIMEOUT_MS };
  const cache = createCredentials(state.method, target, host);
  return attempt(async () => {
    state.credential = await cache.get(options.signal);
    const session = createFixedSession(withLongerLimit, state.credential);
    const review = await reviewSelf(withLongerLimit, session).finally(() => session.close());
    const { status, body } = review.answer;
    if (review.kind !== 'error') return review;
    const refusal = statusError(session, status, body);
    return reportedError(refusal, marker) ?? (status === 401 ? upstreamRefusal(marker) : refusal);
  }).finally(() => cache.close());
}

function upstreamRefusal(marker: Marker): KubecredError {
  return new KubecredError('unauthorized', `the server refuses the credential that ${nameGateway(marker)} sends`, {
    evidence: ['That credential cannot be seen from here'],
    fix: 'Outside the sandbox, with the original kubeconfig, run:\n  kubecred doctor',
  });
}
