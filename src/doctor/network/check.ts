import { amend, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { formatAddress, isLoopback } from '../../transport/address.js';
import { dialRoute } from '../../transport/dial.js';
import { resolveRoute, type Route } from '../../transport/route.js';
import { describeProxy } from '../../transport/socket-errors.js';
import type { CheckState, ContextFacts } from '../check.js';
import { variableSet } from '../evidence/environment.js';
import { attempt, pass, type Result, skip } from '../result.js';
import { explainNetwork } from './explain.js';

/** The way taken, and why a proxy of the environment was passed over. */
function describeRoute(route: Route, { host }: CheckState): string {
  if (route.proxy) return `The route is through ${describeProxy(route.proxy)}`;
  const usual = variableSet(host, route.secure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  if (usual) {
    const reason = isLoopback(route.hostname)
      ? 'is never used for a loopback address'
      : 'is not used, since NO_PROXY lists this host';
    return `The route is direct: ${usual} ${reason}`;
  }
  const other = variableSet(host, 'ALL_PROXY') ?? variableSet(host, 'HTTP_PROXY');
  return other && route.secure
    ? `The route is direct: kubectl reads HTTPS_PROXY, not ${other}`
    : 'The route is direct, with no proxy';
}

/** All that a request would send, and where. */
function describeOffline(route: Route, state: CheckState): Result {
  const { endpoint, auth } = state.target;
  return skip(`${formatAddress(route)} is not contacted offline`, [
    `Using this kubeconfig sends requests to ${endpoint.server}`,
    describeRoute(route, state),
    ...(auth.tokenFile ? [`It sends the content of ${auth.tokenFile} as a token`] : []),
    ...(endpoint.tlsServerName ? [`It accepts a certificate for the name ${quote(endpoint.tlsServerName)}`] : []),
    ...(auth.impersonation ? [`It acts as ${quote(auth.impersonation.user)}`] : []),
  ]);
}

/** Chooses between a direct connection and a proxy. Learns `route`. */
export function checkRoute(state: CheckState): Result[] {
  state.route = resolveRoute(state.target.endpoint, state.host);
  return state.options.offline ? [describeOffline(state.route, state)] : [];
}

/** Learns `socket`. */
export async function checkNetwork(state: CheckState<ContextFacts | 'route' | 'tls'>): Promise<Result[]> {
  const { route, host, tls, timeout, options } = state;
  state.onProgress({ message: `connecting to ${formatAddress(route)}` });
  const socket = await attempt(() => dialRoute(route, { host, tls, timeout, signal: options.signal }));
  if (socket instanceof KubecredError) {
    return [await explainNetwork(amend(socket, { evidence: [describeRoute(route, state)] }), state)];
  }
  state.socket = socket;
  const through = route.proxy ? ` through ${describeProxy(route.proxy)}` : '';
  return [pass(`connected to ${formatAddress(route)}${through}`, [describeRoute(route, state)])];
}
