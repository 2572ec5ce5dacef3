// Everything that can be known to be wrong before the first write.
import * as v from 'valibot';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { askApi, callApi } from '../../kube/api.js';
import { RBAC_GROUP } from '../../kube/manifests.js';
import { type Cluster, describeObject, type Kind, kubectlCommand, loadObject } from '../../kube/objects.js';
import { canI, type ResourceAttributes } from '../../kube/reviews.js';
import { checkRoles } from '../../kube/roles.js';
import { LINK_TYPE, RENEWER_NAMESPACE } from '../names.js';
import { foreignError, hasLinkAnnotation } from '../published.js';
import { requireIssuer, sharedIssuerError } from '../renewers/trust.js';
import { loadSecret, secretRef } from '../secrets.js';
import type { LinkSpec } from '../spec.js';
import { checkCrd } from '../store.js';
import { type Admins, tryLoadIssuer } from './admins.js';
import { planCompanions, planConsumerSecret } from './plan-local.js';
import { remoteNamespaces } from './plan-remote.js';
import { ADMISSION_API } from './policy.js';

async function checkVersion({ session, signal }: Cluster, { admissionPolicy, mode }: LinkSpec): Promise<void> {
  const { gitVersion } = await callApi(session, { path: '/version', signal }, v.object({ gitVersion: v.string() }));
  const minor = Number(/^v1\.(\d+)/.exec(gitVersion)?.[1] ?? Infinity);
  const later = mode === 'federated' ? 'a federated link' : admissionPolicy && 'an admission policy';
  const least = later ? 30 : 28;
  if (minor >= least) return;
  const summary = `the remote runs Kubernetes 1.${minor}, and ${later || 'a link'} needs 1.${least} or later`;
  const otherwise =
    minor < 28
      ? 'Until then, `kubecred issue serviceaccount` gives a login.'
      : 'An anchor or rolling link works without.';
  throw new KubecredError('link-remote-too-old', summary, { fix: `Upgrade the remote. ${otherwise}` });
}

async function serves({ session, signal }: Cluster, { apiVersion, kind }: Kind): Promise<boolean> {
  const { status, body } = await askApi(session, { path: `/apis/${apiVersion}`, signal });
  return status !== 404 && (status !== 200 || body.includes(`"${kind}"`));
}

/** Whether the remote has admission policies, and the administrator is allowed to create them. */
export async function supportsPolicy(remote: Cluster): Promise<boolean> {
  const { session, signal } = remote;
  const [group] = ADMISSION_API.split('/');
  const resources = ['validatingadmissionpolicies', 'validatingadmissionpolicybindings'];
  const answers = await Promise.all(
    resources.map((resource) => canI(session, { verb: 'create', group, resource }, { signal })),
  );
  if (answers.some(({ allowed }) => !allowed)) return false;
  return serves(remote, { apiVersion: ADMISSION_API, kind: 'ValidatingAdmissionPolicy' });
}

async function checkLocalObjects(controlPlane: Cluster, link: LinkSpec): Promise<void> {
  const { session, signal } = controlPlane;
  const namesake = await loadSecret(controlPlane, secretRef(link));
  if (namesake && namesake.type !== LINK_TYPE) {
    const summary = `${describeObject(secretRef(link))} exists, and is not a link`;
    throw new KubecredError('link-target-foreign', summary, { fix: 'Give the link another name.' });
  }
  const objects = link.consumers.flatMap((one) => [planConsumerSecret(link, one), ...planCompanions(link, one)]);
  for (const object of objects) {
    if (object.apiVersion !== 'v1' && !(await serves(controlPlane, object))) {
      const summary = `the control plane has no CRD for ${object.kind} (${object.apiVersion})`;
      const fix = 'Install the operator first, or choose the cluster that it runs in with --context.';
      throw new KubecredError('link-crd-missing', summary, { fix });
    }
    const found = await loadObject(session, object, signal);
    if (!found) continue;
    if (!hasLinkAnnotation(link, found)) throw foreignError(link, object);
    if (!found.immutable && (!object.type || found.type === object.type)) continue;
    const problem = found.immutable ? 'is immutable' : 'is of another type';
    throw new KubecredError('object-mismatch', `${describeObject(object)} exists, but ${problem}`, {
      fix: `That cannot be changed. Run this again once it is gone:\n  ${kubectlCommand(session, 'delete', object)}`,
    });
  }
}

/** Finds the commonest lack of rights. An undefined namespace stands for a cluster-wide binding. */
async function checkAdministrator(
  { session, signal }: Cluster,
  cluster: string,
  forSecrets: readonly string[],
  forBindings: readonly (string | undefined)[],
): Promise<void> {
  const needed: ResourceAttributes[] = [
    ...[...new Set(forSecrets)].map((namespace) => ({ verb: 'create', resource: 'secrets', namespace })),
    ...[...new Set(forBindings)].map((namespace) => ({
      verb: 'create',
      group: RBAC_GROUP,
      resource: namespace ? 'rolebindings' : 'clusterrolebindings',
      namespace,
    })),
  ];
  const answers = await Promise.all(needed.map((right) => canI(session, right, { signal })));
  const lacking = needed.find((_, index) => !answers[index]?.allowed);
  if (!lacking) return;
  const where = lacking.namespace ? ` in ${quote(lacking.namespace)}` : '';
  throw new KubecredError('forbidden', `you are not allowed to create ${lacking.resource}${where} on ${cluster}`, {
    fix: 'Use the login of an administrator. It is needed for this command only, and is not stored.',
  });
}

async function checkRemoteObjects({ session, signal }: Cluster, link: LinkSpec): Promise<void> {
  for (const consumer of link.consumers) {
    for (const { kind, name, namespace = '' } of consumer.rights) {
      await checkRoles(session, namespace, kind === 'Role' ? { roles: [name] } : { clusterRoles: [name] }, signal);
    }
    const metadata = { name: consumer.serviceAccount ?? '', namespace: consumer.remoteNamespace };
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata };
    if (!consumer.serviceAccount || (await loadObject(session, account, signal))) continue;
    throw new KubecredError('link-account-gone', `${describeObject(account)} does not exist on the remote`, {
      fix: `Check the names of the account and of its namespace, or create it:\n  ${kubectlCommand(session, 'create', account)}`,
    });
  }
}

export async function preflight({ controlPlane, remote }: Admins, link: LinkSpec, issuer?: string): Promise<void> {
  const { consumers, mode } = link;
  await checkVersion(remote, link);
  const local = [link.namespace, ...consumers.map(({ namespace }) => namespace)];
  // A federated link has a ClusterRoleBinding in each cluster.
  const wide = mode === 'federated' ? [undefined] : [];
  await checkAdministrator(controlPlane, 'the control plane', local, [...local, ...wide]);
  await checkCrd(controlPlane, link.namespace);
  await checkLocalObjects(controlPlane, link);
  const withSecrets = mode === 'federated' ? [] : [...consumers.map((one) => one.remoteNamespace), RENEWER_NAMESPACE];
  const bound = consumers.flatMap(({ rights }) => rights.map(({ namespace }) => namespace));
  await checkAdministrator(remote, 'the remote', withSecrets, [...remoteNamespaces(link), ...bound, ...wide]);
  await checkRemoteObjects(remote, link);
  if (mode !== 'federated') return;
  const own = requireIssuer(issuer);
  if (own === (await tryLoadIssuer(remote))) throw sharedIssuerError(own);
}
