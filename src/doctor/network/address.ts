// Explanations from the form of the address and from other ways to the same server. Each hop can meet them: a wrong
// port or a proxy that should not be used may refuse the connection, fail TLS, or answer as something else.
import type { KubecredError } from '../../core/error.js';
import type { Route } from '../../transport/route.js';
import type { CheckState, ContextFacts } from '../check.js';
import { configuredAuthorities, isSignedBy } from '../evidence/certificates.js';
import { setCluster } from '../evidence/commands.js';
import { variableSet } from '../evidence/environment.js';
import type { Explanation } from '../evidence/explanation.js';
import { type Provider, providerOf } from '../evidence/provider.js';
import { API_PORT, withAddress } from '../evidence/server.js';
import { tryHandshake } from '../evidence/session.js';
import { bypassProxy, changeServer } from '../trial/candidates.js';

export type RouteState = CheckState<ContextFacts | 'route'>;

export interface RouteEvidence {
  readonly error: KubecredError;
  readonly state: RouteState;
  readonly route: Route;
  readonly provider?: Provider;
}

export function gather(error: KubecredError, state: RouteState): RouteEvidence {
  return { error, state, route: state.route, provider: providerOf(state) };
}

const OTHER_SERVICES: Readonly<Record<number, string>> = {
  22: 'ssh',
  80: 'plain HTTP',
  2379: 'etcd',
  2380: 'etcd',
  9345: "RKE2's supervisor",
  10250: 'the kubelet',
  10257: 'the controller manager',
  10259: 'the scheduler',
  50000: "Talos's own API",
};

export async function wrongPort({ error, state, route, provider }: RouteEvidence): Promise<Explanation | undefined> {
  const { server } = route.endpoint;
  const hasNoPort = !/^[^/]*\/\/[^/]*:\d+(?:\/|$)/.test(server);
  const service = OTHER_SERVICES[route.port];
  if (!route.secure || route.prefix || error.code === 'dns-failed' || provider?.allowList || !(hasNoPort || service))
    return undefined;
  const fact = service
    ? `Port ${route.port} is usually that of ${service}, and Kubernetes usually listens on ${API_PORT}`
    : `The address has no port, which means 443, and Kubernetes usually listens on ${API_PORT}`;
  const meant = withAddress(server, { port: API_PORT });
  const change = setCluster(state, 'server', meant);
  // An address that the certificate lacks is a second fault, which shows once the port is right.
  const authorities = configuredAuthorities(state);
  const chain = await tryHandshake(state, { server: meant, ...(authorities.length > 0 && { insecure: true }) });
  if (chain && (authorities.length === 0 || isSignedBy(chain, authorities))) {
    const evidence = [
      fact,
      `Port ${API_PORT} answers${route.endpoint.insecure ? ' in TLS' : ' with a trusted certificate'}`,
    ];
    return {
      ...changeServer(state, meant, `port ${API_PORT}`, 'Use that port'),
      cause: `the API server is on port ${API_PORT}`,
      evidence,
    };
  }
  if (!service && error.code !== 'connection-refused') return undefined;
  return {
    evidence: [fact, `Port ${API_PORT} did not answer as this cluster either`],
    fix: `Check that the API server is running, and on which port. If it is ${API_PORT}:\n${change}`,
    isGuess: true,
  };
}

/** A proxy-url is never bypassed, since it was chosen for this cluster. */
export async function needlessProxy({ state, route }: RouteEvidence): Promise<Explanation | undefined> {
  const { host } = state;
  if (!route.proxy || route.proxy.source === 'proxy-url') return undefined;
  if (!(await tryHandshake({ ...state, host: { ...host, env: { NO_PROXY: '*' } } }))) return undefined;
  const name = variableSet(host, 'NO_PROXY');
  return {
    ...bypassProxy(state, route),
    evidence: [
      `A direct connection works, so ${route.proxy.source} is not needed for it`,
      ...(name
        ? [
            `No entry of ${name} matches. It takes names, suffixes and CIDR ranges, separated by commas, and no wildcards in addresses`,
          ]
        : []),
    ],
  };
}
