import type { X509Certificate } from 'node:crypto';
import { type ApiAnswer, askApi } from '../../kube/api.js';
import { createSession, type Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { createFixedCache } from '../../credentials/cache.js';
import type { Credential } from '../../credentials/credential.js';
import type { Endpoint } from '../../kubeconfig/target.js';
import { dialRoute } from '../../transport/dial.js';
import { createTlsSettings, handshake } from '../../transport/handshake.js';
import { resolveRoute } from '../../transport/route.js';
import { NO_TRUST } from '../../transport/trust.js';
import { attempt } from '../result.js';
import type { CheckState } from '../check.js';

// A probe only improves an explanation, so it must not double the wait for a server that is silent.
export const PROBE_TIMEOUT_MS = 4000;

/** A session that presents one credential and never seeks another, so that a 401 shows as it does in kubectl. */
export function createFixedSession({ target, host, timeout }: CheckState, credential: Credential): Session {
  return createSession(target, host, { credentials: createFixedCache(credential), dialTimeout: timeout });
}

/** The limits of one call to the API server. */
export function boundsOf({ options, timeout }: CheckState): { signal?: AbortSignal; timeout: number; limit: number } {
  return { signal: options.signal, timeout, limit: 4 * MIB };
}

/** An extra probe that sends no credential. If it fails there is simply no answer. */
export async function askAnonymously(
  state: CheckState,
  path: string,
  changes: Partial<Endpoint> = {},
): Promise<ApiAnswer | undefined> {
  const target = { ...state.target, endpoint: { ...state.target.endpoint, ...changes }, auth: {} };
  const session = createFixedSession({ ...state, target }, {});
  const call = { ...boundsOf(state), timeout: Math.min(state.timeout, PROBE_TIMEOUT_MS), path };
  const answer = await attempt(() => askApi(session, call)).finally(() => session.close());
  return answer instanceof KubecredError ? undefined : answer;
}

/** An extra TLS handshake, with no credential. Gives the server's certificates if it succeeds. */
export async function tryHandshake(
  { target, host, timeout, options, trust = NO_TRUST }: CheckState,
  changes: Partial<Endpoint> = {},
): Promise<readonly X509Certificate[] | undefined> {
  const limits = { signal: options.signal, timeout: Math.min(timeout, PROBE_TIMEOUT_MS) };
  const tls = createTlsSettings(trust);
  const result = await attempt(async () => {
    const route = resolveRoute({ ...target.endpoint, ...changes }, host);
    return route.secure ? handshake(await dialRoute(route, { host, tls, ...limits }), route, tls, limits) : undefined;
  });
  if (!result || result instanceof KubecredError) return undefined;
  result.socket.destroy();
  return result.chain;
}
