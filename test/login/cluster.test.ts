import { existsSync, readFileSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, test } from 'vitest';
import { createExecPlugin, kubeconfigText, stdoutOf, until } from '../../lab/index.js';
import { connect, diagnose } from '../../src/index.js';
import { signCertificate } from '../../src/pki/create.js';
import { createTestClock, failureOf, hostOf, userOf } from '../support/client.js';
import { examples, runShellExample } from '../support/examples.js';
import { owned } from '../support/fixtures.js';
import { accountCases } from './account-cases.js';
import { importCases } from './import-cases.js';
import { ANY_PORT, editLogins, expired, resetProvider, SCOPES } from './support.js';
import { laptop, useSingleSignOn } from './single-sign-on.js';

const lab = useSingleSignOn();
beforeEach(() => resetProvider(lab.provider));

const stanza = (command, ...args) => ({ exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command, args } });
const writeConfig = (me, user) =>
  me.scratch.write('home/.kube/config', kubeconfigText({ cluster: lab.cluster.cluster, user }));
const codesOf = async (me) => {
  const report = JSON.parse((await me.run('kubecred', 'doctor', '-o', 'json')).stdout);
  return report.findings.flatMap(({ code, status }) => (code ? `${status} ${code}` : []));
};

test('from an empty HOME: one login, then kubectl across expiries, whoami and logout', async () => {
  const me = await laptop(lab);
  lab.provider.controls.tokenLife = 3;
  expect(await me.logIn()).toMatchObject({ code: 0, stderr: expect.stringContaining('as "ada@example.com"') });
  const config = readFileSync(me.scratch.path('home/.kube/config'), 'utf8');
  expect(config).not.toMatch(/eyJ/);
  for (let round = 0; round < 2; round++) {
    await sleep(3000);
    expect(await stdoutOf(me.run('kubectl', 'auth', 'whoami'))).toContain('ada@example.com');
  }
  expect(lab.provider.refreshTokens.length).toBeGreaterThanOrEqual(2);
  lab.provider.controls.tokenLife = 3600;
  expect((await me.logIn()).code).toBe(0);
  expect(readFileSync(me.scratch.path('home/.kube/config'), 'utf8')).toBe(config);
  expect(JSON.parse(await stdoutOf(me.run('kubecred', 'whoami', '-o', 'json')))).toMatchObject({
    username: 'ada@example.com',
    groups: ['developers', 'system:authenticated'],
    method: 'oidc',
    expiresAt: expect.any(String),
  });
  expect(await codesOf(me)).toEqual([]);
  expect((await me.run('kubecred', 'logout')).stderr).toContain('Logged out');
  expect(await codesOf(me)).toEqual(['fail login-required']);
  expect(me.browser.tabs).toHaveLength(1);
});

describe('accounts', () => accountCases(lab));
describe('login --from', () => importCases(lab));

test('a token that the API server refuses is explained, and no context is written', async () => {
  const me = await laptop(lab);
  const issued = lab.provider.watchRefreshTokens();
  const { stderr } = await me.logIn('--oidc-client-id=another-app');
  expect(await issued.live()).toEqual([false]);
  expect(stderr).toMatch(/oidc-token-rejected.*audience "another-app"/s);
  expect(existsSync(me.scratch.path('home/.kube/config'))).toBe(false);
  await writeConfig(me, stanza('kubecred', 'get-token', ...lab.provider.args(), ANY_PORT));
  expect((await me.run('kubecred', 'login')).stderr).toContain('--oidc-extra-scope email');
  expect(await codesOf(me)).toEqual(['fail oidc-token-rejected', 'warn oidc-claim-missing']);
});

// The library leaves its own stanza to a `kubecred` on PATH that is another program, as the executable is.
const inProcess = test.skipIf(process.env.KUBECRED_BINARY);

inProcess.each([
  ['oidc-client-rejected', '--oidc-client-id=misspelt'],
  ['oidc-redirect-rejected', '--oidc-redirect-url=http://localhost:8000/other'],
  ['oidc-issuer-invalid', 'ISSUER/other'],
  ['oidc-clock-skew', '--skip-open-browser'],
])('doctor names %s, and opens no browser', async (code, flag) => {
  const me = await laptop(lab);
  const arg = flag.replace('ISSUER', `--oidc-issuer-url=${lab.provider.url}`);
  await writeConfig(me, stanza('kubecred', 'get-token', ...lab.provider.args(), arg));
  lab.provider.controls.intercept = (_request, response, next) =>
    next(response.setHeader('date', new Date(Date.now() + 600_000).toUTCString()));
  const report = await diagnose({ host: hostOf(me.scratch, { env: me.env, interactive: true }) });
  expect(report.findings.map((finding) => finding.code)).toEqual(expect.arrayContaining([code, 'login-required']));
  expect(me.browser.tabs).toEqual([]);
});

test('the library serves its own stanza with no kubecred on PATH, under the plugin policy, with a 64 KiB token', async () => {
  const me = await laptop(lab);
  lab.provider.controls.groups = Array.from({ length: 1500 }, (_, index) => `group-${index}`.padEnd(32, 'x'));
  const args = ['get-token', ...lab.provider.args(), ...SCOPES, ANY_PORT];
  await writeConfig(me, stanza('kubecred', ...args));
  rmSync(`${me.scratch.bin}/kubecred`);
  const open = () => owned(connect({ host: hostOf(me.scratch, { env: me.env }) }));
  expect((await userOf(await open())).groups).toHaveLength(1501);
  expect(JSON.parse(await stdoutOf(me.scratch.cli(args))).status.token.length).toBeGreaterThan(64 * 1024);
  const report = await diagnose({ host: hostOf(me.scratch) });
  expect(report.findings.find(({ code }) => code === 'exec-not-found').summary).toContain('kubectl will fail');
  await me.scratch.write('home/.kube/kuberc', 'credentialPluginPolicy: DenyAll\n');
  expect((await failureOf(userOf(await open()))).code).toBe('exec-denied');
});

test("kubecred stands in for kubelogin, and doctor's rewrite makes kubectl work with the same login", async () => {
  const me = await laptop(lab);
  const flags = [
    ...lab.provider.args(),
    '--oidc-extra-scope',
    'email',
    ANY_PORT,
    '--oidc-pkce-method=S256',
    '--logtostderr=false',
    '-v0',
  ];
  await writeConfig(me, stanza('kubectl', 'oidc-login', 'get-token', ...flags));
  expect(await me.run('kubecred', 'whoami', '-v')).toMatchObject({
    stdout: expect.stringContaining('ada@example.com'),
    stderr: expect.stringContaining('"kubectl-oidc_login" is not installed, so kubecred stands in'),
  });
  expect((await me.run('kubectl', 'auth', 'whoami')).code).toBe(1);
  expect(await codesOf(me)).toContain('warn exec-stand-in');
  expect((await me.run('kubecred', 'doctor', '--fix', '--yes')).code).toBe(0);
  expect(await stdoutOf(me.run('kubectl', 'auth', 'whoami'))).toContain('ada@example.com');
  expect(me.browser.tabs).toHaveLength(1);
});

test('login takes over from a kubectl that waits, directly and behind the agent', async () => {
  const me = await laptop(lab);
  await writeConfig(me, stanza('kubecred', 'get-token', ...lab.provider.args(), ...SCOPES, ANY_PORT));
  const takeOver = async () => {
    const tabs = me.browser.tabs.length;
    me.browser.user = undefined;
    const waiting = me.run('kubectl', 'auth', 'whoami');
    await until(() => me.browser.tabs.length > tabs);
    me.browser.user = 'grace';
    expect((await me.run('kubecred', 'login')).stderr).toContain('as "grace@example.com"');
    await waiting;
    expect(await stdoutOf(me.run('kubectl', 'auth', 'whoami'))).toContain('grace@example.com');
    expect((await me.run('kubecred', 'logout')).stderr).toContain('Logged out');
    return waiting;
  };
  expect((await takeOver()).stdout).toContain('grace@example.com');
  await stdoutOf(me.run('kubecred', 'agent', 'start'));
  await owned({ stop: () => me.run('kubecred', 'agent', 'stop') });
  me.env.KUBECONFIG = await stdoutOf(
    me.run('sh', '-c', 'eval "$(kubecred agent env --shell bash)"; printf %s "$KUBECONFIG"'),
  );
  await takeOver();
  expect(await stdoutOf(me.run('kubectl', 'auth', 'whoami'))).toContain('grace@example.com');
  expect(await stdoutOf(me.run('kubecred', 'whoami'))).toMatch(/Method: +oidc/);
});

inProcess('a program that keeps running follows logout and login, without waiting for its back-off', async () => {
  const me = await laptop(lab);
  await stdoutOf(me.logIn());
  const clock = createTestClock();
  const kube = await owned(connect({ host: hostOf(me.scratch, { clock, openUrl: () => clock.advance(180_000) }) }));
  expect((await userOf(kube)).username).toBe('ada@example.com');
  await stdoutOf(me.run('kubecred', 'logout'));
  expect((await failureOf(userOf(kube))).code).toBe('login-timeout');
  me.browser.user = 'grace';
  await stdoutOf(me.run('kubecred', 'login'));
  expect((await userOf(kube)).username).toBe('grace@example.com');
  expect(await stdoutOf(me.run('kubecred', 'run', '--', 'kubectl', 'auth', 'whoami'))).toContain('grace@example.com');
});

test('a kill in the middle of a refresh is named, and the refresh token is not sent again', async () => {
  const me = await laptop(lab);
  await stdoutOf(me.logIn());
  editLogins(me.scratch, expired);
  const victim = me.scratch.startCli(['whoami']);
  lab.provider.controls.alterTokens = () => victim.stop('SIGKILL');
  await victim.result;
  lab.provider.controls.alterTokens = undefined;
  expect((await me.run('kubecred', 'doctor')).stdout).toMatch(/login-ended.*killed while it refreshed/s);
  expect(lab.provider.refreshTokens).toHaveLength(1);
});

test('login, whoami and logout take any other method', async () => {
  const me = await laptop(lab);
  const plugin = await owned(createExecPlugin(me.scratch, () => lab.cluster.tokens.mint({ user: 'by-plugin' })));
  await writeConfig(me, plugin.user);
  expect((await me.run('kubecred', 'login')).stderr).toContain('as "by-plugin"');
  expect(plugin.runs()).toBe(1);
  expect((await me.run('kubecred', 'logout')).stderr).toContain('stores no login');
  expect(await stdoutOf(me.run('kubecred', 'whoami', '--kubeconfig', lab.cluster.kubeconfig))).toMatch(
    /system:masters.*Method: +static/s,
  );
  const expiredKey = await signCertificate(lab.cluster.ca, {
    commonName: 'old',
    usage: 'client',
    notAfter: new Date(Date.now() - 1000),
  });
  await writeConfig(me, {
    'client-certificate-data': btoa(expiredKey.cert),
    'client-key-data': btoa(expiredKey.key.reveal()),
  });
  expect((await me.run('kubecred', 'login')).stderr).toMatch(
    /has expired.*client-certificate-expired.*kubecred renew/s,
  );
  for (const flag of ['--oidc-client-secret=hunter22', `--server=${lab.cluster.server}`]) {
    expect(await me.run('kubecred', 'login', flag)).toMatchObject({
      code: 2,
      stderr: expect.not.stringContaining('hunter22'),
    });
  }
});

test('the guide runs from top to bottom', async () => {
  const me = await laptop(lab);
  const env = {
    ...me.env,
    SERVER: lab.cluster.server,
    ISSUER: lab.provider.url,
    // The examples name no --oidc-issuer-ca.
    SSL_CERT_FILE: me.scratch.path('issuer.crt'),
    CI_ID_TOKEN: lab.provider.sign({ sub: 'job', email: 'job@example.com' }),
  };
  for (const code of examples('docs/single-sign-on.md', 'sh')) {
    expect(await runShellExample(me.scratch, code, { env }), code).toMatchObject({ code: 0 });
  }
});
