import { whoAmI } from '../../kube/reviews.js';
import { createSession, type Session } from '../../client/session.js';
import { hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { createFixedCache } from '../../credentials/cache.js';
import type { Credential } from '../../credentials/credential.js';
import { findExpiry } from '../../credentials/expiry.js';
import { resolveMethod } from '../../credentials/methods.js';
import type { Target } from '../../kubeconfig/target.js';
import type { Offer } from '../contexts.js';
import { toProblem } from '../control/protocol.js';
import { differingVariables, type Variables } from '../environment.js';
import { findSessionExpiry } from '../stages/expiry.js';
import type { Upstream, Upstreams } from '../upstreams.js';
import type { Logins } from './logins.js';
import type { ContextStatus, LoginStatus } from './protocol.js';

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

async function loginStatus(session: Session, logins: Logins): Promise<LoginStatus> {
  // A token file may have been replaced since the last request.
  if (session.method.renewal === 'files') await session.credentials.get().catch(() => {});
  const { credential, failure, running } = session.credentials.state();
  const expiresAt = credential?.expiresAt?.toISOString();
  const error = logins.waitingErrorOf(session) ?? failure ?? findSessionExpiry(session)?.error;
  const known = { expiresAt, problem: error && toProblem(error), prompt: logins.promptOf(session) };
  if (!credential || (credential.expiresAt?.getTime() ?? Infinity) <= session.host.clock.now()) {
    return { state: running ? 'logging-in' : failure ? 'failed' : credential ? 'expired' : 'unused', ...known };
  }
  try {
    return { state: 'ready', identity: await askIdentity(session, credential), ...known };
  } catch (cause) {
    // A credential that the server has revoked is held until the next login ends.
    if (running && hasCode(cause, 'unauthorized')) return { state: 'logging-in', ...known };
    return { state: 'failed', ...known, problem: known.problem ?? toProblem(toKubecredError(cause)) };
  }
}

/** A certificate or a token in a file says when it expires without any request. */
async function unusedStatus(target: Target, host: Host): Promise<LoginStatus> {
  const method = resolveMethod(target, host);
  const credential =
    method.renewal === 'files' && (await method.source(AbortSignal.timeout(TIMEOUT_MS)).catch(() => undefined));
  const expiry = credential && findExpiry({ target, method }, credential, host.clock.now());
  if (!expiry) return { state: 'unused' };
  return {
    state: expiry.hasExpired ? 'expired' : 'unused',
    expiresAt: expiry.expiresAt.toISOString(),
    problem: toProblem(expiry.error),
  };
}

/** For a caller with these variables. The server of a context that has not been used is not contacted. */
export async function contextStatus(
  { name, target }: Offer,
  variables: Variables,
  { upstreams, logins }: { readonly upstreams: Upstreams; readonly logins: Logins },
  host: Host,
): Promise<ContextStatus> {
  if (target instanceof KubecredError) return { name, state: 'failed', problem: toProblem(target) };
  const own = upstreams.find(target, variables);
  const describeOther = async (other: Upstream): Promise<LoginStatus & { variables: string[] }> => ({
    variables: differingVariables(other.variables, upstreams.select(target, variables)),
    ...(await loginStatus(other.session, logins)),
  });
  const others = upstreams.identities(target).filter((upstream) => upstream !== own);
  const [status, described] = await Promise.all([
    own ? loginStatus(own.session, logins) : unusedStatus(target, host),
    Promise.all(others.map(describeOther)),
  ]);
  return { name, ...status, others: others.length > 0 ? described : undefined };
}
