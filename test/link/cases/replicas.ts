import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { bodyOf, stdoutOf, until } from '../../../lab/index.js';
import { loadReported } from '../../../src/link/reported.js';
import { ROOT } from '../../support/examples.js';
import { DAY, type Pair } from '../pair.js';

export function replicaCases(pair: Pair) {
  it('says which right it lacks, and is not ready until the manifests are applied', async ({ onTestFinished }) => {
    const kubeconfig = await pair.deploy('lacking');
    const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'create', 'update', 'patch'] }];
    const role = '/apis/rbac.authorization.k8s.io/v1/namespaces/lacking/roles/kubecred-controller';
    await bodyOf(pair.hub.request('PATCH', role, { rules }));
    const running = pair.scratch.startCli([
      'controller',
      '-n',
      'lacking',
      '--kubeconfig',
      kubeconfig,
      '--listen',
      '127.0.0.1:0',
    ]);
    onTestFinished(() => running.stop('SIGKILL'));
    const { port } = JSON.parse((await running.waitFor(/^.*"started".*\n/m))[0]);
    expect(JSON.parse((await running.waitFor(/^.*"not ready".*\n/m))[0])).toMatchObject({
      code: 'link-controller-forbidden',
      reason: expect.stringContaining('watch secrets, watch links'),
      fix: expect.stringContaining('controller manifests'),
    });
    const readiness = async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).status;
    expect(await readiness()).toBe(503);
    await pair.deploy('lacking');
    await until(async () => (await readiness()) === 200, { intervalMs: 500 });
  });

  it('stops renewing when a Link is deleted, says so, and resumes when it is applied', async ({ onTestFinished }) => {
    await pair.add('deleting', 'deleting');
    const where = ['--controller-namespace', 'deleting'];
    const flags = [...where, '--kubeconfig', await pair.deploy('deleting'), '--listen', '127.0.0.1:0'];
    const running = pair.scratch.startCli(['controller', ...flags], { timeoutMs: 150_000 });
    onTestFinished(() => running.stop('SIGKILL'));
    const { port } = JSON.parse((await running.waitFor(/^.*"started".*\n/m))[0]);
    const exported = await stdoutOf(pair.cli(['link', 'export', ...where]));
    await stdoutOf(pair.hub.kubectl(['delete', 'link', 'deleting', '-n', 'deleting']));
    await running.waitFor(/link-deleted/);
    const expired = await pair.age('apps', 'deleting-kubeconfig', 2 * DAY);

    const stopped = { health: 'failing', code: 'link-deleted', fix: expect.stringContaining('link remove deleting') };
    expect((await pair.pass('deleting')).deleting).toMatchObject(stopped);
    expect(await loadReported(pair.admins.controlPlane, 'deleting')).toMatchObject([stopped]);
    await expect(pair.rekey('deleting', 'deleting', true)).rejects.toMatchObject({ code: 'link-deleted' });
    expect((await pair.cli(['link', 'renew', 'deleting', ...where])).code).toBe(1);
    expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toContain(
      'kubecred_link_problem{link="deleting",code="link-deleted"} 1',
    );
    expect(readFileSync(`${ROOT}deploy/alerts.yaml`, 'utf8')).toContain('code="link-deleted"');
    expect((await pair.secret('apps', 'deleting-kubeconfig')).token).toBe(expired);

    await pair.hub.apply([parse(exported)]);
    await running.waitFor(/link recovered/);
    expect(await pair.statusOf((await pair.secret('apps', 'deleting-kubeconfig')).token)).toBe(200);
  });
}
