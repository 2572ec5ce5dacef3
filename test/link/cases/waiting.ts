// These wait in real time, for a Lease, a pause or a time limit.
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { bodyOf, startRelay, startSilentListener, until } from '../../../lab/index.js';
import { openSession } from '../../../src/client/open.js';
import { runController } from '../../../src/link/controller/run.js';
import { ROOT } from '../../support/examples.js';
import { DAY, inventory, JWT, logLines, type Pair } from '../pair.js';

export function waitingCases(pair: Pair) {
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

  it('a remote that fills no anchor is named, the anchor is taken away, and a rolling link works there', async () => {
    const toHub = { ...pair.admins, remote: pair.admins.controlPlane };
    const add = (more: object) => pair.add('unfilled', 'unfilled', { clusterRoles: [], ...more }, toHub);
    const error = await add({}).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'link-anchor-unfilled', fix: expect.stringContaining('--renewer rolling') });
    const own = async () =>
      (await inventory(pair.hub, 'kubecred/link-id')).filter((line) => line.includes('-unfilled-'));
    expect(await own()).toEqual([]);
    const { renewer } = await add({ renewer: 'rolling' });
    expect(await own()).not.toEqual([]);
    expect(renewer.expiresAt - renewer.receivedAt).toBe(30 * DAY * 1000);
  });

  it('renews the other links while a remote is silent, and then names it', async ({ onTestFinished }) => {
    const silent = await startSilentListener();
    onTestFinished(() => silent.close());
    await pair.add('silence', 'dead');
    await pair.add('silence', 'live');
    await pair.editRecord('silence', 'dead', { server: silent.url });
    const expired = await pair.age('apps', 'live-kubeconfig', 2 * DAY);
    const order: string[] = [];
    const { dead } = await pair.pass('silence', {
      log: (_level, message, { link }) => order.push(`${link} ${message}`),
    });
    expect(order.slice(0, 2)).toEqual(['live renewed', 'dead link stopped']);
    expect(dead).toMatchObject({ health: 'failing', code: expect.stringMatching(/timeout$/) });
    expect((await pair.secret('apps', 'live-kubeconfig')).token).not.toBe(expired);
  });
}
