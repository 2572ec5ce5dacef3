import { rename } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createExecPlugin, startRelay, until } from '../../lab/index.js';
import { connect } from '../../src/index.js';
import { connectTo, createTestClock, failureOf, hostOf, userOf } from '../support/client.js';
import { examples, readerScratch, runModuleExample, runShellExample } from '../support/examples.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';
import { whyMissing } from '../support/needs.js';

const cluster = useCluster();
const PATH = '/api/v1/namespaces/default';

async function statusOf(kube, path = PATH) {
  const response = await kube.fetch(path);
  await response.arrayBuffer();
  return response.status;
}

const burst = async (kube) => new Set(await Promise.all(Array.from({ length: 200 }, () => statusOf(kube))));

async function withPlugin(answer, fields = cluster.gate.cluster) {
  const scratch = await testScratch();
  const plugin = await owned(createExecPlugin(scratch, answer));
  return { plugin, kube: await connectTo(scratch, { cluster: fields, user: plugin.user }) };
}

describe('a plugin', () => {
  test('runs once for 200 first requests, and once more for 200 after a revocation', async () => {
    const { plugin, kube } = await withPlugin(() => cluster.tokens.mint());
    expect(await burst(kube)).toEqual(new Set([200]));
    expect(plugin.runs()).toBe(1);
    cluster.tokens.revokeAll();
    expect(await burst(kube)).toEqual(new Set([200]));
    expect(plugin.runs()).toBe(2);
  });

  test('with tokens that live 4 s loses no request under load, and causes no storm of runs', async () => {
    const { plugin, kube } = await withPlugin(() => cluster.tokens.mint({ lifeMs: 4000 }));
    const started = Date.now();
    const statuses = new Set();
    const load = async () => {
      while (plugin.runs() < 4) statuses.add(await statusOf(kube));
    };
    await Promise.all(Array.from({ length: 8 }, load));
    expect(statuses).toEqual(new Set([200]));
    // A run is due every 2.7 s, so a storm would reach the fourth sooner.
    expect(Date.now() - started).toBeGreaterThan(6000);
    expect(plugin.runs()).toBe(4);
  });

  test('is run again after a 401, and the request is replayed with its body', async () => {
    const { kube } = await withPlugin(() => cluster.tokens.mint());
    await statusOf(kube);
    cluster.tokens.revokeAll();
    const body = new Blob([JSON.stringify({ metadata: { name: 'replayed' }, data: { text: 'é'.repeat(200_000) } })]);
    const headers = { 'content-type': 'application/json' };
    const response = await kube.fetch(`${PATH}/configmaps`, { method: 'POST', headers, body: body.stream() });
    expect(response.status).toBe(201);
    expect((await response.json()).data.text).toBe('é'.repeat(200_000));
  });

  test('that fails after a 401 gives its own error, and says what came before', async () => {
    const { plugin, kube } = await withPlugin(() => cluster.tokens.mint());
    await statusOf(kube);
    cluster.tokens.revokeAll();
    plugin.set({ stderr: 'session ended', exitCode: 3 });
    expect(await failureOf(kube.fetch(PATH))).toMatchObject({
      code: 'exec-failed',
      status: 401,
      evidence: expect.arrayContaining(['It said: session ended']),
    });
  });

  test("that gives a new certificate gets new connections, while a watch on the old one's goes on", async () => {
    const clock = createTestClock();
    const scratch = await testScratch();
    const issue = async (name) => ({
      certificate: await cluster.issueCertificate(name, { groups: ['system:masters'] }),
      expiresAt: new Date(clock.now() + 60_000),
    });
    const plugin = await owned(createExecPlugin(scratch, () => issue(`user-${plugin.runs()}`)));
    const kube = await connectTo(scratch, { cluster: cluster.cluster, user: plugin.user }, { host: { clock } });
    const watch = await kube.fetch(`${PATH}/configmaps?watch=true&fieldSelector=metadata.name%3Dseen`);
    expect((await userOf(kube)).username).toBe('user-1');
    clock.advance(61_000);
    expect((await userOf(kube)).username).toBe('user-2');
    await cluster.request('POST', `${PATH}/configmaps`, { metadata: { name: 'seen' } });
    const { value } = await watch.body.getReader().read();
    expect(Buffer.from(value).toString()).toContain('"type":"ADDED"');
  });
});

test('500 sequential requests use one TLS handshake', async () => {
  const relay = await owned(startRelay(cluster.server));
  const user = { token: cluster.staticTokens.admin };
  const kube = await connectTo(await testScratch(), { cluster: { ...cluster.cluster, server: relay.url }, user });
  for (let count = 0; count < 500; count++) expect(await statusOf(kube, '/version')).toBe(200);
  expect(relay.connections()).toBe(1);
});

describe('files', () => {
  test('a server, a CA and a token file are enough, and a 401 makes it read the token again at once', async () => {
    const scratch = await testScratch();
    const first = cluster.tokens.mint({ user: 'first' }).token;
    await scratch.write('token', `${first}\n`);
    await scratch.write('ca.crt', cluster.ca.cert);
    const options = { server: cluster.gate.url, certificateAuthority: 'ca.crt', tokenFile: 'token' };
    const kube = await owned(connect({ ...options, host: hostOf(scratch, { clock: createTestClock() }) }));
    expect((await userOf(kube)).username).toBe('first');
    await scratch.write('token', cluster.tokens.mint({ user: 'second' }).token);
    cluster.tokens.revoke(first);
    expect((await userOf(kube)).username).toBe('second');
  });

  test('a rotated certificate is picked up, and the old pair serves while only half is replaced', async () => {
    const [scratch, clock] = [await testScratch(), createTestClock()];
    const [first, second] = [await cluster.issueCertificate('first'), await cluster.issueCertificate('second')];
    const user = { 'client-certificate': await scratch.write('crt', first.cert), 'client-key': 'key' };
    await scratch.write('key', first.key.reveal());
    const kube = await connectTo(scratch, { cluster: cluster.cluster, user }, { host: { clock } });
    await scratch.write('crt', second.cert);
    clock.advance(1000);
    expect((await userOf(kube)).username).toBe('first');
    await rename(await scratch.write('next', second.key.reveal()), scratch.path('key'));
    clock.advance(1000);
    expect((await userOf(kube)).username).toBe('second');
  });

  test("in a pod, the service account's token, CA and namespace are used, and impersonation too", async () => {
    const scratch = await testScratch();
    await scratch.write('serviceaccount/token', await cluster.mintServiceAccountToken('app'));
    await scratch.write('serviceaccount/ca.crt', cluster.ca.cert);
    await scratch.write('serviceaccount/namespace', 'team\n');
    const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(cluster.server).port };
    const kube = await owned(connect({ host: hostOf(scratch, { env }) }));
    expect((await userOf(kube)).username).toBe('system:serviceaccount:default:app');
    expect(kube.target.namespace).toBe('team');
    const other = await owned(connect({ as: 'someone', host: hostOf(scratch, { env }) }));
    expect(await (await other.fetch(PATH)).text()).toContain('cannot impersonate');
  });
});

test('impersonation carries the user, uid, groups and extras as text', async () => {
  const user = {
    token: cluster.staticTokens.admin,
    as: 'zoë 用户',
    'as-uid': '7',
    'as-groups': ['a,b', 'ü'],
    'as-user-extra': { 'example.com/team é': ['one', 'two'] },
  };
  expect(await userOf(await connectTo(await testScratch(), { cluster: cluster.cluster, user }))).toEqual({
    username: 'zoë 用户',
    uid: '7',
    groups: ['a,b', 'ü', 'system:authenticated'],
    extra: { 'example.com/team é': ['one', 'two'] },
  });
});

test('a large answer arrives gzipped, and is read as plain JSON', async () => {
  const relay = await owned(startRelay(cluster.server));
  await cluster.request('POST', `${PATH}/configmaps`, { metadata: { name: 'big' }, data: { x: 'x'.repeat(500_000) } });
  const user = { token: cluster.staticTokens.admin };
  const kube = await connectTo(await testScratch(), { cluster: { ...cluster.cluster, server: relay.url }, user });
  const response = await kube.fetch(`${PATH}/configmaps/big`);
  expect(response.headers.get('vary')).toBe('Accept-Encoding');
  expect((await response.json()).data.x).toHaveLength(500_000);
  await kube.close();
  await until(() => relay.openConnections() === 0);
});

describe('kubecred request', () => {
  const request = async (args, options?) =>
    (await testScratch()).cli(['request', ...args, '--kubeconfig', cluster.kubeconfig], options);

  test('creates from standard input, patches, and deletes', async () => {
    const created = await request([`${PATH}/configmaps`, '-d', '@-'], { input: '{"metadata":{"name":"cli"}}' });
    expect(JSON.parse(created.stdout).metadata.name).toBe('cli');
    const patched = await request([
      `${PATH}/configmaps/cli`,
      '-X',
      'patch',
      '-d',
      '{"data":{"a":"é"}}',
      '-H',
      'Accept: application/yaml',
    ]);
    expect(patched.stdout).toContain('a: é');
    expect(await request([`${PATH}/configmaps/cli`, '-XDELETE', '-d', '{}'])).toMatchObject({ code: 0, stderr: '' });
  });

  test.each([
    ['not-found', [`${PATH}/configmaps/absent`], 'configmaps "absent" not found'],
    ['forbidden', [PATH, '--as', 'nobody'], 'User "nobody" cannot get'],
    ['conflict', ['/api/v1/namespaces', '-d', '{"metadata":{"name":"default"}}'], 'already exists'],
    ['api-error', ['/api/v1/namespaces', '-d', '{"metadata":{"name":"A"}}'], 'RFC 1123'],
  ])("exits 1 with %s and the server's own words", async (code, args, words) => {
    const result = await request(args);
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(`[${code}]`) });
    expect(result.stderr).toContain(words);
  });

  test('streams a watch until it is interrupted', async () => {
    const args = ['request', '/api/v1/namespaces?watch=true', '--kubeconfig', cluster.kubeconfig];
    const watch = (await testScratch()).startCli(args);
    await watch.waitFor(/"name":"default"/);
    await sleep(50);
    expect(await watch.stop('SIGINT')).toMatchObject({ signal: 'SIGINT', stderr: '' });
  });
});

describe.each(['README.md', 'docs/library.md'])('the examples of %s', (page) => {
  async function reader() {
    const scratch = await readerScratch();
    await scratch.write('ca.crt', cluster.ca.cert);
    await scratch.write('token', cluster.staticTokens.admin);
    const env = { KUBECONFIG: await cluster.writeKubeconfig({ name: 'prod' }), API_SERVER: cluster.server };
    return { scratch, env };
  }

  test.each(examples(page, 'js').map((code, index) => [index + 1, code]))('js block %i runs', async (_, code) => {
    const { scratch, env } = await reader();
    expect(await runModuleExample(scratch, code, { env })).toMatchObject({ code: 0, stderr: '' });
  });

  // CI itself runs the blocks that call npm, and has the sandbox that --ask needs.
  const canRun = (code) => !code.startsWith('npm ') && !(code.includes('--ask') && whyMissing('bubblewrap'));
  const commands = examples(page, 'sh').filter(canRun);
  test.each(commands.map((code, index) => [index + 1, code]))('sh block %i runs', async (_, code) => {
    const { scratch, env } = await reader();
    const result = await runShellExample(scratch, code, { env });
    expect(result.code, result.stderr).toBe(0);
  });
});
