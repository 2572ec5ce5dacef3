// One real cluster is both the hub and the remote.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { grant, startRelay, stdoutOf, until } from '../../lab/index.js';
import { watchClusters } from '../../src/index.js';
import { connectTo, failureOf, userOf } from '../support/client.js';
import { ROOT, readerScratch } from '../support/examples.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';

const cluster = useCluster({ controllerManager: true });
const addNamespace = (name) => cluster.request('POST', '/api/v1/namespaces', { metadata: { name } });
const connectAs = async (token) => connectTo(await testScratch(), { cluster: cluster.cluster, user: { token } });

test('the example operator follows a link as it is added, rotated and removed', async () => {
  const source = readFileSync(`${ROOT}examples/fleet-namespaces.js`, 'utf8');
  expect(source.trimEnd().split('\n').length).toBeLessThan(30);
  await addNamespace('ops');
  await cluster.apply(grant('operator', [{ resources: ['secrets'], verbs: ['list', 'watch'] }]));
  const scratch = await readerScratch();
  const user = cluster.tokens.mint({ user: 'operator', groups: [] });
  const KUBECONFIG = await cluster.writeKubeconfig({ user, namespace: 'ops' });
  const operator = await owned(
    scratch.start('node', [await scratch.write('operator.mjs', source)], { env: { KUBECONFIG } }),
  );
  const link = (...args) =>
    stdoutOf(scratch.cli(['link', ...args, '--remote-context', 'lab'], { env: { KUBECONFIG: cluster.kubeconfig } }));

  await link('add', 'east', '--for', 'kubeconfig', '--clusterrole', 'view', '--cluster-wide', '-n', 'ops');
  await operator.waitFor(/^east ADDED ops$/m);
  await link('rotate', 'east');
  await addNamespace('later');
  await operator.waitFor(/^east ADDED later$/m);
  await link('remove', 'east', '--yes');
  await operator.waitFor(/^cluster DELETED east$/m);
  const { code, stdout, stderr } = await operator.stop();
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.match(/^(?:cluster .*|east ADDED ops)$/gm)).toEqual([
    'cluster ADDED east',
    'east ADDED ops',
    'cluster DELETED east',
  ]);
});

test('a renewal changes the token while the loop is busy, and a move replaces the connection', async () => {
  await addNamespace('moves');
  const publish = (stringData) =>
    cluster.apply([
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: {
          name: 'west-token',
          namespace: 'moves',
          labels: { 'kubecred/link-name': 'west' },
          annotations: { 'kubecred/link': 'kubecred-system/west' },
        },
        stringData: { server: cluster.server, 'ca.crt': cluster.ca.cert, ...stringData },
      },
    ]);
  const tokenOf = (user) => cluster.tokens.mint({ user }).token;
  await publish({ token: tokenOf('first') });
  const events = watchClusters(await connectAs(cluster.staticTokens.admin), { namespace: 'moves' });
  const { value: added } = await events.next();
  expect([added.type, added.name, (await userOf(added.connection)).username]).toEqual(['ADDED', 'west', 'first']);
  const changes = added.connection.watch('/api/v1/namespaces/moves/configmaps?fieldSelector=metadata.name=a');
  const pending = changes.next();

  await publish({ token: '' });
  await publish({ token: tokenOf('second') });
  await until(async () => (await userOf(added.connection)).username === 'second');
  await cluster.request('POST', '/api/v1/namespaces/moves/configmaps', { metadata: { name: 'a' } });
  expect((await pending).value.type).toBe('ADDED');

  const relay = await owned(startRelay(cluster.server));
  await publish({ token: tokenOf('third'), server: relay.url });
  const { value: moved } = await events.next();
  expect([moved.type, moved.connection.target.endpoint.server]).toEqual(['MODIFIED', relay.url]);
  expect((await userOf(moved.connection)).username).toBe('third');
  expect((await changes.next()).done).toBe(true);
  await events.return();
  expect((await failureOf(moved.connection.fetch('/version'))).code).toBe('connection-closed');
});

test('without the right to list Secrets, it throws the refusal', async () => {
  const hub = await connectAs(cluster.staticTokens.nobody);
  expect((await failureOf(watchClusters(hub).next())).details).toMatchObject({ status: 403, kind: 'secrets' });
});
