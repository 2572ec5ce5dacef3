import { amend, type KubecredError } from '../core/error.js';
import { envOf } from '../core/host.js';
import { formatAddress, isLoopback } from '../transport/address.js';
import type { Route } from '../transport/route.js';
import { describeProxy } from '../transport/socket-errors.js';
import { type Claim, fail, pass } from './finding.js';
import { kubectlConfig } from './kubeconfig/selection.js';
import { failure } from './observation.js';
import type { Visit } from './visit.js';

function variableSet({ host }: Visit, name: string): string | undefined {
  return [name, name.toLowerCase()].find((spelling) => envOf(host, spelling));
}

function usualVariable(route: Route, visit: Visit): string | undefined {
  return variableSet(visit, route.secure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
}

/** The way taken, and why a proxy of the environment was passed over. */
function describeRoute(route: Route, visit: Visit): string {
  if (route.proxy) return `The route is through ${describeProxy(route.proxy)}`;
  const usual = usualVariable(route, visit);
  if (usual) {
    const reason = isLoopback(route.hostname)
      ? 'is never used for a loopback address'
      : 'is not used, since NO_PROXY lists this host';
    return `The route is direct: ${usual} ${reason}`;
  }
  const other = variableSet(visit, 'ALL_PROXY') ?? variableSet(visit, 'HTTP_PROXY');
  return other && route.secure
    ? `The route is direct: kubectl reads HTTPS_PROXY, not ${other}`
    : 'The route is direct, with no proxy';
}

export function describeConnection(route: Route, visit: Visit): Claim {
  const through = route.proxy ? ` through ${describeProxy(route.proxy)}` : '';
  return pass(`connected to ${formatAddress(route)}${through}`, [describeRoute(route, visit)]);
}

export function explainNetwork(error: KubecredError, route: Route, visit: Visit): Claim {
  const evidence = [describeRoute(route, visit)];
  const skipped = !route.proxy && isLoopback(route.hostname) && usualVariable(route, visit);
  if (!skipped || !visit.target.cluster) return fail(amend(error, { evidence }));
  const command = kubectlConfig(visit.options, 'set-cluster', visit.target.cluster);
  return failure('proxy-skipped', `${error.message}, and ${skipped} is skipped for it`, {
    origin: error.origin,
    evidence: [...error.evidence, ...evidence],
    fix: `If the server is meant to be on this machine, start it. If it is behind the proxy, set proxy-url, which applies to loopback too:\n${command} --proxy-url="$${skipped}"`,
  });
}
