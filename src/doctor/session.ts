import { type ApiAnswer, askApi } from '../kube/api.js';
import { createSession, type Session } from '../client/session.js';
import { KubecredError } from '../core/error.js';
import { MIB } from '../core/files.js';
import { createFixedCache } from '../credentials/cache.js';
import type { Credential } from '../credentials/credential.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { attempt } from './observation.js';
import type { Visit } from './visit.js';

/** A session that presents one credential and never seeks another, so that a 401 shows as it does in kubectl. */
export function createFixedSession({ target, host, timeout }: Visit, credential: Credential): Session {
  return createSession(target, host, { credentials: createFixedCache(credential), dialTimeout: timeout });
}

/** The limits of one call to the API server. */
export function boundsOf({ options, timeout }: Visit): { signal?: AbortSignal; timeout: number; limit: number } {
  return { signal: options.signal, timeout, limit: 4 * MIB };
}

/** An extra probe that sends no credential. If it fails there is simply no answer. */
export async function askAnonymously(
  visit: Visit,
  path: string,
  changes: Partial<Endpoint> = {},
): Promise<ApiAnswer | undefined> {
  const target = { ...visit.target, endpoint: { ...visit.target.endpoint, ...changes }, auth: {} };
  const session = createFixedSession({ ...visit, target }, {});
  const answer = await attempt(() => askApi(session, { ...boundsOf(visit), path })).finally(() => session.close());
  return answer instanceof KubecredError ? undefined : answer;
}
