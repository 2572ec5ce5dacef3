import { whoAmI } from '../../kube/reviews.js';
import { createSession, type Session } from '../../client/session.js';
import { hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import { createFixedCache } from '../../credentials/cache.js';
import type { Credential } from '../../credentials/credential.js';
import type { Offer } from '../contexts.js';
import type { Upstreams } from '../upstreams.js';
import { type ContextStatus, toProblem } from './protocol.js';

const TIMEOUT_MS = 5000;

/** Looking must neither start a plugin nor count as use, or a status bar would keep a login renewing for ever. */
async function askIdentity({ target, host }: Session, credential: Credential): Promise<string | undefined> {
  const session = createSession(target, host, { credentials: createFixedCache(credential) });
  try {
    return (await whoAmI(session, { timeout: TIMEOUT_MS })).username;
  } catch (error) {
    // An older server cannot say, and a strict one will not.
    if (hasCode(error, 'not-found', 'forbidden')) return undefined;
    throw error;
  } finally {
    await session.close();
  }
}

/** The server of a context that has not been used is not contacted. */
export async function contextStatus({ name, target }: Offer, upstreams: Upstreams): Promise<ContextStatus> {
  if (target instanceof KubecredError) return { name, state: 'failed', problem: toProblem(target) };
  const session = upstreams.find(target);
  if (!session) return { name, state: 'unused' };
  // A token file may have been replaced since the last request.
  if (session.method.renewal === 'files') await session.credentials.get().catch(() => {});
  const { credential, failure, running } = session.credentials.state();
  const expiresAt = credential?.expiresAt?.toISOString();
  const problem = failure && toProblem(failure);
  if (!credential || (credential.expiresAt?.getTime() ?? Infinity) <= session.host.clock.now()) {
    const state = running ? 'logging-in' : failure ? 'failed' : credential ? 'expired' : 'unused';
    return { name, state, expiresAt, problem };
  }
  try {
    return { name, state: 'ready', identity: await askIdentity(session, credential), expiresAt, problem };
  } catch (error) {
    return { name, state: 'failed', expiresAt, problem: problem ?? toProblem(toKubecredError(error)) };
  }
}
