import { formatDuration } from '../core/duration.js';
import { KubecredError, systemCode } from '../core/error.js';
import { appendToVariable } from '../core/shell-command.js';
import { formatAddress, isLoopback } from './address.js';
import type { Proxy } from './proxy.js';
import type { Route } from './route.js';

export function describeProxy(proxy: Proxy): string {
  return `the proxy ${proxy.scheme}://${formatAddress(proxy)} (from ${proxy.source})`;
}

/** How to stop using a proxy for this server. */
export function proxyBypass({ hostname }: Route, { source }: Proxy): string {
  if (source === 'proxy-url') return 'If the cluster needs no proxy, remove proxy-url.';
  return `If the cluster needs no proxy, exempt it:\n  ${appendToVariable(process, 'NO_PROXY', ',', hostname)}`;
}

export function proxyAuthError(route: Route, proxy: Proxy): KubecredError {
  const verb = proxy.login ? 'refused the user name and password' : 'wants a user name and password';
  return new KubecredError('proxy-auth-required', `${describeProxy(proxy)} ${verb}`, {
    origin: route.endpoint.origin,
    fix: `Put USER and PASSWORD, percent-encoded, before the host in ${proxy.source}.\n${proxyBypass(route, proxy)}`,
  });
}

export function connectTimeoutError(route: Route, ms?: number): KubecredError {
  const waited = ms ? ` within ${formatDuration(ms)}` : '';
  return new KubecredError('connection-timeout', `${formatAddress(route)} did not answer${waited}`, {
    origin: route.endpoint.origin,
    fix: 'Check that you are on the VPN or network of the cluster, and that its firewall admits your address.',
  });
}

function adviseRefused({ hostname, endpoint }: Route): string {
  if (!isLoopback(hostname)) return 'Check the port, and that the API server is running.';
  return endpoint.hasGatewayMark
    ? 'This kubeconfig leads to the agent or to a kubecred run, which no longer serves it. To see why:\n  kubecred doctor'
    : 'Start the local cluster or tunnel. If this file was copied from another machine, put its address in server.';
}

/** Why a TCP connection could not be made. */
export function connectError(route: Route, cause: unknown): KubecredError {
  // The host's own resolver has refused the address.
  if (cause instanceof KubecredError) return cause;
  // With several addresses for one name, Node reports each attempt. One of a kind that has no route says the least.
  const codes = (cause instanceof AggregateError ? cause.errors : [cause]).map(systemCode);
  const code = codes.find((each) => each === 'ECONNREFUSED' || each === 'ETIMEDOUT') ?? codes[0] ?? 'unknown error';
  const details = { origin: route.endpoint.origin, cause };
  if (code === 'ENOTFOUND' || code === 'ENODATA' || code.startsWith('EAI_')) {
    return new KubecredError('dns-failed', `the name ${route.hostname} does not resolve`, {
      ...details,
      evidence: [code === 'EAI_AGAIN' ? 'The resolver did not answer (EAI_AGAIN)' : `The resolver said ${code}`],
      fix: 'Check the spelling, that you are on the VPN if the name is private, and that the cluster still exists.',
    });
  }
  if (code === 'ECONNREFUSED') {
    return new KubecredError('connection-refused', `nothing listens at ${formatAddress(route)}`, {
      ...details,
      fix: adviseRefused(route),
    });
  }
  if (code === 'ETIMEDOUT') return connectTimeoutError(route);
  return new KubecredError('network-unreachable', `cannot reach ${formatAddress(route)} (${code})`, {
    ...details,
    fix: 'Check that you are on the VPN or network of the cluster, and that this program may use the network.',
  });
}

/** An alert with which a server ends TLS over the client's certificate. In TLS 1.3 it follows the handshake. */
export function clientRejectedError(route: Route, cause: unknown): KubecredError | undefined {
  const text = `${systemCode(cause)} ${cause instanceof Error ? cause.message : ''}`.replaceAll('_', ' ');
  const alert = /alert ((?:bad|unsupported) certificate|certificate \w+|unknown ca)/i.exec(text)?.[1];
  if (!alert) return undefined;
  return new KubecredError('tls-client-rejected', `${formatAddress(route)} wants a client certificate that it trusts`, {
    origin: route.endpoint.origin,
    evidence: [`It ended the handshake with the alert "${alert.toLowerCase()}"`],
    fix: 'Get a current client certificate from whoever runs this server, and set client-certificate and client-key.',
  });
}

/** Why an open connection gave no whole answer. Node's parser errors carry the bytes received, so none is kept. */
export function exchangeError(route: Route, cause: unknown): KubecredError {
  if (cause instanceof KubecredError) return cause;
  const code = systemCode(cause) ?? 'unknown error';
  const origin = route.endpoint.origin;
  if (code.startsWith('HPE_') || code === 'ERR_HTTP2_ERROR') {
    return new KubecredError('not-http', `${formatAddress(route)} does not answer in HTTP (${code})`, {
      origin,
      fix: route.secure ? 'Check the port in server.' : 'Check the port in server, and that it starts with https://.',
    });
  }
  return (
    clientRejectedError(route, cause) ??
    new KubecredError('connection-lost', `the connection to ${formatAddress(route)} broke (${code})`, {
      origin,
      fix: 'Try again. If it keeps happening, look at the API server and at any proxy or load balancer on the way.',
    })
  );
}

/** For a connection that is still open, but on which nothing arrives. */
export function silentError(route: Route, ms: number): KubecredError {
  return new KubecredError('connection-lost', `the connection to ${formatAddress(route)} stopped answering`, {
    origin: route.endpoint.origin,
    evidence: [`Nothing arrived on it for ${formatDuration(ms)}`],
    fix: 'Try again, but check first whether a write took effect. If it keeps happening, look at any VPN, proxy or load balancer on the way.',
  });
}
