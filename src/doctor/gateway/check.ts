import { amend, KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import type { Marker } from '../../kubeconfig/marker.js';
import { resolveRoute } from '../../transport/route.js';
import type { CheckState, ContextFacts } from '../check.js';
import { outlinePlugin } from '../credential/outline.js';
import type { Hop } from '../finding.js';
import { fail, hasFound, hopOf, pass, type Result, skip, warning } from '../result.js';
import { reviewThroughGateway, findStopped, nameGateway } from './probe.js';

type State = CheckState<ContextFacts | 'marker'>;

function hopOfGateway(error: KubecredError): Hop {
  if (error.code === 'unauthorized') return 'identity';
  return hopOf(error, /^(?:gateway-secret|agent-login)/.test(error.code) ? 'credential' : 'network');
}

/** A file that you do not trust can carry a marker too, so what its own entry would do is always shown. */
function describeOffline({ target: { endpoint, auth }, method, marker }: State): Result {
  const plugin = method.facts().stanza;
  return skip(`${nameGateway(marker)} is not contacted offline`, [
    `Using this kubeconfig sends requests to ${endpoint.server}${endpoint.proxyUrl ? ', through its proxy-url' : ''}`,
    ...(plugin ? outlinePlugin(plugin, plugin.command) : []),
    ...(auth.tokenFile ? [`It sends the content of ${auth.tokenFile} as a token`] : []),
  ]);
}

function whyOnlyGateway({ overridden, sources }: Marker): string {
  if (overridden) return 'Flags changed its login or its rights, so the original kubeconfig does not show them';
  return `The login behind it cannot be examined from here. It comes from ${sources.length > 0 ? listNames(sources) : 'no file'}`;
}

/** Stands in for the credential, network and TLS hops where the source is not examined. Learns `isConnected`. */
export async function checkThroughGateway(state: State): Promise<Result[]> {
  const { marker, target, host } = state;
  if (state.options.offline) return [describeOffline(state)];
  const review = (await findStopped(state, marker)) ?? (await reviewThroughGateway(state, marker));
  const gateway = nameGateway(marker);
  if (review instanceof KubecredError) {
    const hop = hopOfGateway(review);
    const others = (['credential', 'network', 'tls'] as const).filter((other) => other !== hop);
    return [
      { ...fail(amend(review, { evidence: [whyOnlyGateway(marker)] })), hop },
      ...others.map((other) => ({ ...skip(`only ${gateway} can check this`), hop: other })),
    ];
  }
  state.route = resolveRoute(target.endpoint, host);
  state.isConnected = true;
  return [
    { ...pass(`${gateway} logs in for you`, [whyOnlyGateway(marker)]), hop: 'credential' },
    pass(`${gateway} reaches ${marker.upstream?.server ?? 'the server'}`),
    { ...skip(`only ${gateway} sees the server's certificate`), hop: 'tls' },
  ];
}

/** After the source has been examined: whether the gateway gives kubectl what the source gave doctor. */
export async function compareGateway(state: State, source: CheckState<never>): Promise<Result[]> {
  const { marker } = state;
  if (state.options.offline) return [describeOffline(state)];
  const stopped = await findStopped(state, marker);
  if (stopped) return [fail(stopped)];
  const gateway = nameGateway(marker);
  // One cause is one failure, and a request would only start the failing login again.
  if (!source.session) return [];
  const review = await reviewThroughGateway(state, marker);
  if (review instanceof KubecredError) {
    if (hasFound(source.results, review.code)) return [];
    const fix =
      marker.by === 'agent'
        ? 'Have the agent log in again. If that does not help, restart it with kubecred agent restart:\n  kubecred login'
        : 'Start the command under kubecred run again.';
    return [
      {
        ...fail(amend(review, { evidence: ['Without the gateway, the same context works in this shell'], fix })),
        hop: hopOfGateway(review),
      },
    ];
  }
  const username = 'username' in review ? review.username : undefined;
  if (!username || !source.username || username === source.username || marker.overridden) {
    const limited = marker.overridden ? ', with its own limits on what you can do' : '';
    return [pass(`${gateway} forwards requests too${limited}`)];
  }
  const result = warning(
    'gateway-identity-differs',
    `through ${gateway} you are ${quote(username)}, and without it ${quote(source.username)}`,
    {
      evidence: ['It logged in earlier, or with other variables than those of this shell'],
      fix:
        marker.by === 'agent'
          ? 'Have it log in again:\n  kubecred login'
          : 'Set the variables first, and start the command under kubecred run again.',
    },
  );
  return [{ ...result, hop: 'identity' }];
}
