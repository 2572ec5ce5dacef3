// No mistake in a program's options may lead to another cluster or another login.
import { describe, expect, test } from 'vitest';
import { kubeconfigText, startFakeServer } from '../../lab/index.js';
import { createKubeConfig } from '../../src/client-node/index.js';
import {
  connect,
  diagnose,
  issueKubeletClient,
  issueServiceAccount,
  issueUser,
  newKubeconfig,
  watchClusters,
} from '../../src/index.js';
import { echoLogin, failureOf, hostOf } from '../support/client.js';
import { owned, testScratch } from '../support/fixtures.js';

/** A machine whose current context is the hub, and another server. */
async function setUp() {
  const scratch = await testScratch();
  const [hub, other] = await Promise.all([owned(startFakeServer(echoLogin)), owned(startFakeServer(echoLogin))]);
  const text = kubeconfigText({ name: 'hub', cluster: hub.cluster, user: { token: 'hub-token' } });
  const file = await scratch.write('config', text);
  const elsewhere = { server: other.url, certificateAuthorityData: other.cluster['certificate-authority-data'] };
  return { scratch, hub, file, elsewhere, host: hostOf(scratch, { env: { KUBECONFIG: file } }) };
}

const loginSentBy = async (options) => (await (await owned(connect(options))).fetch('/')).json();

describe.each([
  ['connect', connect],
  ['createKubeConfig', createKubeConfig],
  ['diagnose', diagnose],
])('%s', (_name, open) => {
  test.each([
    [{ credential: { token: 'a' } }, 'the nearest is credentials'],
    [{ kubeConfig: 'file' }, 'the nearest is kubeconfig'],
    [{ contxt: undefined }, 'the nearest is context'],
    [{ 'token-file': 'file' }, 'the nearest is tokenFile'],
    [{ banana: 1 }, 'has no option "banana"'],
    [{ token: 'a' }, 'there is no token option'],
    [{ host: 'https://other.test' }, 'host must be an object'],
    [{ host: { enw: {} } }, 'the nearest is env'],
    [{ server: undefined, tokenFile: 'token' }, 'server is empty'],
    [{ server: '', credentials: { token: 'a' } }, 'server is empty'],
    ...['credentials', 'tokenFile', 'clientCertificate', 'clientKey', 'kubeconfigText'].flatMap((name) =>
      [undefined, null, '', ' \n'].map((value) => [{ [name]: value }, `${name} is empty`]),
    ),
  ])('refuses %o', async (options, words) => {
    const error = await failureOf(open({ host: hostOf(await testScratch()), ...options }));
    expect(error).toMatchObject({ code: 'usage', message: expect.stringContaining(words) });
  });

  test.each([[Promise.resolve({})], [new URL('https://other.test')], [new Map()], [[]], ['prod'], [null]])(
    'refuses %o in place of options',
    async (options) => expect((await failureOf(open(options))).message).toContain('must be an object'),
  );
});

test.each([issueServiceAccount, issueUser, issueKubeletClient, newKubeconfig])('%o refuses the same', async (call) => {
  const host = hostOf(await testScratch());
  expect((await failureOf(call({ host, dryrun: true }))).message).toContain('the nearest is dryRun');
  expect((await failureOf(call({ host, tokenFile: undefined }))).message).toContain('tokenFile is empty');
});

test("another server gets the current context's login only if its kubeconfig, context or user is named", async () => {
  const { hub, file, elsewhere, host } = await setUp();
  expect(await loginSentBy({ ...elsewhere, host })).toBeNull();
  expect(await loginSentBy({ ...elsewhere, host, context: undefined, kubeconfig: '', cluster: 'hub' })).toBeNull();
  expect(await loginSentBy({ server: `${hub.url}/clusters/other`, host })).toBeNull();
  expect(await loginSentBy({ server: `${hub.url}/`, host })).toBe('Bearer hub-token');
  for (const named of [{ kubeconfig: file }, { context: 'hub' }, { user: 'hub' }]) {
    expect(await loginSentBy({ ...elsewhere, host, ...named })).toBe('Bearer hub-token');
  }
  const options = {};
  await (await owned(createKubeConfig({ ...elsewhere, host }))).applyToHTTPSOptions(options);
  expect(options.headers).toEqual({});
});

test('inherited options count, and an empty login may stand beside one that is filled', async () => {
  const { elsewhere, host } = await setUp();
  const options = { ...elsewhere, host, credentials: { token: 'own' }, tokenFile: undefined, namespace: undefined };
  expect(await loginSentBy(Object.create(options))).toBe('Bearer own');
});

test('watch and watchClusters refuse an unknown option', async () => {
  const kube = await owned(connect({ host: (await setUp()).host }));
  expect((await failureOf(kube.watch('/api/v1/pods', { onSynced() {} }).next())).message).toContain('is onSync');
  expect((await failureOf(watchClusters(kube, { selector: 'a=b' }).next())).message).toContain('is labelSelector');
});

test.each([
  ['https://:6443', 'has no host'],
  ['https://[cluster.test]:6443', 'brackets around a host'],
  ['https://fd00::1:6443', 'IPv6 address without brackets'],
])('the server %s is refused by its cause', async (server, words) => {
  const error = await failureOf(connect({ server, host: hostOf(await testScratch()) }));
  expect(error).toMatchObject({ code: 'server-invalid', message: expect.stringContaining(words) });
});

test('diagnose too keeps the current login from another server', async () => {
  const { elsewhere, host } = await setUp();
  const { findings } = await diagnose({ ...elsewhere, host, offline: true });
  expect(findings.map(({ code }) => code)).toContain('credential-missing');
});
