// One real cluster is both the hub and the remote.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { grant, kubeconfigText, listen, startRelay, unsignedJwt, until } from '../../lab/index.js';
import { watchClusters } from '../../src/index.js';
import { connectTo, failureOf, userOf } from '../support/client.js';
import { ROOT, readerScratch } from '../support/examples.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';

const cluster = useCluster();
const addNamespace = (name) => cluster.request('POST', '/api/v1/namespaces', { metadata: { name } });
const connectAs = async (token) => connectTo(await testScratch(), { cluster: cluster.cluster, user: { token } });

/** Writes a link's Secret as the controller would. */
function publish(namespace, name, stringData, labels = {}) {
  const [link] = name.split('-');
  const metadata = {
    name,
    namespace,
    labels: { 'kubecred/link-name': link, ...labels },
    annotations: { 'kubecred/link': `kubecred-system/${link}` },
  };
  return cluster.apply([{ apiVersion: 'v1', kind: 'Secret', metadata, stringData }]);
}
const unpublish = (namespace, name) => cluster.request('DELETE', `/api/v1/namespaces/${namespace}/secrets/${name}`);
const tokenOf = (user) => cluster.tokens.mint({ user }).token;
const asToken = (token, server = cluster.server) => ({ server, 'ca.crt': cluster.ca.cert, token });
const asFlux = (token) => ({ value: kubeconfigText({ cluster: cluster.cluster, user: { token } }) });
const watchAsAdmin = async (options) => watchClusters(await connectAs(cluster.staticTokens.admin), options);

async function next(events) {
  const { type, name, connection } = (await events.next()).value;
  return type === 'DELETED' ? `${type} ${name}` : `${type} ${name} as ${(await userOf(connection)).username}`;
}

test('the example operator ends in the true state after an outage at the start, one past expiry, and a restart', async () => {
  const source = readFileSync(`${ROOT}examples/fleet-namespaces.js`, 'utf8');
  expect(source.trimEnd().split('\n').length).toBeLessThan(50);
  await addNamespace('ops');
  await cluster.apply(grant('operator', [{ resources: ['secrets'], verbs: ['list', 'watch'] }]));
  await cluster.apply(grant('labeller', [{ resources: ['namespaces'], verbs: ['list', 'watch', 'patch'] }]));
  const scratch = await readerScratch();
  const user = cluster.tokens.mint({ user: 'operator', groups: [] });
  const env = { KUBECONFIG: await cluster.writeKubeconfig({ user, namespace: 'ops' }) };
  const script = await scratch.write('operator.mjs', source);
  const start = () => owned(scratch.start('node', [script], { env, timeoutMs: 0 }));
  const down = await owned(
    listen(
      createServer((socket) => socket.destroy()),
      'https',
    ),
  );
  const up = { host: '127.0.0.1', port: Number(new URL(cluster.gate.cluster.server).port) };
  let isUp = false;
  const remote = await owned(startRelay(() => (isUp ? up : { host: down.host, port: down.port })));
  const renew = async () => {
    const { token } = cluster.tokens.mint({ user: 'labeller', groups: [] });
    await publish('ops', 'east-token', asToken(token, remote.url));
    return token;
  };
  const isAllLabelled = async () =>
    (await cluster.request('GET', '/api/v1/namespaces?labelSelector=example.com/cluster!%3Deast')).body.items.length ===
    0;

  const token = await renew();
  let operator = await start();
  await until(() => down.connections() >= 2);
  isUp = true;
  await until(isAllLabelled);

  cluster.tokens.revoke(token);
  isUp = false;
  remote.dropConnections();
  await addNamespace('in-outage');
  isUp = true;
  await operator.waitFor(/^east .*401/m);
  await renew();
  await until(isAllLabelled);
  expect(operator.output().stdout.match(/^cluster .*/gm)).toEqual(['cluster ADDED east']);
  expect((await operator.stop()).code).toBe(0);

  await addNamespace('while-stopped');
  operator = await start();
  await until(isAllLabelled);
  await unpublish('ops', 'east-token');
  await operator.waitFor(/^cluster DELETED east$/m);
  expect(await operator.stop()).toMatchObject({ code: 0, stderr: '' });
}, 120_000);

test("a watch on a link's connection outlasts any refusal, and resumes with the next token", async () => {
  await addNamespace('refused');
  await publish('refused', 'east-token', asToken('expired'));
  const events = await watchAsAdmin({ namespace: 'refused' });
  const { connection } = (await events.next()).value;
  let refusals = 0;
  const first = connection.watch('/api/v1/namespaces', { onRetry: () => refusals++ }).next();
  // Any other watch gives up at once, or after 2 s if it has listed.
  await until(() => refusals >= 6);
  await publish('refused', 'east-token', asToken(tokenOf('renewed')));
  expect((await first).value.type).toBe('ADDED');
  expect((await failureOf(connection.watch('/api/v1/namespaces/default').next())).code).toBe('usage');
  await events.return();
  expect((await connection.watch('/api/v1/namespaces').next()).done).toBe(true);
});

test("a client never takes another consumer's identity, also after a restart", async () => {
  await addNamespace('shared');
  await publish('shared', 'east-token', asToken(tokenOf('own')));
  const events = await watchAsAdmin({ namespace: 'shared' });
  expect(await next(events)).toBe('ADDED east as own');
  await publish('shared', 'east-flux', asFlux(tokenOf('flux')));
  await publish('shared', 'west-flux', asFlux(tokenOf('flux')));
  expect(await next(events)).toBe('ADDED west as flux');

  const restarted = await watchAsAdmin({ namespace: 'shared' });
  expect(await next(restarted)).toBe('ADDED east as own');
  await restarted.return();

  await unpublish('shared', 'east-token');
  expect(await next(events)).toBe('DELETED east');
  await unpublish('shared', 'west-flux');
  expect(await next(events)).toBe('DELETED west');
  await publish('shared', 'east-token', asToken(tokenOf('again')));
  expect(await next(events)).toBe('ADDED east as again');
  await events.return();
});

test('a token of another account is an event, and a new connection', async () => {
  await addNamespace('accounts');
  await publish('accounts', 'east-token', asToken(unsignedJwt({ sub: 'a' })));
  const events = await watchAsAdmin({ namespace: 'accounts' });
  const { connection } = (await events.next()).value;
  await publish('accounts', 'east-token', asToken(unsignedJwt({ sub: 'b' })));
  expect((await events.next()).value.type).toBe('MODIFIED');
  expect((await failureOf(connection.fetch('/version'))).code).toBe('connection-closed');
  await events.return();
});

test('labelSelector chooses the links, each event has their labels, and onSync follows the list', async () => {
  await addNamespace('chosen');
  const login = asToken(tokenOf('any'));
  await publish('chosen', 'east-token', login, { env: 'prod' });
  await publish('chosen', 'west-token', login, { env: 'test' });
  const log = [];
  const changes = [
    () => publish('chosen', 'east-token', login, { env: 'live' }),
    () => publish('chosen', 'east-token', login, { env: 'test' }),
  ];
  const onSync = () => {
    log.push('synced');
    return changes[0]();
  };
  const options = { namespace: 'chosen', labelSelector: 'env in (prod, live)', onSync };
  for await (const { type, name, labels } of await watchAsAdmin(options)) {
    log.push(`${type} ${name} ${labels.env}`);
    if (type === 'MODIFIED') await changes[1]();
    if (type === 'DELETED') break;
  }
  expect(log).toEqual(['ADDED east prod', 'synced', 'MODIFIED east live', 'DELETED east live']);
});

test('a renewal changes the token while the loop is busy, and a move replaces the connection', async () => {
  await addNamespace('moves');
  const write = (fields) => publish('moves', 'west-token', { ...asToken(''), ...fields });
  await write({ token: tokenOf('first') });
  const events = watchClusters(await connectAs(cluster.staticTokens.admin), { namespace: 'moves' });
  const { value: added } = await events.next();
  expect([added.type, added.name, (await userOf(added.connection)).username]).toEqual(['ADDED', 'west', 'first']);
  const changes = added.connection.watch('/api/v1/namespaces/moves/configmaps?fieldSelector=metadata.name=a');
  const pending = changes.next();

  await write({ token: '' });
  await write({ token: tokenOf('second') });
  await until(async () => (await userOf(added.connection)).username === 'second');
  await cluster.request('POST', '/api/v1/namespaces/moves/configmaps', { metadata: { name: 'a' } });
  expect((await pending).value.type).toBe('ADDED');

  const relay = await owned(startRelay(cluster.server));
  await write({ token: tokenOf('third'), server: relay.url });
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
