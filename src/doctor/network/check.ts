import { amend, KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { formatAddress, isLoopback } from '../../transport/address.js';
import { dialRoute } from '../../transport/dial.js';
import { resolveRoute, type Route } from '../../transport/route.js';
import { describeProxy } from '../../transport/socket-errors.js';
import { attempt, fail, failure, pass, type Result, skip } from '../result.js';
import { kubectlConfig } from '../kubeconfig/check.js';
import type { CheckState, ContextFacts } from '../check.js';

function variableSet({ host }: CheckState, name: string): string | undefined {
  return [name, name.toLowerCase()].find((spelling) => envOf(host, spelling));
}

function usualVariable(route: Route, state: CheckState): string | undefined {
  return variableSet(state, route.secure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
}

/** The way taken, and why a proxy of the environment was passed over. */
function describeRoute(route: Route, state: CheckState): string {
  if (route.proxy) return `The route is through ${describeProxy(route.proxy)}`;
  const usual = usualVariable(route, state);
  if (usual) {
    const reason = isLoopback(route.hostname)
      ? 'is never used for a loopback address'
      : 'is not used, since NO_PROXY lists this host';
    return `The route is direct: ${usual} ${reason}`;
  }
  const other = variableSet(state, 'ALL_PROXY') ?? variableSet(state, 'HTTP_PROXY');
  return other && route.secure
    ? `The route is direct: kubectl reads HTTPS_PROXY, not ${other}`
    : 'The route is direct, with no proxy';
}

function explainNetwork(error: KubecredError, route: Route, state: CheckState): Result {
  const evidence = [describeRoute(route, state)];
  const skipped = !route.proxy && isLoopback(route.hostname) && usualVariable(route, state);
  if (!skipped || !state.target.cluster) return fail(amend(error, { evidence }));
  const command = kubectlConfig(state.options, 'set-cluster', state.target.cluster);
  return failure('proxy-skipped', `${error.message}, and ${skipped} is skipped for it`, {
    origin: error.origin,
    evidence: [...error.evidence, ...evidence],
    fix: `If the server is meant to be on this machine, start it. If it is behind the proxy, set proxy-url, which applies to loopback too:\n${command} --proxy-url="$${skipped}"`,
  });
}

/** Chooses between a direct connection and a proxy. Learns `route`. */
export async function checkRoute(state: CheckState): Promise<Result[]> {
  const route = await attempt(() => resolveRoute(state.target.endpoint, state.host));
  if (route instanceof KubecredError) return [fail(route)];
  state.route = route;
  return state.options.offline ? [skip(`${formatAddress(route)} is not contacted offline`)] : [];
}

/** Learns `socket`. */
export async function checkNetwork(state: CheckState<ContextFacts | 'route' | 'tls'>): Promise<Result[]> {
  const { route, host, tls, timeout, options } = state;
  state.onProgress({ message: `connecting to ${formatAddress(route)}` });
  const socket = await attempt(() => dialRoute(route, { host, tls, timeout, signal: options.signal }));
  if (socket instanceof KubecredError) return [explainNetwork(socket, route, state)];
  state.socket = socket;
  const through = route.proxy ? ` through ${describeProxy(route.proxy)}` : '';
  return [pass(`connected to ${formatAddress(route)}${through}`, [describeRoute(route, state)])];
}
