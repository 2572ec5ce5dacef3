import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { bodyOf, startRelay, stdoutOf, until } from '../../../lab/index.js';
import { openSession } from '../../../src/client/open.js';
import { runController } from '../../../src/link/controller/run.js';
import { loadReported } from '../../../src/link/reported.js';
import { ROOT } from '../../support/examples.js';
import { DAY, JWT, logLines, type Pair } from '../pair.js';

export function replicaCases(pair: Pair) {
  const holderIn = async (namespace: string) =>
    (
      await bodyOf(
        pair.hub.request('GET', `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/kubecred-controller`),
      )
    ).spec.holderIdentity;
  const untilRenewed = async (name: string) => {
    const expired = await pair.age('apps', name, 2 * DAY);
    await until(async () => (await pair.secret('apps', name)).token !== expired, { intervalMs: 200 });
  };

  /** A controller in this process, with a short Lease. */
  async function startInProcess(namespace: string, kubeconfig: string, onTestFinished) {
    const session = await openSession({ kubeconfig, host: { env: {} } });
    const stopping = new AbortController();
    const lines: { message: string; code?: string; at: number }[] = [];
    const log = (_level, message, fields) => lines.push({ message, ...fields });
    const electionTimes = { duration: 6000, renewDeadline: 4000, retry: 250 };
    const running = runController(session, { namespace, log, checkInterval: 1000, electionTimes }, stopping.signal);
    onTestFinished(async () => {
      stopping.abort();
      await running.finally(() => session.close());
    });
    const count = (message: string) => lines.filter((line) => line.message === message).length;
    return { lines, count };
  }

  it('hands over within 30 s when the leader is killed, serves health and metrics, and stops cleanly', async ({
    onTestFinished,
  }) => {
    const kubeconfig = await pair.deploy('replicas');
    await pair.add('replicas', 'replicas');
    const start = async () => {
      const flags = ['-n', 'replicas', '--kubeconfig', kubeconfig, '--listen', '127.0.0.1:0', '--check-interval', '1s'];
      const running = pair.scratch.startCli(['controller', ...flags]);
      onTestFinished(() => running.stop('SIGKILL'));
      const { identity, port } = JSON.parse((await running.waitFor(/^.*"started".*\n/m))[0]);
      const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
      await until(async () => (await get('/readyz')).ok);
      return { ...running, identity, get, metrics: async () => (await get('/metrics')).text() };
    };
    const first = await start();
    const second = await start();
    expect([await holderIn('replicas'), (await second.get('/healthz')).status]).toEqual([first.identity, 200]);
    await untilRenewed('replicas-kubeconfig');
    expect(await second.metrics()).toContain('kubecred_controller_leader 0');
    expect(second.output().stderr).not.toContain('renewed');

    await first.stop('SIGKILL');
    await until(async () => (await holderIn('replicas')) === second.identity, { timeoutMs: 30_000, intervalMs: 250 });
    await untilRenewed('replicas-kubeconfig');
    await second.waitFor(/"renewed"/);
    const metrics = await second.metrics();
    const [, left] =
      /^kubecred_link_token_expiry_seconds\{link="replicas",target="apps\/replicas-kubeconfig"\} (\S+)$/m.exec(metrics);
    expect(Number(left) / DAY).toBeCloseTo(1, 2);
    expect(metrics).toContain('kubecred_link_renewals_total{cause="expired"} 1');
    const { rules } = parse(readFileSync(`${ROOT}deploy/alerts.yaml`, 'utf8')).groups[0];
    for (const name of rules.flatMap(({ expr }) => expr.match(/kubecred_\w+/g)))
      expect(metrics).toContain(`# TYPE ${name} `);

    const { code, stderr } = await second.stop('SIGTERM');
    expect([code, await holderIn('replicas')]).toEqual([0, '']);
    expect(logLines(stderr).map(({ level }) => level)).not.toContain('error');
    expect(stderr + metrics).not.toMatch(JWT);
  });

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

  it('stops leading while it cannot reach the control plane, and leads again afterwards', async ({
    onTestFinished,
  }) => {
    await pair.add('cut-off', 'cut-off');
    const { hostname: host, port } = new URL(pair.hub.server);
    let relay = await startRelay(() => ({ host, port: Number(port) }));
    onTestFinished(() => relay.close());
    const { count } = await startInProcess(
      'cut-off',
      await pair.hub.writeKubeconfig({ cluster: { server: relay.url } }),
      onTestFinished,
    );
    await until(() => count('became the leader') > 0);
    await relay.close();
    await until(() => count('stopped leading') === count('became the leader'));
    relay = await startRelay(pair.hub.server, { port: relay.port });
    await untilRenewed('cut-off-kubeconfig');
    expect(count('became the leader')).toBeGreaterThan(1);
  });

  it('backs off from a remote that is down, and recovers by itself when it returns', async ({ onTestFinished }) => {
    const { hostname: host, port } = new URL(pair.east.server);
    const attempts: number[] = [];
    let isDown = false;
    const relay = await startRelay(() => {
      if (isDown) attempts.push(performance.now());
      return isDown ? { path: pair.scratch.path('nothing.sock') } : { host, port: Number(port) };
    });
    onTestFinished(() => relay.close());
    await pair.add('outage', 'outage', { advertiseServer: relay.url });
    isDown = true;
    const expired = await pair.age('apps', 'outage-kubeconfig', 31 * DAY);
    const { count } = await startInProcess('outage', pair.hub.kubeconfig, onTestFinished);
    // Pauses of 1 s, 2 s and 4 s, each up to a fifth shorter, where the check interval alone would give 1 s.
    await until(() => attempts.length >= 3 && attempts.at(-1) - attempts.at(-2) > 3000);
    expect((await pair.secret('apps', 'outage-kubeconfig')).token).toBe(expired);
    isDown = false;
    await until(() => count('renewed') === 1);
    expect(await pair.statusOf((await pair.secret('apps', 'outage-kubeconfig')).token)).toBe(200);
    expect(count('link stopped')).toBeLessThan(attempts.length);
  });
}
