import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createExecPlugin, grant, sendJson, until } from '../../lab/index.js';
import { connectTo, connectToFake, failureOf } from '../support/client.js';
import { ROOT, readerScratch } from '../support/examples.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';

const label = ({ type, object }) => `${type} ${object.metadata.name}`;

async function take(events, count) {
  const taken = [];
  while (taken.length < count) taken.push((await events.next()).value);
  return taken;
}

describe('on a real API server', () => {
  const cluster = useCluster({ apiServerFlags: { 'etcd-compaction-interval': '1s' } });
  const maps = (namespace) => `/api/v1/namespaces/${namespace}/configmaps`;
  const send = (...args) => until(async () => (await cluster.request(...args)).status < 300);
  const add = (namespace, name, data = {}, labels = {}) =>
    send('POST', maps(namespace), { metadata: { name, labels }, data });
  const change = (namespace, name, data) => send('PUT', `${maps(namespace)}/${name}`, { metadata: { name }, data });
  const remove = (namespace, name) => send('DELETE', `${maps(namespace)}/${name}`);
  const addNamespace = (name) => send('POST', '/api/v1/namespaces', { metadata: { name } });
  const connectAs = async (token = cluster.staticTokens.admin, options = {}) =>
    connectTo(await testScratch(), { cluster: cluster.cluster, user: { token } }, options);

  test('it lists in pages, keeps the selector, follows changes, and ends on abort', async () => {
    await addNamespace('pages');
    for (const name of 'abcde') await add('pages', name, {}, { keep: String(name !== 'c') });
    const requests = [];
    const kube = await connectAs(undefined, {
      host: { onEvent: ({ step }) => step === 'request' && requests.push(step) },
    });
    const stopping = new AbortController();
    const events = kube.watch(`${maps('pages')}?labelSelector=keep%3Dtrue&limit=2`, { signal: stopping.signal });
    const [first] = await take(events, 1);
    expect(first).toMatchObject({ type: 'ADDED', object: { kind: 'ConfigMap', apiVersion: 'v1' } });
    await sleep(100);
    expect(requests, 'the next page waits for the consumer').toHaveLength(1);
    expect((await take(events, 3)).map(label)).toEqual(['ADDED b', 'ADDED d', 'ADDED e']);
    await remove('pages', 'a');
    await add('pages', 'f', { text: 'é'.repeat(200_000) }, { keep: 'true' });
    const later = await take(events, 2);
    expect(later.map(label)).toEqual(['DELETED a', 'ADDED f']);
    expect(later[1].object.data.text).toBe('é'.repeat(200_000));
    const waiting = events.next();
    stopping.abort();
    expect(await waiting).toEqual({ done: true, value: undefined });
  });

  test('a refusal throws with its Status, and one object is not a collection', async () => {
    const stranger = await connectAs(cluster.tokens.mint({ user: 'stranger', groups: [] }).token);
    expect(await failureOf(stranger.watch(maps('default')).next())).toMatchObject({
      code: 'forbidden',
      details: { status: 403, reason: 'Forbidden', kind: 'configmaps' },
    });
    const admin = await connectAs();
    expect((await failureOf(admin.watch('/api/v1/namespaces/default').next())).code).toBe('usage');
    expect((await failureOf(admin.watch('/api/v1/nothings').next())).code).toBe('not-found');
  });

  test('a caller who may list and not watch is refused too', async () => {
    await addNamespace('lister');
    const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
    await cluster.apply(grant('lister', rules));
    const kube = await connectAs(cluster.tokens.mint({ user: 'lister', groups: [] }).token);
    await until(async () => (await kube.fetch(maps('lister'))).ok);
    expect((await failureOf(kube.watch(maps('lister')).next())).details.message).toContain('cannot watch');
  });

  test('the example operator misses nothing through a killed server, a compacted history, a revoked token and a restart', async () => {
    const source = readFileSync(`${ROOT}examples/config-sync.js`, 'utf8');
    expect(source.trimEnd().split('\n').length).toBeLessThan(40);
    await addNamespace('shop');
    for (const name of ['same', 'changed', 'deleted', 'recreated']) await add('shop', name, { v: '1' });
    const scratch = await readerScratch();
    const plugin = await owned(createExecPlugin(scratch, () => cluster.tokens.mint()));
    const KUBECONFIG = await cluster.writeKubeconfig({ user: plugin.user, namespace: 'shop' });
    const script = await scratch.write('operator.mjs', source);
    const start = () => scratch.start('node', [script, 'out'], { env: { KUBECONFIG } });
    let operator = start();
    const log = () => operator.output().stdout.trim().split('\n');
    try {
      await until(() => log().length === 4);

      cluster.tokens.revokeAll();
      await cluster.stopApiServer();
      await operator.waitFor(/connection-refused/);
      // While it is paused, the history that it would resume from is made and then compacted.
      operator.child.kill('SIGSTOP');
      await cluster.restartApiServer();
      const before = (await cluster.request('GET', maps('shop'))).body.metadata.resourceVersion;
      await change('shop', 'changed', { v: '2' });
      for (const name of ['deleted', 'recreated']) await remove('shop', name);
      for (const name of ['recreated', 'new']) await add('shop', name, { v: '2' });
      const old = `${maps('shop')}?resourceVersion=${before}&resourceVersionMatch=Exact`;
      await cluster.restartApiServer();
      await until(async () => (await cluster.request('GET', old)).status === 410, { intervalMs: 500 });
      operator.child.kill('SIGCONT');

      await until(() => log().length >= 9);
      await change('shop', 'new', { v: '3' });
      await operator.waitFor(/MODIFIED new/);
      expect(log().slice(4)).toEqual([
        'MODIFIED changed',
        'ADDED new',
        'DELETED recreated',
        'ADDED recreated',
        'DELETED deleted',
        'MODIFIED new',
      ]);
      const files = readdirSync(scratch.path('out')).map(
        (name) => `${name} ${readFileSync(scratch.path('out', name), 'utf8')}`,
      );
      expect(files).toEqual([
        'changed.json {"v":"2"}',
        'new.json {"v":"3"}',
        'recreated.json {"v":"2"}',
        'same.json {"v":"1"}',
      ]);
      expect(operator.output().stderr, 'a compaction is routine').not.toContain('410');
      expect(plugin.runs()).toBe(2);
      expect((await operator.stop()).code).toBe(0);

      await remove('shop', 'same');
      await scratch.write('out/notes.txt', '');
      operator = start();
      await until(() => !readdirSync(scratch.path('out')).includes('same.json'));
      expect(readdirSync(scratch.path('out'))).toEqual(['changed.json', 'new.json', 'notes.txt', 'recreated.json']);
    } finally {
      await operator.stop('SIGKILL');
    }
  }, 150_000);
});

describe('with answers that a real server cannot be made to give', () => {
  const item = (name, resourceVersion) => ({ metadata: { name, uid: name, resourceVersion } });
  const list = (items, more) => ({ kind: 'PodList', metadata: { resourceVersion: '10', continue: more }, items });
  const line = (type, object) => `${JSON.stringify({ type, object })}\n`;
  const failure = (code) => ({ kind: 'Status', code, message: 'no' });

  /** Each request gets the next answer, and the last stays open. */
  async function watchScript(...answers) {
    const queries = [];
    const { kube } = await connectToFake((request, response) => {
      const answer = answers[queries.push(Object.fromEntries(new URL(request.url, 'http://x').searchParams)) - 1];
      if (typeof answer === 'string') response.end(answer);
      else if (answer) sendJson(response, answer.code ?? 200, answer);
    });
    return { kube, queries, events: kube.watch('/api/v1/pods') };
  }

  test('it resumes from a bookmark, and asks again for an event that was cut short', async () => {
    const { events, queries } = await watchScript(
      list([]),
      line('BOOKMARK', { metadata: { resourceVersion: '20' } }) + line('ADDED', item('a', '21')).slice(0, 30),
      failure(503),
      line('ADDED', item('a', '21')),
    );
    expect((await take(events, 1)).map(label)).toEqual(['ADDED a']);
    expect(queries.map((query) => query.resourceVersion)).toEqual([undefined, '10', '20', '20']);
    expect(queries[1]).toMatchObject({ watch: 'true', allowWatchBookmarks: 'true' });
  });

  test('a list that expires between pages starts again, and yields only what differs', async () => {
    const { events } = await watchScript(
      list([item('a', '1'), item('b', '2')], 'next'),
      failure(410),
      list([item('b', '2'), item('c', '3')]),
    );
    expect((await take(events, 4)).map(label)).toEqual(['ADDED a', 'ADDED b', 'ADDED c', 'DELETED a']);
  });

  test('onSync follows each whole list, an empty one too, and a compaction is no failure', async () => {
    const gone = line('ERROR', failure(410));
    const pages = [list([item('a', '1')], 'next'), list([item('b', '2')])];
    const { kube } = await watchScript(...pages, gone, list([]), line('ADDED', item('c', '11')));
    const log = [];
    const onSync = () => sleep(20).then(() => log.push('synced'));
    for await (const event of kube.watch('/api/v1/pods', { onSync, onRetry: ({ code }) => log.push(code) })) {
      await sleep(5);
      log.push(label(event));
      if (event.object.metadata.name === 'c') break;
    }
    expect(log).toEqual(['ADDED a', 'ADDED b', 'synced', 'DELETED a', 'DELETED b', 'synced', 'ADDED c']);
  });

  test('a 410 that a new list does not cure is reported', async () => {
    const gone = line('ERROR', failure(410));
    const { kube } = await watchScript(list([]), gone, list([]), gone, list([item('a', '1')]));
    const statuses = [];
    await kube.watch('/api/v1/pods', { onRetry: ({ status }) => statuses.push(status) }).next();
    expect(statuses).toEqual([410]);
  });

  test('a refusal that passes, as from a server that has just started, does not end it', async () => {
    const { events } = await watchScript(list([]), failure(403), line('ADDED', item('a', '11')));
    expect((await take(events, 1)).map(label)).toEqual(['ADDED a']);
  });

  test('a page that is no list is named, and close() ends a watch that waits', async () => {
    expect((await failureOf((await watchScript('<html>')).events.next())).code).toBe('api-response-invalid');
    const { kube, events, queries } = await watchScript(list([]));
    const waiting = events.next();
    await until(() => queries.length === 2);
    await kube.close();
    expect((await waiting).done).toBe(true);
  });
});
