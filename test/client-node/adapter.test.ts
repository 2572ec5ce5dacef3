// These run with whichever client-node is installed. CI runs them with release 1 and with release 2.
import { once } from 'node:events';
import { get, request } from 'node:https';
import { PassThrough } from 'node:stream';
import { json } from 'node:stream/consumers';
import * as k8s from '@kubernetes/client-node';
import { describe, expect, test } from 'vitest';
import {
  certificateUser,
  createExecPlugin,
  type KubeconfigParts,
  kubeconfigText,
  sendJson,
  startFakeServer,
  startHttpProxy,
  startRelay,
  until,
} from '../../lab/index.js';
import { createKubeConfig } from '../../src/client-node/index.js';
import { checkPeerVersion } from '../../src/client-node/peer.js';
import { connect } from '../../src/index.js';
import { createTestClock, failureOf, hostOf, userOf } from '../support/client.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';

const cluster = useCluster();
const namespace = 'default';

async function configFor(contexts: KubeconfigParts[], host = {}) {
  const scratch = await testScratch();
  const kubeconfig = await scratch.write('kubeconfig', kubeconfigText(...contexts));
  return owned(createKubeConfig({ kubeconfig, host: hostOf(scratch, host) }));
}

async function withPlugin(answer, fields = cluster.gate.cluster) {
  const plugin = await owned(createExecPlugin(await testScratch(), answer));
  const kc = await configFor([{ cluster: fields, user: plugin.user }]);
  return { plugin, kc, api: kc.makeApiClient(k8s.CoreV1Api) };
}

const asUser = (name) => ({
  name,
  cluster: cluster.cluster,
  user: { token: cluster.tokens.mint({ user: name }).token },
});
const reviewer = (kc) => kc.makeApiClient(k8s.AuthenticationV1Api);
const identityAt = async (api) => (await api.createSelfSubjectReview({ body: {} })).status.userInfo;
const addConfigMap = (name) => cluster.request('POST', '/api/v1/namespaces/default/configmaps', { metadata: { name } });

describe('the generated APIs', () => {
  test('share one plugin run among 200 requests, and one more after a revocation', async () => {
    const { plugin, api } = await withPlugin(() => cluster.tokens.mint());
    const burst = () => Promise.all(Array.from({ length: 200 }, () => api.readNamespace({ name: namespace })));
    await burst();
    expect(plugin.runs()).toBe(1);
    cluster.tokens.revokeAll();
    expect((await burst())[199].metadata.name).toBe(namespace);
    expect(plugin.runs()).toBe(2);
  });

  test('use one TLS handshake for 500 requests, through HTTPS_PROXY unless NO_PROXY says otherwise', async () => {
    const proxy = await owned(startHttpProxy({ targets: [cluster.server] }));
    const named = {
      ...cluster.cluster,
      server: cluster.server.replace('127.0.0.1', 'cluster.invalid'),
      'tls-server-name': '127.0.0.1',
    };
    const context = { ...asUser('a'), cluster: named };
    const version = (await configFor([context], { env: { HTTPS_PROXY: proxy.url } })).makeApiClient(k8s.VersionApi);
    for (let count = 0; count < 500; count++) expect((await version.getCode()).major).toBe('1');
    expect(proxy.tunnels).toHaveLength(1);

    const lookup = (_name, _options, done) => setImmediate(() => done(null, [{ address: '127.0.0.1', family: 4 }]));
    const direct = await configFor([context], { env: { HTTPS_PROXY: proxy.url, NO_PROXY: '.invalid' }, lookup });
    expect((await identityAt(reviewer(direct))).username).toBe('a');
    expect(proxy.tunnels).toHaveLength(1);
  });

  test('honour tokenFile, KUBECONFIG merging and all of impersonation', async () => {
    const scratch = await testScratch();
    await scratch.write('a/token', cluster.staticTokens.admin);
    const user = { tokenFile: 'token', as: 'x', 'as-uid': '7', 'as-groups': ['g', 'h'], 'as-user-extra': { k: ['v'] } };
    await scratch.write('a/config', kubeconfigText({ cluster: cluster.cluster, user }));
    await scratch.write('b/config', kubeconfigText(asUser('other'), { ...asUser('loser'), name: 'lab' }));
    const kc = await owned(
      createKubeConfig({ host: hostOf(scratch, { env: { KUBECONFIG: 'absent:a/config:b/config' } }) }),
    );
    const expected = { username: 'x', uid: '7', groups: ['g', 'h', 'system:authenticated'], extra: { k: ['v'] } };
    expect(await identityAt(reviewer(kc))).toEqual(expected);
    expect(kc.getContexts().map(({ name }) => name)).toEqual(['lab', 'other']);
  });

  test('replay a write after a 401, also through KubernetesObjectApi and a configuration of your own', async () => {
    const { kc } = await withPlugin(() => cluster.tokens.mint());
    const objects = k8s.KubernetesObjectApi.makeApiClient(kc);
    const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'object' } };
    await objects.create(object);
    cluster.tokens.revokeAll();
    expect((await objects.patch({ ...object, data: { a: 'é' } })).data).toEqual({ a: 'é' });
    cluster.tokens.revokeAll();
    const baseServer = new k8s.ServerConfiguration(kc.getCurrentCluster().server, {});
    const own = new k8s.CoreV1Api(k8s.createConfiguration({ baseServer, authMethods: { default: kc } }));
    const created = await own.createNamespacedConfigMap({
      namespace,
      body: { metadata: { name: 'own' }, data: { a: 'é' } },
    });
    expect(created.data).toEqual({ a: 'é' });
    await expect(own.readNamespacedConfigMap({ namespace, name: 'absent' })).rejects.toMatchObject({ code: 404 });
  });
});

describe('applyToHTTPSOptions', () => {
  const REVIEW = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  async function identityWith(server, options) {
    const sent = request(server + REVIEW, { ...options, method: 'POST' }).setHeader('content-type', 'application/json');
    const [response] = await once(sent.end('{}'), 'response');
    return (await json(response)).status.userInfo;
  }
  async function applied(kc) {
    const options = { headers: { accept: 'application/json' } };
    await kc.applyToHTTPSOptions(options);
    return options;
  }

  test('gives the CA and the whole login to code that copies them', async () => {
    const impersonating = { token: cluster.staticTokens.admin, as: 'x', 'as-groups': ['g', 'h'] };
    for (const [user, identity] of [
      [impersonating, { username: 'x', groups: ['g', 'h', 'system:authenticated'] }],
      [certificateUser(await cluster.issueCertificate('carol')), { username: 'carol' }],
    ]) {
      const options = await applied(await configFor([{ cluster: cluster.cluster, user }]));
      const { ca, cert, key, headers } = options;
      expect(headers.accept).toBe('application/json');
      expect(await identityWith(cluster.server, { ca, cert, key, headers, agent: false })).toMatchObject(identity);
      expect(await identityWith(cluster.server, options)).toMatchObject(identity);
    }
  });

  test('gives options that outlive their token, if they are used with their agent', async () => {
    const { kc } = await withPlugin(() => cluster.tokens.mint({ user: 'pat' }));
    const options = await applied(kc);
    cluster.tokens.revokeAll();
    expect((await identityWith(kc.getCurrentCluster().server, options)).username).toBe('pat');
  });
});

test('a WebSocket that is refused fails with the Status', async () => {
  const user = { token: cluster.tokens.mint({ user: 'stranger', groups: [] }).token };
  const exec = new k8s.Exec(await configFor([{ cluster: cluster.cluster, user }]));
  await expect(
    exec.exec(namespace, 'pod', 'main', ['true'], new PassThrough(), null, null, false),
  ).rejects.toMatchObject({
    message: expect.stringContaining('Unexpected server response: 403'),
    error: { code: 'forbidden', details: { message: expect.stringContaining('pods/exec') } },
  });
});

describe('made from a connection', () => {
  test("it has that one's server and login, reads no kubeconfig, and leaves it open", async () => {
    const scratch = await testScratch();
    const host = hostOf(scratch, { env: { KUBECONFIG: await scratch.write('broken', '{') } });
    let calls = 0;
    const credentials = () => cluster.tokens.mint({ user: `user-${++calls}` });
    const { server, 'certificate-authority-data': certificateAuthorityData } = cluster.gate.cluster;
    const kube = await owned(connect({ server, certificateAuthorityData, credentials, namespace: 'shop', host }));
    const kc = await createKubeConfig(kube);
    expect(kc.getContextObject(kc.getCurrentContext()).namespace).toBe('shop');
    expect([(await userOf(kube)).username, (await identityAt(reviewer(kc))).username]).toEqual(['user-1', 'user-1']);
    cluster.tokens.revokeAll();
    const api = kc.makeApiClient(k8s.CoreV1Api);
    const informer = k8s.makeInformer(kc, '/api/v1/namespaces', () => api.listNamespace());
    await informer.start();
    expect(informer.get('default').metadata.name).toBe('default');
    await informer.stop();

    kc.setCurrentContext('other');
    expect(() => reviewer(kc)).toThrow('does not exist');
    await kc[Symbol.asyncDispose]();
    expect((await userOf(kube)).username).toBe('user-2');
    await kube[Symbol.asyncDispose]();
    expect((await failureOf(api.listNamespace())).code).toBe('connection-closed');
  });
});

describe('a client keeps its own credential', () => {
  test('after setCurrentContext', async () => {
    const kc = await configFor([asUser('a'), asUser('b')]);
    const before = reviewer(kc);
    kc.setCurrentContext('b');
    expect([(await identityAt(before)).username, (await identityAt(reviewer(kc))).username]).toEqual(['a', 'b']);
    expect(JSON.stringify(kc) + kc.exportConfig()).not.toContain('lab-');
  });

  test('after loading another file with the same names', async () => {
    const kc = await configFor([asUser('a')]);
    const before = reviewer(kc);
    kc.loadFromFile(await cluster.writeKubeconfig({ ...asUser('b'), name: 'a' }));
    expect([(await identityAt(before)).username, (await identityAt(reviewer(kc))).username]).toEqual(['a', 'b']);
    kc.loadFromDefault();
    expect((await identityAt(reviewer(kc))).username).toBe('a');
    expect(() => kc.addUser({ name: 'c' })).toThrow('not available');
  });

  test('after loading a file with no current context, and choosing one', async () => {
    const kc = await configFor([asUser('a')]);
    kc.loadFromString(kubeconfigText(asUser('b')).replace(/current-context: .*/, ''));
    expect(() => reviewer(kc)).toThrow('no context is selected');
    kc.setCurrentContext('b');
    expect((await identityAt(reviewer(kc))).username).toBe('b');
  });

  test('and no route leads it to another server', async () => {
    const other = await owned(startFakeServer(() => {}));
    const kc = await configFor([asUser('a')]);
    const baseServer = new k8s.ServerConfiguration(other.url, {});
    const api = new k8s.VersionApi(k8s.createConfiguration({ baseServer, authMethods: { default: kc } }));
    const error = await api.getCode().catch((thrown) => thrown);
    expect(error.code ?? error.cause.code).toBe('foreign-url');
    expect(other.connections()).toBe(0);
  });
});

describe('watching', () => {
  test('an informer misses no event across a token expiry and a revocation', async () => {
    const relay = await owned(startRelay(cluster.gate.url));
    const minted = [];
    const mint = () => minted[minted.push(cluster.tokens.mint({ lifeMs: minted.length > 0 ? Infinity : 1400 })) - 1];
    const { kc, api } = await withPlugin(mint, { ...cluster.cluster, server: relay.url });
    const informer = k8s.makeInformer(kc, '/api/v1/namespaces/default/configmaps', () =>
      api.listNamespacedConfigMap({ namespace }),
    );
    const [seen, errors] = [[], []];
    informer.on('add', ({ metadata }) => metadata.name.startsWith('event-') && seen.push(metadata.name));
    informer.on('error', (error) => errors.push(error));
    await informer.start();
    const happen = async (name) => {
      await addConfigMap(name);
      await until(() => seen.includes(name) || errors.length > 0);
    };
    await happen('event-fresh');
    await until(() => cluster.tokens.isDead(minted[0].token));
    await happen('event-expired');
    relay.dropConnections();
    await happen('event-reconnected');
    const refusals = cluster.gate.refusals();
    cluster.tokens.revokeAll();
    relay.dropConnections();
    await happen('event-revoked');
    expect(errors).toEqual([]);
    expect(seen).toEqual(['event-fresh', 'event-expired', 'event-reconnected', 'event-revoked']);
    expect(cluster.gate.refusals()).toBe(refusals + 1);
    await informer.stop();
  });

  test('a quiet watch gets a blank line every 10 s, so that client-node 2 does not give it up after 30', async () => {
    const clock = createTestClock();
    const kc = await configFor([asUser('a')], { clock });
    const options = {};
    await kc.applyToHTTPSOptions(options);
    const [response] = await once(get(`${cluster.server}/api/v1/pods?watch=true`, options), 'response');
    clock.advance(10_000);
    expect(String(await once(response, 'data'))).toBe('\n');
    response.destroy();

    const events = [];
    const query = { fieldSelector: 'metadata.name=quiet' };
    await new k8s.Watch(kc).watch(
      '/api/v1/configmaps',
      query,
      (type) => events.push(type),
      () => {},
    );
    clock.advance(10_000);
    await addConfigMap('quiet');
    await until(() => events.length > 0);
    expect(events).toEqual(['ADDED']);
  });

  test('aborting a watch on HTTP/1.1 closes its connection', async () => {
    const relay = await owned(startRelay(cluster.server));
    const kc = await configFor([{ ...asUser('a'), cluster: { ...cluster.cluster, server: relay.url } }], {
      env: { DISABLE_HTTP2: '1' },
    });
    const watch = await new k8s.Watch(kc).watch(
      '/api/v1/pods',
      {},
      () => {},
      () => {},
    );
    expect(relay.openConnections()).toBe(1);
    watch.abort();
    await until(() => relay.openConnections() === 0);
  });
});

test('Metrics and Health go through the same login', async () => {
  const handler = ({ headers }, response) =>
    sendJson(response, headers.authorization === 'Bearer t' ? 200 : 401, { items: [] });
  const server = await owned(startFakeServer(handler));
  const kc = await configFor([{ cluster: server.cluster, user: { token: 't' } }]);
  expect(await new k8s.Metrics(kc).getNodeMetrics()).toEqual({ items: [] });
  expect(await new k8s.Health(kc).readyz({})).toBe(true);
  expect(server.connections()).toBe(1);
});

test('close() ends a log that is still arriving, without a crash', async () => {
  const server = await owned(startFakeServer((_request, response) => response.write('line\n')));
  const kc = await configFor([{ cluster: server.cluster, user: { token: 't' } }]);
  const output = new PassThrough();
  await new k8s.Log(kc).log(namespace, 'pod', 'main', output);
  expect(String(await once(output, 'data'))).toBe('line\n');
  await Promise.all([once(output, 'end'), kc.close()]);
});

describe("errors keep kubecred's code and fix", () => {
  const calls = (kc) => ({
    api: () => kc.makeApiClient(k8s.CoreV1Api).listNamespace(),
    log: () => new k8s.Log(kc).log(namespace, 'pod', 'main', new PassThrough()),
    metrics: () => new k8s.Metrics(kc).getNodeMetrics(),
    exec: () => new k8s.Exec(kc).exec(namespace, 'pod', 'main', ['id'], new PassThrough(), null, null, false),
    watch: () => new Promise((_, reject) => void new k8s.Watch(kc).watch('/api/v1/pods', {}, () => {}, reject)),
  });

  test.each(['api', 'log', 'metrics', 'exec', 'watch'])('of a failed login, in %s', async (kind) => {
    const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'absent', installHint: 'Get it.' };
    const kc = await configFor([{ cluster: cluster.cluster, user: { exec } }]);
    await expect(calls(kc)[kind]()).rejects.toMatchObject({
      code: 'exec-not-found',
    });
  });

  test('of a failed connection, wherever client-node lets them through', async () => {
    const stranger = await owned(startFakeServer(() => {}));
    const { api, log, metrics, exec, watch } = calls(
      await configFor([{ cluster: { ...cluster.cluster, server: stranger.url } }]),
    );
    const expected = { code: 'tls-unknown-authority', fix: expect.stringContaining('fresh kubeconfig') };
    expect(await failureOf(api())).toMatchObject(expected);
    for (const call of [log, metrics])
      await expect(call()).rejects.toMatchObject({ code: expected.code, body: expected });
    await expect(exec()).rejects.toMatchObject({ error: expected });
    expect(await watch().catch((error) => error.code ?? error.cause.code)).toBe(expected.code);
  });

  test("and a refusal keeps the server's status", async () => {
    const { log, exec } = calls(await configFor([asUser('a')]));
    await expect(log()).rejects.toMatchObject({ code: 404 });
    await expect(exec()).rejects.toMatchObject({ message: expect.stringContaining('404') });
  });
});

test.each([
  ['0.22.3', '20.19.0', 'is not supported', '@1.4'],
  ['1.3.0', '24.0.0', 'is not supported', '@2'],
  ['3.0.0', '22.19.0', 'is not supported', '@2'],
  ['2.0.2', '22.12.0', 'needs Node 22.19', '@1.4'],
])('client-node %s on Node %s is refused clearly', (version, node, words, advice) => {
  const expected = {
    code: 'client-node-unsupported',
    message: expect.stringContaining(words),
    fix: expect.stringContaining(advice),
  };
  expect(() => checkPeerVersion(version, node)).toThrow(expect.objectContaining(expected));
});
