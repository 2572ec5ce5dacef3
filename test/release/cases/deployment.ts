import { symlink } from 'node:fs/promises';
import { expect, it } from 'vitest';
import { bodyOf, fetchTool, kubeconfigText, startCluster, startNode, stdoutOf, until } from '../../../lab/index.js';
import { examples, ROOT, runShellExample } from '../../support/examples.js';
import { owned, testScratch } from '../../support/fixtures.js';
import type { Release } from '../support.js';

const SYSTEM = 'kubecred-system';
const CONTROLLERS = [
  'deployment',
  'replicaset',
  'garbage-collector',
  'root-ca-certificate-publisher',
  'serviceaccount',
  'clusterrole-aggregation',
]
  .map((name) => `${name}-controller`)
  .join(',');
const MONTH = 31 * 24 * 3600;

/** The lab's node has no pod network and no Services, and its other pod listens on 8080. */
const VALUES = {
  image: { pullPolicy: 'Never' },
  replicas: 1,
  port: 8081,
  env: [
    { name: 'KUBERNETES_SERVICE_HOST', value: '127.0.0.1' },
    { name: 'KUBERNETES_SERVICE_PORT', value: '6443' },
  ],
};

export function deploymentCases(release: Release) {
  it('runs the image, renews an expired link, and keeps it when uninstalled', { timeout: 300_000 }, async () => {
    const [hub, east, scratch] = await Promise.all([
      owned(startNode({ controllerManager: { controllers: CONTROLLERS } })),
      owned(startCluster({ controllerManager: true })),
      testScratch(),
    ]);
    const contexts = Object.entries({ hub, east }).map(([name, { cluster, staticTokens }]) => ({
      name,
      cluster,
      user: { token: staticTokens.admin },
    }));
    await scratch.write('home/.kube/config', kubeconfigText(...contexts));
    await scratch.write('values.yaml', JSON.stringify(VALUES));
    await symlink(`${ROOT}deploy`, scratch.path('deploy'));
    await scratch.link('helm', await fetchTool('helm'));
    await scratch.link('kubectl', hub.kubectlPath);
    await scratch.link('kubecred', release.binary);
    await Promise.all([hub.importImage(release.image), hub.admit(Number(new URL(east.server).port))]);
    const shell = (script: string) =>
      stdoutOf(runShellExample(scratch, script, { env: { REPOSITORY: 'localhost/kubecred' } }));
    const [install, upgrade, uninstall] = examples('docs/install.md', 'sh').filter((code) => code.includes('helm '));

    // With no scheduler, the pod stays pending.
    await shell(install);
    await shell('kubectl create namespace apps');
    // By name, so that the image's resolver is used.
    const server = east.server.replace('127.0.0.1', 'localhost');
    await shell(`kubecred link add east --remote-context east --for token -n apps --advertise-server ${server}`);
    const path = '/api/v1/namespaces/apps/secrets/east-token';
    const heldToken = async () => atob((await bodyOf(hub.request('GET', path))).data.token);
    const statusOf = async (token: string) => (await east.request('GET', '/api', undefined, { token })).status;
    const expired = east.shiftToken(await heldToken(), -MONTH);
    await bodyOf(hub.request('PATCH', path, { stringData: { token: expired } }));
    expect(await statusOf(await heldToken())).toBe(401);

    await shell(`helm upgrade kubecred deploy/chart -n ${SYSTEM} --reuse-values -f values.yaml`);
    const placement = { nodeName: hub.nodeName, hostNetwork: true, dnsPolicy: 'Default' };
    const patch = JSON.stringify({ spec: { template: { spec: placement } } });
    await shell(`kubectl patch deployment kubecred-controller -n ${SYSTEM} -p '${patch}'`);
    await shell(`kubectl rollout status deployment/kubecred-controller -n ${SYSTEM} --timeout=100s`).catch(async () => {
      throw new Error(
        await shell(
          `kubectl describe pods -n ${SYSTEM}; kubectl logs -n ${SYSTEM} deployment/kubecred-controller || :`,
        ),
      );
    });
    await until(async () => (await heldToken()) !== expired, { what: 'the renewal' });
    expect(await statusOf(await heldToken())).toBe(200);
    await shell(`kubectl wait --for=condition=Ready link/east -n ${SYSTEM}`);
    const log = await shell(`kubectl logs -n ${SYSTEM} deployment/kubecred-controller`);
    const lines = log.trim().split('\n');
    expect(lines.map((line) => JSON.parse(line))).toContainEqual(
      expect.objectContaining({ msg: 'renewed', link: 'east', cause: 'expired' }),
    );

    await shell(upgrade);
    const kept = 'kubectl get secrets,links,rolebindings -A -l app.kubernetes.io/managed-by=kubecred -o name';
    const before = await shell(kept);
    expect(before.split('\n')).toEqual(expect.arrayContaining(['secret/east', 'secret/east-token']));
    await shell(uninstall);
    expect(await shell(`kubectl get deployments,serviceaccounts,services,pdb -n ${SYSTEM} -o name`)).toBe(
      'serviceaccount/default\n',
    );
    expect(await shell(kept)).toBe(before);
    expect(await shell(`kubectl get links -n ${SYSTEM} -o name`)).toBe('link.kubecred.dev/east\n');
    expect(JSON.parse(await shell('kubecred link list -o json')).links).toMatchObject([
      { name: 'east', health: 'healthy' },
    ]);
  });
}
