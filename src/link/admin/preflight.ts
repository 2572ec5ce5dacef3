import { askApi } from '../../kube/api.js';
import { canI } from '../../kube/reviews.js';
import { amend, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { describeObject, kubectlCommand, loadObject } from '../../kube/objects.js';
import { type Manifest, RBAC_GROUP } from '../../kube/manifests.js';
import { checkRoles } from '../../kube/roles.js';
import { checkServer } from '../guard.js';
import { RENEWER_NAMESPACE } from '../names.js';
import { createLinkSession } from '../remote.js';
import type { Access } from '../secrets.js';
import { foreignError, hasConsented } from '../target.js';
import type { Admins } from './admins.js';
import type { Draft } from './draft.js';
import { planCompanions, planTarget } from './plan-local.js';
import { planWorker } from './plan-remote.js';

async function checkCrd({ session, signal }: Access, { apiVersion, kind }: Manifest): Promise<void> {
  const { status, body } = await askApi(session, { path: `/apis/${apiVersion}`, signal });
  if (status !== 404 && (status !== 200 || body.includes(`"${kind}"`))) return;
  throw new KubecredError('link-crd-missing', `the control plane has no CRD for ${kind} (${apiVersion})`, {
    fix: 'Install the operator first, or choose the cluster that it runs in with --context.',
  });
}

async function checkConsumerObjects(controlPlane: Access, draft: Draft): Promise<void> {
  const { session, signal } = controlPlane;
  for (const object of draft.targets.flatMap((target) => [
    planTarget(draft, target),
    ...planCompanions(draft, target),
  ])) {
    if (object.apiVersion !== 'v1') await checkCrd(controlPlane, object);
    const found = await loadObject(session, object, signal);
    if (!found) continue;
    if (!hasConsented(draft, found)) throw foreignError(draft, object);
    if (!found.immutable && (!object.type || found.type === object.type)) continue;
    const problem = found.immutable ? 'is immutable' : 'is of another type';
    throw new KubecredError('object-mismatch', `${describeObject(object)} exists, but ${problem}`, {
      fix: `That cannot be changed. Run this again once it is gone:\n  ${kubectlCommand(session, 'delete', object)}`,
    });
  }
}

/** Finds the commonest lack of rights while nothing has been made yet. */
async function checkRights({ session, signal }: Access, cluster: string, namespaces: readonly string[]): Promise<void> {
  const needed = [...new Set(namespaces)].flatMap((namespace) => [
    { verb: 'create', resource: 'secrets', namespace },
    { verb: 'create', resource: 'rolebindings', group: RBAC_GROUP, namespace },
  ]);
  for (const right of needed) {
    if ((await canI(session, right, { signal })).allowed) continue;
    throw new KubecredError(
      'forbidden',
      `you are not allowed to create ${right.resource} in ${quote(right.namespace)} on ${cluster}`,
      {
        fix: 'Use the login of an administrator. It is needed for this command only, and is not stored.',
      },
    );
  }
}

/** Any answer will do: it shows that the address leads to a server that the CA vouches for. */
async function checkAddress({ session, signal }: Access, draft: Draft): Promise<void> {
  const direct = createLinkSession(draft, session.host);
  try {
    await askApi(direct, { path: '/version', signal, timeout: 10_000, limit: 64 * 1024 });
  } catch (error) {
    if (!(error instanceof KubecredError) || error.code === 'link-address-refused') throw error;
    const hint =
      'Name another with --advertise-server. If only the control plane can reach it, pass --no-verify-address.';
    throw amend(error, { evidence: [`The link's address is ${draft.server}`], fix: `${error.fix}\n${hint}` });
  } finally {
    await direct.close();
  }
}

/** Everything that can be known to be wrong before the first write. */
export async function preflight({ controlPlane, remote }: Admins, draft: Draft, verifyAddress: boolean): Promise<void> {
  const { worker, grants, targets } = draft;
  checkServer(draft.server);
  await checkRights(controlPlane, 'the control plane', [draft.namespace, ...targets.map(({ namespace }) => namespace)]);
  await checkConsumerObjects(controlPlane, draft);
  await checkRights(remote, 'the remote', [worker.namespace, RENEWER_NAMESPACE]);
  const clusterRoles = [...grants.clusterRoles, ...grants.clusterWideRoles];
  await checkRoles(remote.session, worker.namespace, { roles: grants.roles, clusterRoles }, remote.signal);
  const account = planWorker(draft);
  if (!worker.dedicated && !(await loadObject(remote.session, account, remote.signal))) {
    throw new KubecredError('link-account-gone', `${describeObject(account)} does not exist on the remote`, {
      fix: `Check --serviceaccount and --remote-namespace, or create it:\n  ${kubectlCommand(remote.session, 'create', account)}`,
    });
  }
  if (verifyAddress) await checkAddress(remote, draft);
}
