// Everything that can be known to be wrong before the first write.
import * as v from 'valibot';
import { amend, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { askApi, callApi } from '../../kube/api.js';
import { type Manifest, RBAC_GROUP } from '../../kube/manifests.js';
import { describeObject, kubectlCommand, loadObject } from '../../kube/objects.js';
import { canI, type ResourceAttributes } from '../../kube/reviews.js';
import { checkRoles } from '../../kube/roles.js';
import { checkServer } from '../guard.js';
import { LINK_API, LINK_TYPE, RENEWER_NAMESPACE } from '../names.js';
import { foreignError, hasLinkAnnotation } from '../published.js';
import { probeAddress } from '../remote.js';
import { invalidIssuerError, sharedIssuerError } from '../renewers/trust.js';
import { type Access, loadSecret, secretRef } from '../secrets.js';
import type { RemoteAddress } from '../spec.js';
import { type Admins, tryLoadIssuer } from './admins.js';
import type { Draft } from './draft.js';
import { planCompanions, planConsumerSecret } from './plan-local.js';
import { planWorker, remoteNamespaces } from './plan-remote.js';

async function checkVersion({ session, signal }: Access, { admissionPolicy, mode }: Draft): Promise<void> {
  const { gitVersion } = await callApi(session, { path: '/version', signal }, v.object({ gitVersion: v.string() }));
  const minor = Number(/^v1\.(\d+)/.exec(gitVersion)?.[1] ?? Infinity);
  const needs = [
    [
      true,
      28,
      'a link',
      'Upgrade the remote. Until then, `kubecred issue serviceaccount` gives a login that is not renewed.',
    ],
    [admissionPolicy, 30, 'an admission policy', 'Upgrade the remote, or leave the admission policy out.'],
    [mode === 'federated', 30, 'a federated link', 'Upgrade the remote, or use the renewer anchor or rolling.'],
  ] as const;
  const [, least, what, fix = ''] = needs.find(([applies, first]) => applies && minor < first) ?? [];
  if (!least) return;
  throw new KubecredError(
    'link-remote-too-old',
    `the remote runs Kubernetes 1.${minor}, and ${what} needs 1.${least} or later`,
    { fix },
  );
}

async function serves(
  { session, signal }: Access,
  { apiVersion, kind }: Pick<Manifest, 'apiVersion' | 'kind'>,
): Promise<boolean> {
  const { status, body } = await askApi(session, { path: `/apis/${apiVersion}`, signal });
  return status !== 404 && (status !== 200 || body.includes(`"${kind}"`));
}

export function servesLinks(controlPlane: Access): Promise<boolean> {
  return serves(controlPlane, { apiVersion: LINK_API, kind: 'Link' });
}

async function checkLocalObjects(controlPlane: Access, draft: Draft): Promise<void> {
  const { session, signal } = controlPlane;
  const namesake = await loadSecret(controlPlane, secretRef(draft));
  if (namesake && namesake.type !== LINK_TYPE) {
    const summary = `${describeObject(secretRef(draft))} exists, and is not a link`;
    throw new KubecredError('link-target-foreign', summary, { fix: 'Give the link another name.' });
  }
  for (const object of draft.consumers.flatMap((one) => [
    planConsumerSecret(draft, one),
    ...planCompanions(draft, one),
  ])) {
    if (object.apiVersion !== 'v1' && !(await serves(controlPlane, object))) {
      throw new KubecredError(
        'link-crd-missing',
        `the control plane has no CRD for ${object.kind} (${object.apiVersion})`,
        {
          fix: 'Install the operator first, or choose the cluster that it runs in with --context.',
        },
      );
    }
    const found = await loadObject(session, object, signal);
    if (!found) continue;
    if (!hasLinkAnnotation(draft, found)) throw foreignError(draft, object);
    if (!found.immutable && (!object.type || found.type === object.type)) continue;
    const problem = found.immutable ? 'is immutable' : 'is of another type';
    throw new KubecredError('object-mismatch', `${describeObject(object)} exists, but ${problem}`, {
      fix: `That cannot be changed. Run this again once it is gone:\n  ${kubectlCommand(session, 'delete', object)}`,
    });
  }
}

/** Finds the commonest lack of rights. An undefined namespace stands for a cluster-wide binding. */
async function checkAdministrator(
  { session, signal }: Access,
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

async function checkRemoteObjects({ session, signal }: Access, draft: Draft): Promise<void> {
  for (const consumer of draft.consumers) {
    for (const { kind, name, namespace = '' } of consumer.rights) {
      await checkRoles(session, namespace, kind === 'Role' ? { roles: [name] } : { clusterRoles: [name] }, signal);
    }
    const account = planWorker(draft, consumer);
    if (!consumer.serviceAccount || (await loadObject(session, account, signal))) continue;
    throw new KubecredError('link-account-gone', `${describeObject(account)} does not exist on the remote`, {
      fix: `Check the names of the account and of its namespace, or create it:\n  ${kubectlCommand(session, 'create', account)}`,
    });
  }
}

async function checkFederation({ controlPlane, remote }: Admins, { issuer }: Draft): Promise<void> {
  if (!issuer?.startsWith('https://')) throw invalidIssuerError();
  if (issuer === (await tryLoadIssuer(remote))) throw sharedIssuerError(issuer);
  if (await servesLinks(controlPlane)) return;
  throw new KubecredError(
    'link-crd-missing',
    'the control plane has no CRD for Link, in which a federated link is kept',
    {
      fix: 'Install it with the controller:\n  kubecred controller manifests --image IMAGE | kubectl apply -f -',
    },
  );
}

export async function checkAddress(remote: Access, address: RemoteAddress): Promise<void> {
  try {
    await probeAddress(remote, address);
  } catch (error) {
    if (!(error instanceof KubecredError) || error.code === 'link-address-refused') throw error;
    const hint =
      "Name another with --advertise-server, or correct the Link's server and CA. If only the control plane can reach it, pass --no-verify-address.";
    throw amend(error, { evidence: [`The link's address is ${address.server}`], fix: `${error.fix}\n${hint}` });
  }
}

export async function preflight(admins: Admins, draft: Draft): Promise<void> {
  const { controlPlane, remote } = admins;
  const { consumers, mode } = draft;
  checkServer(draft.server);
  await checkVersion(remote, draft);
  const local = [draft.namespace, ...consumers.map(({ namespace }) => namespace)];
  await checkAdministrator(
    controlPlane,
    'the control plane',
    local,
    mode === 'federated' ? [...local, undefined] : local,
  );
  await checkLocalObjects(controlPlane, draft);
  const withSecrets = mode === 'federated' ? [] : [...consumers.map((one) => one.remoteNamespace), RENEWER_NAMESPACE];
  const bound = consumers.flatMap(({ rights }) => rights.map(({ namespace }) => namespace));
  await checkAdministrator(remote, 'the remote', withSecrets, [...remoteNamespaces(draft), ...bound]);
  await checkRemoteObjects(remote, draft);
  if (mode === 'federated') await checkFederation(admins, draft);
}
