import { existsSync } from 'node:fs';
import { inspect } from 'node:util';
import * as k8s from '@kubernetes/client-node';
import { describe, expect, test } from 'vitest';
import { certificateUser, createExecPlugin, kubeconfigText, unsignedJwt, until } from '../../lab/index.js';
import { createKubeConfig } from '../../src/client-node/index.js';
import { connect, diagnose } from '../../src/index.js';
import { createTestClock, failureOf, hostOf, userOf, WHO_AM_I } from '../support/client.js';
import { readerScratch, runModuleExample } from '../support/examples.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';

const cluster = useCluster();
const SECRET = 'planted-value-4711';
const mint = (user, lifeMs?) => cluster.tokens.mint({ user, lifeMs });
const nameAt = async (kube) => (await userOf(await kube)).username;
const nameThrough = async (kc) =>
  (await kc.makeApiClient(k8s.AuthenticationV1Api).createSelfSubjectReview({ body: {} })).status.userInfo.username;
const address = ({ server, 'certificate-authority-data': certificateAuthorityData } = cluster.cluster) => ({
  server,
  certificateAuthorityData,
});
const textFor = (user, fields = {}) => kubeconfigText({ cluster: { ...cluster.cluster, ...fields }, user });

/** A machine whose own kubeconfig cannot be parsed, so that reading it is a failure. */
async function withBrokenKubeconfig(overrides = {}) {
  const scratch = await testScratch();
  return hostOf(scratch, { ...overrides, env: { KUBECONFIG: await scratch.write('broken', '{') } });
}

const open = async (options, host = {}) => owned(connect({ ...options, host: await withBrokenKubeconfig(host) }));

describe('credentials', () => {
  test('as a value: a token or a certificate, with the CA as PEM or as base64', async () => {
    const { cert, key } = await cluster.issueCertificate('carol');
    const pem = { server: cluster.server, certificateAuthorityData: atob(address().certificateAuthorityData) };
    const kube = await open({ ...address(), credentials: mint('tom') });
    expect(await nameAt(kube)).toBe('tom');
    expect(inspect(kube, { depth: null })).not.toContain('lab-');
    const pair = { certificate: cert, key: Buffer.from(key.reveal()) };
    expect(await nameAt(open({ ...pem, credentials: pair }))).toBe('carol');
    expect(await nameAt(open({ ...pem, credentials: () => pair }))).toBe('carol');
  });

  test('as a function: one call for many requests, a replay after a 401, and renewal ahead of expiry', async () => {
    const clock = createTestClock();
    let calls = 0;
    const credentials = async () => mint(`user-${++calls}`, 3_600_000);
    const kube = await open({ ...address(cluster.gate.cluster), credentials }, { clock });
    expect(calls).toBe(0);
    expect(new Set(await Promise.all(Array.from({ length: 50 }, () => nameAt(kube))))).toEqual(new Set(['user-1']));
    cluster.tokens.revokeAll();
    expect(await nameAt(kube)).toBe('user-2');
    clock.advance(3_400_000);
    await until(() => calls === 3);
    await until(async () => (await nameAt(kube)) === 'user-3');
  });

  test.each([
    ['throws', () => Promise.reject(new TypeError(`bad ${SECRET}`)), 'credentials-failed'],
    ['throws text', () => Promise.reject(SECRET), 'credentials-failed'],
    ['hangs', () => new Promise(() => {}), 'credentials-timeout'],
    ['returns a bare token', () => SECRET, 'credentials-invalid'],
    ['returns nothing', () => undefined, 'credentials-invalid'],
    ['returns another shape', () => ({ accessToken: SECRET }), 'credentials-invalid'],
    ['returns an expiry in seconds', () => ({ token: SECRET, expiresAt: 1_900_000_000 }), 'credentials-invalid'],
    ['returns a key alone', () => ({ key: SECRET }), 'credentials-invalid'],
    ['returns a certificate that is none', () => ({ certificate: SECRET, key: SECRET }), 'client-certificate-invalid'],
    ['returns two lines', () => ({ token: `${SECRET}\nx` }), 'token-invalid-characters'],
  ])('a function that %s gives a code and no secret', async (_name, credentials, code) => {
    const options = { ...address(), credentials, execTimeout: 200 };
    const error = await failureOf((await open(options)).fetch(...WHO_AM_I));
    expect(error.code).toBe(code);
    const report = await diagnose({ ...options, host: await withBrokenKubeconfig() });
    expect(report.findings.find(({ status }) => status === 'fail')).toMatchObject({ hop: 'credential', code });
    expect(inspect([error, report], { depth: null, showHidden: true })).not.toContain(SECRET);
  });

  test('that are empty, or that would be withheld, are refused and never replaced by another login', async () => {
    const codeOf = async (options) => (await failureOf(open({ ...address(), ...options }))).code;
    for (const credentials of [{}, { token: '' }, SECRET]) {
      expect(await codeOf({ credentials })).toBe('credentials-invalid');
    }
    const credentials = { token: SECRET };
    expect(await codeOf({ credentials, server: 'http://127.0.0.1:1' })).toBe('server-not-https');
    expect(await codeOf({ credentials, tokenFile: 'token' })).toBe('usage');
    expect((await failureOf(open({ credentials }))).code).toBe('kubeconfig-not-found');
  });

  test('replace the whole user of a kubeconfig that is named', async () => {
    expect(await nameAt(open({ kubeconfig: cluster.kubeconfig, credentials: mint('tom') }))).toBe('tom');
  });
});

describe('a server with a credential of its own', () => {
  test('takes no login from a kubeconfig that was not named', async () => {
    const scratch = await testScratch();
    const user = { ...certificateUser(await cluster.issueCertificate('carol')), as: 'someone' };
    const host = hostOf(scratch, { env: { KUBECONFIG: await cluster.writeKubeconfig({ user }) } });
    const options = { server: cluster.server, tokenFile: await scratch.write('token', mint('tom').token), host };
    expect(await nameAt(owned(connect(options)))).toBe('tom');
  });

  test('reads none with kubeconfig: false', async () => {
    const tokenFile = await (await testScratch()).write('token', mint('tom').token);
    const options = { ...address(), tokenFile, kubeconfig: false };
    expect(await nameAt(open(options))).toBe('tom');
    expect((await diagnose({ ...options, host: await withBrokenKubeconfig() })).ok).toBe(true);
  });
});

describe('kubeconfigText', () => {
  test('serves connect, diagnose and the adapter, also with a byte order mark', async () => {
    const options = { kubeconfigText: `\ufeff${textFor(mint('tom'))}`, host: await withBrokenKubeconfig() };
    expect(await nameAt(open(options))).toBe('tom');
    expect(await nameThrough(await owned(createKubeConfig(options)))).toBe('tom');
    expect((await diagnose(options)).ok).toBe(true);
  });

  test.each([
    ['exec', { exec: { command: 'touch', args: [SECRET], apiVersion: 'client.authentication.k8s.io/v1beta1' } }, {}],
    ['tokenFile', { tokenFile: SECRET }, {}],
    ['client-certificate', { 'client-certificate': SECRET }, {}],
    ['client-key', { 'client-key': SECRET }, {}],
    ['auth-provider', { 'auth-provider': { name: 'oidc', config: { 'idp-certificate-authority': SECRET } } }, {}],
    ['certificate-authority', {}, { 'certificate-authority': SECRET }],
    ['extensions', {}, { extensions: [{ name: 'kubecred/gateway', extension: { sources: [SECRET] } }] }],
  ])('is refused for %s, in any entry', async (field, user, fields) => {
    const sound = { cluster: cluster.cluster, user: mint('tom') };
    const text = kubeconfigText(sound, { name: 'other', cluster: { ...cluster.cluster, ...fields }, user });
    const error = await failureOf(open({ kubeconfigText: text }));
    expect(error).toMatchObject({
      code: 'kubeconfig-untrusted',
      details: { field },
      origin: { line: expect.any(Number) },
    });
    const report = await diagnose({ kubeconfigText: text, host: await withBrokenKubeconfig() });
    expect(report.findings[0].code).toBe('kubeconfig-untrusted');
    expect(inspect([error, report], { depth: null })).not.toContain(SECRET);
  });

  test('may name a program, and a file below the working directory, when it is trusted', async () => {
    const scratch = await testScratch();
    const plugin = await owned(createExecPlugin(scratch, mint('pat')));
    await scratch.write('token', mint('tom').token);
    const trusted = (user) => owned(connect({ kubeconfigText: textFor(user), trusted: true, host: hostOf(scratch) }));
    expect([await nameAt(trusted(plugin.user)), await nameAt(trusted({ tokenFile: 'token' }))]).toEqual(['pat', 'tom']);
  });

  test("that names nothing does not get the pod's own account", async () => {
    const scratch = await testScratch();
    await scratch.write('serviceaccount/token', SECRET);
    const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(cluster.server).port };
    const error = await failureOf(connect({ kubeconfigText: '{}', host: hostOf(scratch, { env }) }));
    expect(error.code).toBe('no-current-context');
  });

  test('with no server is refused by name', async () => {
    expect((await failureOf(open({ kubeconfigText: textFor({}, { server: '' }) }))).code).toBe('server-missing');
  });

  test('spends no refresh token, since it could not save the next', async () => {
    const idToken = unsignedJwt({ exp: 1 });
    const config = { 'idp-issuer-url': cluster.server, 'client-id': 'x', 'id-token': idToken, 'refresh-token': SECRET };
    const kube = await open({ kubeconfigText: textFor({ 'auth-provider': { name: 'oidc', config } }) });
    expect((await kube.fetch(...WHO_AM_I)).status).toBe(401);
  });
});

describe('the adapter', () => {
  const startEmpty = async (scratch, env = {}) => owned(createKubeConfig({ host: hostOf(scratch, { env }) }));
  const entry = () => ({ name: 'c', server: cluster.server, caData: address().certificateAuthorityData });

  test("starts with no kubeconfig, and loads client-node's own entries", async () => {
    const scratch = await testScratch();
    const kc = await startEmpty(scratch);
    expect((await failureOf(nameThrough(kc))).code).toBe('kubeconfig-not-found');
    kc.loadFromClusterAndUser(entry(), { name: 'u', token: mint('tom').token });
    expect(await nameThrough(kc)).toBe('tom');

    const { cert, key } = await cluster.issueCertificate('carol');
    await scratch.write('keys/key.pem', key.reveal());
    const plugin = await owned(createExecPlugin(scratch, mint('pat')));
    const users = [
      { name: 'carol', certData: btoa(cert), keyFile: 'key.pem' },
      { name: 'pat', exec: { ...plugin.user.exec, interactiveMode: undefined } },
      { name: 'other', token: cluster.staticTokens.admin, impersonateUser: 'other' },
      {
        name: 'fay',
        authProvider: { name: 'tokenFile', config: { tokenFile: await scratch.write('t', mint('fay').token) } },
      },
    ];
    const contexts = users.map(({ name }) => ({ name, cluster: 'c', user: name }));
    kc.loadFromOptions({ clusters: [entry()], users, contexts, currentContext: 'carol' });
    kc.makePathsAbsolute('keys');
    for (const { name } of users) {
      kc.setCurrentContext(name);
      expect(await nameThrough(kc)).toBe(name);
    }
    expect(JSON.stringify(kc) + kc.exportConfig()).not.toMatch(/lab-|PRIVATE/);
    expect(() => kc.loadFromClusterAndUser(entry(), kc.getCurrentUser())).toThrow('holds no credential');
    expect(() => (kc.users = users)).toThrow('not available');
  });

  test('takes credentials, and the prefix of loadFromCluster', async () => {
    const scratch = await testScratch();
    const mounted = `root${scratch.path('serviceaccount')}`;
    await scratch.write(`${mounted}/token`, mint('pod').token);
    await scratch.write(`${mounted}/ca.crt`, atob(entry().caData));
    const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(cluster.server).port };
    const options = { ...address(), credentials: () => mint('tom'), host: hostOf(scratch, { env }) };
    const kc = await owned(createKubeConfig(options));
    expect(await nameThrough(kc)).toBe('tom');
    kc.loadFromCluster(scratch.path('root'));
    expect(await nameThrough(kc)).toBe('pod');
  });

  test('each method of the installed KubeConfig is replaced, or is known to need no replacing', async () => {
    const kc = await startEmpty(await testScratch());
    const inherited = Object.getOwnPropertyNames(k8s.KubeConfig.prototype).filter((name) => !Object.hasOwn(kc, name));
    const needNone = [
      // They read the lists and the current context, which the adapter keeps.
      'constructor getContexts getClusters getUsers getCurrentContext setCurrentContext getContextObject getCluster',
      'getCurrentUser getUser getName exportConfig',
      // It calls setExecCredentialPluginPolicy.
      'loadExecCredentialPluginPolicyFromKuberc',
      // Private, and called only by methods that are replaced.
      'getCurrentContextObject getAgentCacheKey createAgent createDispatcher applyHTTPSOptions',
      'applyAuthorizationHeader applyOptions',
    ].flatMap((names) => names.split(' '));
    expect(inherited.filter((name) => !needNone.includes(name))).toEqual([]);
  });

  test("obeys client-node 2's plugin policy, which release 1 does not have", async () => {
    const scratch = await testScratch();
    const plugin = await owned(createExecPlugin(scratch, () => mint('pat')));
    const kc = await startEmpty(scratch);
    kc.loadFromString(textFor(plugin.user));
    if (!('setExecCredentialPluginPolicy' in k8s.KubeConfig.prototype)) {
      expect(kc.setExecCredentialPluginPolicy).toBeUndefined();
      return;
    }
    kc.setExecCredentialPluginPolicy({ credentialPluginPolicy: 'DenyAll' });
    expect((await failureOf(nameThrough(kc))).code).toBe('exec-denied');
    expect(plugin.runs()).toBe(0);
    kc.setExecCredentialPluginPolicy({
      credentialPluginPolicy: 'Allowlist',
      credentialPluginAllowlist: [{ command: plugin.command }],
    });
    expect(await nameThrough(kc)).toBe('pat');
    const kuberc = 'apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: DenyAll\n';
    kc.loadExecCredentialPluginPolicyFromKuberc(await scratch.write('kuberc', kuberc));
    expect((await failureOf(nameThrough(kc))).code).toBe('exec-denied');
    expect(plugin.runs()).toBe(1);
  });
});

describe('an exec plugin', () => {
  test('that fails gives its exit code and masked stderr as data', async () => {
    const scratch = await testScratch();
    const plugin = await owned(createExecPlugin(scratch, { exitCode: 3, stderr: `no login\ntoken=${SECRET}\n` }));
    const kube = await open({ kubeconfigText: textFor(plugin.user), trusted: true });
    expect((await failureOf(kube.fetch('/version'))).details).toMatchObject({
      command: plugin.command,
      exitCode: 3,
      stderr: 'no login\ntoken=[secret]',
    });
  });

  test('that every caller has given up neither keeps Node alive nor outlives it', async () => {
    const scratch = await readerScratch();
    const command = await scratch.write('slow', '#!/bin/sh\necho $$ > pid\necho started >&2\nexec sleep 600\n', 0o700);
    const KUBECONFIG = await cluster.writeKubeconfig({
      user: { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command } },
    });
    const program = `
      import { readFileSync } from 'node:fs';
      import { connect } from 'kubecred';
      const stopping = new AbortController();
      const kube = await connect({ host: { onHelperStderr: () => stopping.abort() } });
      await kube.fetch('/version', { signal: stopping.signal }).catch(() => console.log(readFileSync('pid', 'utf8')));`;
    const { code, stdout } = await runModuleExample(scratch, program, { env: { KUBECONFIG }, timeoutMs: 40_000 });
    expect(code).toBe(0);
    await until(() => !existsSync(`/proc/${Number(stdout)}/exe`));
  });
});

test.each([
  ['policy-denied', '--read-only', '--as=other'],
  ['gateway-impersonation-refused', '--as=viewer', '--as=other'],
])("a gateway's refusal %s is shown on its own lines, with its own fix", async (code, outer, inner) => {
  const scratch = await readerScratch();
  const args = ['run', outer, '--', 'kubecred', 'request', '/api/v1/secrets', inner];
  const { stderr } = await scratch.cli(args, { env: { KUBECONFIG: cluster.kubeconfig } });
  expect(stderr).toMatch(new RegExp(`\\[${code}\\] \\[forbidden\\]\\n(?:.*\\n)* +fix: .*gateway`));
  expect(stderr).not.toMatch(/\\n|Ask an administrator/);
});
