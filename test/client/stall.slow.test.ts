// A relay before a real API server stops forwarding on its open connections. The times are the documented limits.
import { setTimeout as sleep } from 'node:timers/promises';
import * as k8s from '@kubernetes/client-node';
import { describe, expect, test, vi } from 'vitest';
import { bodyOf, createScratch, fetchBinaries, startRelay, stdoutOf, until } from '../../lab/index.js';
import { createKubeConfig } from '../../src/client-node/index.js';
import { connect } from '../../src/index.js';
import { furnish, STATE } from '../gateway/support.js';
import { DAY, startPair } from '../link/pair.js';
import { failureOf } from '../support/client.js';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

const [READ_MS, SILENT_MS, WATCH_MS] = [15_000, 45_000, 50_000];
const MAPS = '/api/v1/namespaces/default/configmaps';

vi.setConfig({ maxConcurrency: 20, testTimeout: 150_000 });

async function within(ms, work) {
  const started = performance.now();
  const result = await work;
  expect(performance.now() - started).toBeLessThan(ms);
  return result;
}

describeNeeding(['controller-manager'], 'after a stall', () => {
  const pair = useStarted(startPair);
  const addMap = (name) => bodyOf(pair.hub.request('POST', MAPS, { metadata: { name } }));

  async function relayed({ onTestFinished }) {
    const relay = await startRelay(pair.hub.server);
    onTestFinished(() => relay.close());
    const parts = { cluster: { ...pair.hub.cluster, server: relay.url }, user: { token: pair.hub.staticTokens.admin } };
    return { relay, parts, kubeconfig: await pair.hub.writeKubeconfig(parts) };
  }

  describe.concurrent.each([
    ['http2', {}],
    ['http1', { DISABLE_HTTP2: '1' }],
  ])('on %s', (protocol, env) => {
    async function library(context) {
      const { relay, kubeconfig } = await relayed(context);
      const kube = await connect({ kubeconfig, host: { env } });
      context.onTestFinished(() => kube.close());
      await (await kube.fetch('/version')).text();
      return { relay, kube };
    }

    test('a read succeeds', async (context) => {
      const { relay, kube } = await library(context);
      relay.stall();
      expect((await within(READ_MS, kube.fetch(MAPS))).status).toBe(200);
    });

    test('a write fails, and is not sent again', async (context) => {
      const { relay, kube } = await library(context);
      const name = `write-${protocol}`;
      const headers = { 'content-type': 'application/json' };
      const create = () => kube.fetch(MAPS, { method: 'POST', headers, body: JSON.stringify({ metadata: { name } }) });
      expect((await (await create()).json()).metadata.name).toBe(name);
      expect((await (await kube.fetch(`${MAPS}/${name}`, { method: 'DELETE' })).json()).status).toBe('Success');
      relay.stall();
      expect((await within(protocol === 'http2' ? READ_MS : SILENT_MS, failureOf(create()))).code).toBe(
        'connection-lost',
      );
      expect((await kube.fetch(`${MAPS}/${name}`)).status).toBe(404);
    });

    test('watch() misses no event', async (context) => {
      const { relay, kube } = await library(context);
      const [before, after] = [`watch-${protocol}-before`, `watch-${protocol}-after`];
      const [seen, stopping] = [[], new AbortController()];
      context.onTestFinished(() => stopping.abort());
      const watching = async () => {
        for await (const { object } of kube.watch(MAPS, { signal: stopping.signal })) seen.push(object.metadata.name);
      };
      watching().catch(() => {});
      await sleep(2000);
      await addMap(before);
      await until(() => seen.includes(before));
      relay.stall();
      await addMap(after);
      await until(() => seen.includes(after), { timeoutMs: WATCH_MS });
      expect(seen.filter((name) => name.startsWith(`watch-${protocol}`))).toEqual([before, after]);
    });

    test("the adapter's informer misses no event", async (context) => {
      const { relay, kubeconfig } = await relayed(context);
      const config = await createKubeConfig({ kubeconfig, host: { env } });
      const api = config.makeApiClient(k8s.CoreV1Api);
      const informer = k8s.makeInformer(config, MAPS, () => api.listNamespacedConfigMap({ namespace: 'default' }));
      context.onTestFinished(() => informer.stop().then(() => config.close()));
      const [before, after] = [`informer-${protocol}-before`, `informer-${protocol}-after`];
      const [seen, errors] = [[], []];
      informer.on('add', ({ metadata: { name } }) => name.startsWith(`informer-${protocol}`) && seen.push(name));
      informer.on('error', (error) => errors.push(error));
      await informer.start();
      await addMap(before);
      await until(() => seen.includes(before));
      relay.stall();
      await addMap(after);
      await until(() => seen.includes(after), { timeoutMs: WATCH_MS });
      expect([seen, errors]).toEqual([[before, after], []]);
    });

    test('kubectl works through the agent, and its watch ends', async (context) => {
      const [{ relay, parts }, scratch, { kubectl }] = [
        await relayed(context),
        await createScratch(),
        await fetchBinaries(),
      ];
      await furnish(scratch, parts);
      context.onTestFinished(() => scratch.cli(['agent', 'stop']).then(() => scratch.remove()));
      await stdoutOf(scratch.cli(['agent', 'start'], { env }));
      const options = { env: { KUBECONFIG: scratch.path(STATE, 'agent/config') } };
      const get = () => stdoutOf(scratch.run(kubectl, ['get', '--raw', '/version'], options));
      // On HTTP/1.1 only a watch with a time limit has a bound.
      const limit = protocol === 'http1' ? '&timeoutSeconds=30' : '';
      const watch = scratch.start(kubectl, ['get', '--raw', `/api/v1/namespaces?watch=true${limit}`], options);
      context.onTestFinished(() => watch.stop());
      await watch.waitFor(/ADDED/);
      await get();
      relay.stall();
      const [version, { code }] = await Promise.all([within(READ_MS, get()), within(SILENT_MS, watch.result)]);
      expect([JSON.parse(version).major, code]).toEqual(['1', 1]);
    });

    test('the controller goes on renewing', async (context) => {
      const { relay, kubeconfig } = await relayed(context);
      const name = `stall-${protocol}`;
      await pair.add(name, name);
      const flags = ['-n', name, '--kubeconfig', kubeconfig, '--check-interval', '1s'];
      const controller = pair.scratch.startCli(['controller', ...flags], { env, timeoutMs: 0 });
      context.onTestFinished(() => controller.stop('SIGKILL'));
      const untilRenewed = async (timeoutMs) => {
        const expired = await pair.age('apps', `${name}-kubeconfig`, 2 * DAY);
        const current = async () => (await pair.secret('apps', `${name}-kubeconfig`)).token;
        await until(async () => (await current()) !== expired, { timeoutMs, intervalMs: 500 });
        return current();
      };
      await untilRenewed(60_000);
      relay.stall();
      // It may lose its Lease meanwhile, and then has to win it again.
      expect(await pair.statusOf(await untilRenewed(WATCH_MS + 20_000))).toBe(200);
    });
  });
});
