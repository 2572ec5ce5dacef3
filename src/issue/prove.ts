import { askApi } from '../kube/api.js';
import { canI, whoAmI } from '../kube/reviews.js';
import { createSession, type Session } from '../client/session.js';
import { networkCodes } from '../core/codes/network.js';
import { amend, hasCode, KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { loadUpstream } from '../kubeconfig/marker.js';
import { isHttps } from '../kubeconfig/resolve-endpoint.js';
import type { AuthSpec, Endpoint } from '../kubeconfig/target.js';
import { type AdvertisedCluster, endpointOf } from '../kube/advertise.js';

const PROBE_MS = 5000;

/** Acts with `auth` alone: the administrator's login and impersonation are not used. */
export async function actAs<T>(
  { target, host }: Session,
  endpoint: Endpoint,
  auth: AuthSpec,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const session = createSession({ ...target, endpoint, auth }, host);
  return work(session).finally(() => session.close());
}

/**
 * Where to try the new credential. That is the advertised address, unless it cannot be reached from here, as an
 * address inside the cluster cannot. One that answers with the wrong certificate would fail for everyone.
 */
export async function resolveProofEndpoint(
  session: Session,
  cluster: AdvertisedCluster,
  signal?: AbortSignal,
): Promise<{ endpoint: Endpoint; warnings: string[] }> {
  const upstream = await loadUpstream(session.target);
  if (cluster.server === upstream.server) return { endpoint: upstream, warnings: [] };
  const endpoint = endpointOf(cluster);
  try {
    await actAs(session, endpoint, {}, (probe) => askApi(probe, { path: '/version', timeout: PROBE_MS, signal }));
    return { endpoint, warnings: [] };
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    if (!(error.code in networkCodes || error.code === 'tls-timeout') || !isHttps(upstream)) {
      throw amend(error, { evidence: [`This is about the advertised address, ${cluster.server}`] });
    }
    const warning = `${cluster.server} cannot be reached from here (${error.code}), so the login was tried at ${upstream.server}.`;
    return { endpoint: upstream, warnings: [warning] };
  }
}

export function rejectedError(evidence: string, fix: string): KubecredError {
  const summary = 'the server does not accept the new credential, so it was not saved';
  return new KubecredError('new-credential-rejected', summary, { evidence: [evidence], fix });
}

/** Before Kubernetes 1.28 no review names the caller. An access review at least refuses the anonymous. */
async function nameOf(session: Session, signal?: AbortSignal): Promise<string | undefined> {
  try {
    return (await whoAmI(session, { signal })).username;
  } catch (error) {
    if (!hasCode(error, 'not-found', 'forbidden')) throw error;
    await canI(session, { verb: 'get', resource: 'pods' }, { signal });
    return undefined;
  }
}

export interface Proof {
  readonly endpoint: Endpoint;
  readonly auth: AuthSpec;
  readonly username: string;
  /** What to do if it is refused. */
  readonly fix: string;
  readonly signal?: AbortSignal;
}

/** Logs in with the new credential, and checks which user the server sees. */
export async function proveCredential(admin: Session, { endpoint, auth, username, fix, signal }: Proof): Promise<void> {
  const seen = await actAs(admin, endpoint, auth, (session) => nameOf(session, signal)).catch((error: unknown) => {
    if (!hasCode(error, 'unauthorized', 'forbidden', 'tls-client-rejected')) throw error;
    throw rejectedError(`At ${endpoint.server}, ${error.message}`, fix);
  });
  if (seen === undefined || seen === username) return;
  throw rejectedError(`${endpoint.server} authenticates it as ${quote(seen)}, and not as ${quote(username)}`, fix);
}
