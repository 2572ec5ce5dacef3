import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { bodyOf, stdoutOf, until } from '../../../lab/index.js';
import { loadClusterUid } from '../../../src/link/admin/admins.js';
import { baseName } from '../../../src/link/admin/draft.js';
import { planControllerRight } from '../../../src/link/admin/plan-local.js';
import { planAccess } from '../../../src/link/admin/plan-remote.js';
import { deriveLinkId } from '../../../src/link/names.js';
import { planNamespace, planRole } from '../../../src/link/rbac.js';
import { claimsOf, DAY, type Pair, secretPath } from '../pair.js';
import { listed } from './declared.js';

const RENEWERS = 'kubecred-renewers';

/** The objects of a link and of the controller as the first release made them. Returns the controller's kubeconfig. */
async function addInFormat1(pair: Pair, name: string) {
  const ref = { name, namespace: name };
  const id = deriveLinkId(await loadClusterUid(pair.admins.controlPlane), ref);
  const worker = baseName({ name, id });
  const generation = `${worker}-0123456789`;
  const labels = { 'app.kubernetes.io/managed-by': 'kubecred', 'kubecred/link-id': id };
  const own = (namespace: string) => ({
    name: generation,
    namespace,
    labels: { ...labels, 'kubecred/generation': '0123456789' },
  });
  const consumer = {
    for: 'token',
    remoteNamespace: 'apps',
    rights: [{ kind: 'ClusterRole', name: 'pod-reader', namespace: 'apps' }],
  };
  const mayMint = { apiGroups: [''], resources: ['serviceaccounts/token'], resourceNames: [worker], verbs: ['create'] };
  const annotations = { 'kubernetes.io/service-account.name': generation };
  await pair.east.apply([
    ...['apps', RENEWERS].map((namespace) => planNamespace(namespace)),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: worker, namespace: 'apps', labels } },
    ...planAccess({ ...ref, id, version: 1, mode: 'anchor' }, consumer),
    { apiVersion: 'v1', kind: 'Secret', metadata: own('apps') },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: own(RENEWERS) },
    ...planRole(own('apps'), { kind: 'ServiceAccount', name: generation, namespace: RENEWERS }, [mayMint]),
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { ...own(RENEWERS), annotations },
      type: 'kubernetes.io/service-account-token',
    },
  ]);
  const get = (namespace: string, path: string) =>
    bodyOf(pair.east.request('GET', `/api/v1/namespaces/${namespace}/${path}`));
  const pin = async (namespace: string, kind: string, object: string) => ({
    name: object,
    uid: (await get(namespace, `${kind}/${object}`)).metadata.uid,
  });
  const targets = ['token', 'flux'].map((kind) => ({
    consumer: kind,
    namespace: 'apps',
    name: `${name}-${kind}`,
    seconds: DAY,
  }));
  const fields = {
    version: 1,
    id,
    server: pair.east.server,
    certificateAuthority: pair.east.ca.cert,
    worker: { namespace: 'apps', ...(await pin('apps', 'serviceaccounts', worker)), dedicated: true },
    grants: { roles: [], clusterRoles: ['pod-reader'], clusterWideRoles: [] },
    handle: await pin('apps', 'secrets', generation),
    renewer: { mode: 'anchor', namespace: RENEWERS, ...(await pin(RENEWERS, 'serviceaccounts', generation)) },
    admissionPolicy: false,
    targets,
  };
  const token = atob(await until(async () => (await get(RENEWERS, `secrets/${generation}`)).data?.token));
  const controller = { kind: 'ServiceAccount', name: 'kubecred-controller', namespace: name };
  await pair.hub.apply([
    ...[name, 'apps'].map((namespace) => planNamespace(namespace)),
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: ref,
      type: 'kubecred/link',
      stringData: { token, 'link.json': JSON.stringify(fields) },
    },
    ...planRole({ name: 'kubecred-controller', namespace: name }, controller, [
      { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] },
      {
        apiGroups: ['', 'coordination.k8s.io'],
        resources: ['events', 'configmaps', 'leases'],
        verbs: ['create', 'get', 'update'],
      },
    ]),
    ...targets.flatMap((target) => [
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: target.name, namespace: 'apps', annotations: { 'kubecred/link': `${name}/${name}` } },
      },
      ...planRole({ name: planControllerRight(ref, target)[0].metadata.name, namespace: 'apps' }, controller, [
        { apiGroups: [''], resources: ['secrets'], resourceNames: [target.name], verbs: ['get', 'update'] },
      ]),
    ]),
  ]);
  return pair.hub.writeKubeconfig({
    user: { token: await pair.hub.mintServiceAccountToken('kubecred-controller', { namespace: name }) },
  });
}

export function formatOneCases(pair: Pair) {
  it('renews a link of format 1 under its old rights, keeps it so through a repair, and splits it when applied', async ({
    onTestFinished,
  }) => {
    const kubeconfig = await addInFormat1(pair, 'released');
    const running = pair.scratch.startCli(['controller', '-n', 'released', '--kubeconfig', kubeconfig]);
    onTestFinished(() => running.stop('SIGKILL'));
    const tokens = async () =>
      Promise.all(['token', 'flux'].map(async (kind) => (await pair.secret('apps', `released-${kind}`)).token));
    const workers = async () => new Set((await tokens()).map((token) => claimsOf(token).sub)).size;
    await until(async () => (await tokens()).every(Boolean), { intervalMs: 250 });
    // It is not allowed to watch, so it polls.
    await pair.patch('apps', 'released-token', { data: null });
    await until(async () => (await tokens()).every(Boolean), { intervalMs: 500 });
    expect((await running.stop('SIGTERM')).stderr).not.toContain('"level":"error"');

    const where = ['--controller-namespace', 'released'];
    const fields = async () => JSON.parse((await pair.secret('released', 'released')).text['link.json']);
    const { handle, worker } = await fields();
    await bodyOf(pair.east.request('DELETE', secretPath('apps', handle.name)));
    await stdoutOf(pair.cli(['link', 'repair', 'released', ...where]));
    expect([await fields(), await workers()]).toMatchObject([{ version: 1, worker }, 1]);
    const bindings = '/apis/rbac.authorization.k8s.io/v1/namespaces/apps/rolebindings';
    await bodyOf(
      pair.east.request(
        'DELETE',
        `${bindings}?labelSelector=kubecred/link-id=${(await fields()).id},!kubecred/generation`,
      ),
    );
    await until(async () => (await listed(pair, 'released')).code === 'link-binding-gone');

    await pair.apply(parse(await stdoutOf(pair.cli(['link', 'export', 'released', ...where]))));
    expect([
      (await fields()).version,
      await workers(),
      ...(await Promise.all((await tokens()).map((token) => pair.statusOf(token)))),
    ]).toEqual([2, 2, 200, 200]);
    expect((await pair.east.request('GET', `/api/v1/namespaces/apps/serviceaccounts/${worker.name}`)).status).toBe(404);
  });
}
