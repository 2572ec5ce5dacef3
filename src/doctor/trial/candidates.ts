// The changes that are worth trying when no explanation fits. One counts only if the server then accepts the caller.
import { appendToVariable } from '../../core/shell-command.js';
import { isHttps } from '../../kubeconfig/resolve-endpoint.js';
import type { Route } from '../../transport/route.js';
import type { CheckState } from '../check.js';
import { restoreToken } from '../credential/restore.js';
import { setCluster } from '../evidence/commands.js';
import { variableSet } from '../evidence/environment.js';
import type { Explanation } from '../evidence/explanation.js';
import { API_PORT, withAddress } from '../evidence/server.js';
import type { Adjustment } from './adjustment.js';

export type Candidate = Explanation & { readonly adjustment: Adjustment };

const MOST_PORTS = 3;

export function changeServer(state: CheckState, server: string, what: string, advice: string): Candidate {
  return { adjustment: { what, endpoint: { server } }, fix: `${advice}:\n${setCluster(state, 'server', server)}` };
}

export function useHttps(state: CheckState): Candidate {
  return changeServer(state, state.target.endpoint.server.replace(/^http:/i, 'https:'), 'https', 'Use https');
}

export function bypassProxy({ host }: CheckState, { hostname }: Route): Candidate {
  const name = variableSet(host, 'NO_PROXY') ?? 'NO_PROXY';
  return {
    cause: 'the server answers without the proxy',
    adjustment: { what: 'a direct connection', env: { [name]: hostname } },
    fix: `Exempt the server from the proxy:\n  ${appendToVariable(host, name, ',', hostname)}`,
  };
}

/**
 * The usual port in place of one that someone typed, and those that other entries give this host and this CA. A typed
 * port is 16443, or one from 80 to 9999 other than 443.
 */
function otherPorts(state: CheckState, route: Route): Candidate[] {
  const { server } = route.endpoint;
  const own = state.selection.cluster?.fields['certificate-authority-data'];
  const known = [...state.config.clusters.values()].flatMap(({ fields }) => {
    const url = own && fields['certificate-authority-data'] === own ? URL.parse(fields.server) : undefined;
    return url?.hostname === new URL(server).hostname ? url.port || '443' : [];
  });
  const isTyped = route.port >= 80 && (route.port < 10_000 || route.port === 16_443) && route.port !== 443;
  const ports = new Set([...(isTyped ? [API_PORT] : []), ...known]);
  if (route.secure) ports.delete(String(route.port));
  return [...ports].slice(0, MOST_PORTS).map((port) => ({
    ...changeServer(state, withAddress(server, { protocol: 'https:', port }), `port ${port}`, 'Use that port'),
    cause: `the API server is on port ${port}`,
  }));
}

function ownName(state: CheckState, { hostname, endpoint }: Route): Candidate[] {
  if (!endpoint.tlsServerName || endpoint.tlsServerName === hostname) return [];
  return [
    {
      cause: 'tls-server-name asks for another server',
      adjustment: { what: "the server's own name", endpoint: { tlsServerName: hostname } },
      fix: `Verify it under its own address:\n${setCluster(state, 'tls-server-name', hostname)}`,
    },
  ];
}

export function listCandidates(state: CheckState): Candidate[] {
  const { route, session, isConnected, target } = state;
  if (!route || session) return [];
  const restored = isConnected && isHttps(target.endpoint) ? restoreToken(state) : undefined;
  return [
    ...(restored
      ? [{ ...restored, code: 'token-damaged' as const, cause: 'it was encoded or damaged in copying' }]
      : []),
    ...(route.proxy && route.proxy.source !== 'proxy-url' ? [bypassProxy(state, route)] : []),
    ...ownName(state, route),
    ...otherPorts(state, route),
  ];
}
