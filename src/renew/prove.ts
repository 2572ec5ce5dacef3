// A new certificate replaces the old one only once it has been seen to do the same.
import type { X509Certificate } from 'node:crypto';
import { amend, hasCode, KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { listNames, quote } from '../core/text.js';
import { sleep } from '../core/wait.js';
import { MASTERS } from '../issue/certificate.js';
import { actAs, proveCredential, rejectedError } from '../issue/prove.js';
import { canI } from '../kube/reviews.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { AuthSpec, Endpoint, Target } from '../kubeconfig/target.js';
import { type ClientCertificate, holderOf, parseCertificates } from '../pki/certificates.js';
import { fileOf } from './pair.js';
import type { Renewal } from './renewal.js';

// An authorizer learns of a new binding through a watch.
const BINDING_PAUSES_MS = [50, 100, 200, 400, 800, 1600, 3200];

interface Expectation {
  /** Whether a binding has to give it all rights. */
  readonly isAdministrator: boolean;
  readonly fix: string;
}

async function mayDoAnything({ session, signal }: Renewal, endpoint: Endpoint, auth: AuthSpec): Promise<boolean> {
  return actAs(session, endpoint, auth, async (own) => {
    for (const pause of BINDING_PAUSES_MS) {
      if ((await canI(own, { verb: '*', group: '*', resource: '*' }, { signal })).allowed) return true;
      await sleep(pause, signal);
    }
    return false;
  });
}

/** One context for each other server that is reached with the same user, or the same certificate file. */
function otherTargets({ config, user, session: { target, host } }: Renewal): Target[] {
  const file = fileOf(user, 'client-certificate', host);
  const byServer = new Map<string, Target>();
  for (const { name, fields } of config.contexts.values()) {
    const entry = config.users.get(fields.user);
    if (entry !== user && !(file && entry && fileOf(entry, 'client-certificate', host) === file)) continue;
    try {
      const other = resolveTarget(config, { context: name }, host);
      if (other.auth.certificate) byServer.set(other.endpoint.server, other);
    } catch (error) {
      if (!(error instanceof KubecredError)) throw error;
    }
  }
  byServer.delete(target.endpoint.server);
  return [...byServer.values()];
}

export async function proveRenewed(
  renewal: Renewal,
  old: X509Certificate,
  { cert, key }: ClientCertificate,
  { isAdministrator, fix }: Expectation,
): Promise<void> {
  const { session, signal } = renewal;
  const { user: username = '', groups } = holderOf(old);
  const [signedGroups = []] = parseCertificates(cert).map((leaf) => holderOf(leaf).groups);
  const lost = groups.filter((group) => !signedGroups.includes(group) && !(isAdministrator && group === MASTERS));
  if (lost.length > 0) throw rejectedError(`The signer left out the groups ${listNames(lost)}`, fix);

  const auth = { certificate: { cert: { data: new Secret(cert) }, key: { data: key } } };
  const proveAt = async (endpoint: Endpoint): Promise<void> => {
    await proveCredential(session, { endpoint, auth, username, fix, signal });
    if (isAdministrator && !(await mayDoAnything(renewal, endpoint, auth))) {
      throw rejectedError(`At ${endpoint.server}, the binding to cluster-admin does not give it all rights`, fix);
    }
  };
  await proveAt(session.target.endpoint);
  for (const { context, endpoint } of otherTargets(renewal)) {
    const before = { endpoint, auth: session.target.auth, username, fix, signal };
    // Where the old one does not work either, or the server is down, nothing can be tried.
    const worked = await proveCredential(session, before).then(
      () => true,
      () => false,
    );
    signal?.throwIfAborted();
    if (!worked) continue;
    await proveAt(endpoint).catch((error: unknown) => {
      if (!hasCode(error, 'new-credential-rejected')) throw error;
      throw amend(error, {
        fix: `The context ${quote(context)} has the same login. Give it a copy as a user of its own, and renew each.`,
      });
    });
  }
}
