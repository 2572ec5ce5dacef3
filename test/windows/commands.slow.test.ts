import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createScratch, execCredential, kubeconfigText, startHttpServer, stdoutOf, until } from '../../lab/index.js';
import { startWine, WINDOWS_CLI, windowsPath } from '../../lab/wine.js';
import { useSingleSignOn } from '../login/single-sign-on.js';
import { ANY_PORT, SCOPES } from '../login/support.js';
import { owned, testScratch, useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { writeBatchProgram } from './support.js';

const EXEC = { apiVersion: 'client.authentication.k8s.io/v1', command: 'plugin', interactiveMode: 'Never' };

// A test starts up to 30 programs, and each starts slowly under Wine.
vi.setConfig({ testTimeout: 240_000 });

/** whoami.mjs as one file, since Wine takes seconds to open all those of client-node. */
async function buildClient() {
  const scratch = await createScratch();
  const outfile = scratch.path('whoami.mjs');
  const entryPoints = [fileURLToPath(new URL('whoami.mjs', import.meta.url))];
  const banner = { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" };
  await build({ entryPoints, outfile, banner, bundle: true, format: 'esm', platform: 'node', logLevel: 'error' });
  return { file: windowsPath(outfile), stop: () => scratch.remove() };
}

describeNeeding(['wine'], 'on Windows', () => {
  const lab = useSingleSignOn();
  const wine = useStarted(startWine);
  const client = useStarted(buildClient);

  /** A user whose kubeconfig runs plugin.cmd, which logs in as the user in ACCOUNT and records its calls. */
  async function createUser(exec = {}) {
    const scratch = await testScratch();
    const tokenOf = (user) => lab.cluster.tokens.mint({ user, lifeMs: 3_600_000 });
    const tokens = { alice: tokenOf('alice'), bob: tokenOf('bob') };
    const answers = { alice: execCredential(tokens.alice), bob: execCredential(tokens.bob) };
    const plugin = `const call = JSON.stringify(process.argv.slice(2)) + '\\n';
require('node:fs').appendFileSync(${JSON.stringify(windowsPath(scratch.path('calls')))}, call);
console.log(${JSON.stringify(answers)}[process.env.ACCOUNT ?? 'alice']);`;
    await writeBatchProgram(wine, scratch, 'bin/plugin', plugin);
    const text = kubeconfigText({ cluster: lab.cluster.cluster, user: { exec: { ...EXEC, ...exec } } });
    const config = await scratch.write('home/.kube/config', text.replaceAll('\n', '\r\n'));
    const user = await wine.createUser(scratch);
    const read = (name) => (existsSync(scratch.path(name)) ? readFileSync(scratch.path(name), 'utf8') : '');
    const lines = (name) =>
      read(name)
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    const json = async (args, options?) => JSON.parse(await stdoutOf(user.cli([...args, '-o', 'json'], options)));
    return { ...user, scratch, config, tokens, read, lines, json };
  }

  describe('a .cmd plugin', () => {
    // Not "%": Wine's cmd.exe expands a line differently, which undoes cross-spawn's escape.
    test('gets arguments that cmd.exe would otherwise interpret', async () => {
      const args = ['a b', 'a&echo b', 'a|b', '<a>', '(a)', '!PATH!', 'a^b', 'a"b', 'C:\\folder\\', 'é'];
      const me = await createUser({ args });
      expect(await me.json(['whoami'])).toMatchObject({ username: 'alice' });
      expect(me.lines('calls')).toEqual([args]);
    });

    test('is not started with a line break in an argument', async () => {
      const me = await createUser({ args: ['sample-secret\r\necho'] });
      const { stderr } = await me.cli(['whoami']);
      expect(stderr).toMatch(/line break.*\[exec-not-executable\]/);
      expect(stderr).not.toContain('sample-secret');
      expect(me.lines('calls')).toEqual([]);
    });

    test("gets its stanza's variable in place of one whose name differs only in case", async () => {
      const me = await createUser({ env: [{ name: 'Account', value: 'bob' }] });
      expect(await me.json(['whoami'], { env: { ACCOUNT: 'alice' } })).toMatchObject({ username: 'bob' });
    });

    test('is not waited for after its time limit', async () => {
      const me = await createUser({ command: 'stuck' });
      await writeBatchProgram(wine, me.scratch, 'bin/stuck', 'setTimeout(() => {}, 600_000);');
      expect((await me.cli(['whoami', '--exec-timeout=1s'])).stderr).toContain('[exec-timeout]');
    });
  });

  test('list names the method, and runs no plugin', async () => {
    const me = await createUser();
    expect(await me.json(['list'])).toMatchObject({ contexts: [{ name: 'lab', method: 'exec' }] });
    expect(me.lines('calls')).toEqual([]);
  });

  describe('doctor', () => {
    const problemsOf = ({ findings }) => findings.filter(({ code }) => code);

    test('finds nothing wrong with a working login', async () => {
      const me = await createUser();
      const report = await me.json(['doctor']);
      expect(problemsOf(report)).toEqual([]);
      expect(report.findings).toContainEqual(expect.objectContaining({ hop: 'identity', status: 'pass' }));
    });

    test('finds a plugin that is not on PATH, and names its file', async () => {
      const me = await createUser({ command: 'elsewhere' });
      await writeBatchProgram(wine, me.scratch, 'home/bin/elsewhere', '');
      const { code, stdout } = await me.cli(['doctor', '-o', 'json']);
      expect(code).toBe(1);
      expect(problemsOf(JSON.parse(stdout))).toMatchObject([
        { code: 'exec-not-found', fix: expect.stringContaining('elsewhere.cmd') },
      ]);
    });

    test('--fix repairs a kubeconfig, and keeps its line ends', async () => {
      const me = await createUser({ interactiveMode: undefined });
      await stdoutOf(me.cli(['doctor', '--fix', '--yes']));
      expect(me.read('home/.kube/config')).toMatch(/interactiveMode: \w+\r\n/);
      expect(await me.json(['whoami'])).toMatchObject({ username: 'alice' });
    });

    test('explains the request that made a command fail', async () => {
      const me = await createUser();
      const command = [wine.node, WINDOWS_CLI, 'request', '/api/v1/nodes'];
      const { stdout } = await me.cli(['doctor', '-o', 'json', '--as=nobody', '--', ...command]);
      expect(problemsOf(JSON.parse(stdout))).toContainEqual(
        expect.objectContaining({ status: 'fail', summary: expect.stringMatching(/list.*nodes/) }),
      );
    });
  });

  describe('get-token', () => {
    /** A user with browser.cmd, at which ada signs in. */
    async function createBrowserUser() {
      const me = await createUser();
      const tabs = [];
      const person = await owned(
        startHttpServer(async (request, response) => {
          tabs.push(decodeURIComponent(request.url.slice(1)));
          await lab.provider.signIn(tabs.at(-1), 'ada');
          response.end();
        }),
      );
      await writeBatchProgram(
        wine,
        me.scratch,
        'bin/browser',
        `require('node:http').get('${person.url}/' + encodeURIComponent(process.argv[2]), { agent: false }, (page) => page.resume());`,
      );
      const getToken = async (...flags) => {
        const args = ['get-token', ...lab.provider.args(), ...SCOPES, ANY_PORT, ...flags];
        return JSON.parse(await stdoutOf(me.cli(args))).status.token;
      };
      return { ...me, tabs, getToken };
    }
    const statusWith = async (token) => (await lab.cluster.request('GET', '/api/v1/pods', undefined, { token })).status;

    test('logs in once, stores the login and refreshes it', async () => {
      const me = await createBrowserUser();
      const browser = `--browser-command="${wine.node}" bin\\browser.cjs`;
      const first = await me.getToken(browser);
      expect(await me.getToken(browser)).toBe(first);
      expect(readdirSync(me.scratch.path('home/AppData/Local/kubecred/logins'))).toHaveLength(1);
      const refreshes = lab.provider.refreshTokens.length;
      expect(await statusWith(await me.getToken(browser, '--force-refresh'))).toBe(200);
      expect(lab.provider.refreshTokens).toHaveLength(refreshes + 1);
      expect(me.tabs).toHaveLength(1);
    });

    // The address of this grant has no "%".
    test('opens a .cmd browser', async () => {
      const me = await createBrowserUser();
      expect(await statusWith(await me.getToken('--browser-command=browser', '--grant-type=device-code'))).toBe(200);
    });
  });

  describe('run', () => {
    const runClient = async (me, ...flags) =>
      JSON.parse(await stdoutOf(me.cli(['run', ...flags, '--', wine.node, client.file])));

    test('gives a client the login, and removes its folder', async () => {
      const me = await createUser();
      const kubeconfig = expect.stringContaining(me.env.TEMP);
      expect(await runClient(me)).toEqual({ user: 'alice', write: 201, kubeconfig });
      expect(me.lines('calls')).toHaveLength(1);
      expect(readdirSync(me.scratch.path('.tmp'))).toEqual([]);
    });

    test('--files gives the token in a file', async () => {
      const me = await createUser();
      const script = "fs.readFileSync(path.join(process.env.KUBECONFIG, '..', 'token'), 'utf8')";
      const printed = await stdoutOf(me.cli(['run', '--files', '--', wine.node, '--print', script]));
      expect(printed.trim()).toBe(me.tokens.alice.token);
      expect(readdirSync(me.scratch.path('.tmp'))).toEqual([]);
    });

    test('a limit needs --no-isolate, and then refuses and records a write', async () => {
      const me = await createUser();
      const refused = await me.cli(['run', '--read-only', '--', wine.node, client.file]);
      expect(refused).toMatchObject({ stdout: '', stderr: expect.stringContaining('--no-isolate') });
      expect(await runClient(me, '--read-only', '--no-isolate', '--audit=audit.jsonl')).toMatchObject({ write: 403 });
      expect(me.lines('audit.jsonl').at(-1)).toMatchObject({ verb: 'create', responseStatus: { code: 403 } });
    });

    test('exits as a .cmd command does, or with 127', async () => {
      const me = await createUser();
      await me.scratch.write('bin/job.cmd', '@echo %~1\r\n@exit /b 7\r\n');
      expect(await me.cli(['run', '--', 'job', 'a b'])).toMatchObject({ code: 7, stdout: 'a b\r\n' });
      expect((await me.cli(['run', '--', 'absent'])).code).toBe(127);
      expect(await me.cli(['run', '--', 'job', 'a\nb'])).toMatchObject({ code: 126, stdout: '' });
    });
  });

  test('the agent shares a login, keeps callers apart, passes edits both ways, restarts and stops', async () => {
    const me = await createUser();
    onTestFinished(() => me.cli(['agent', 'stop']));
    await stdoutOf(me.cli(['agent', 'start']));
    const [, KUBECONFIG] = /^\$env:KUBECONFIG = '(.*)'$/m.exec(await stdoutOf(me.cli(['agent', 'env'])));
    expect(KUBECONFIG).toBe(`${me.env.LOCALAPPDATA}\\kubecred\\agent\\config`);
    const ask = async (env?) =>
      JSON.parse(await stdoutOf(me.run(wine.node, [client.file], { env: { KUBECONFIG, ...env } })));
    expect(await ask()).toMatchObject({ user: 'alice', write: 201 });
    expect(await me.json(['whoami'], { env: { KUBECONFIG } })).toMatchObject({ username: 'alice' });
    expect(me.lines('calls')).toHaveLength(1);
    expect(await ask({ Account: 'bob' })).toMatchObject({ user: 'bob' });

    const generated = 'home/AppData/Local/kubecred/agent/config';
    // kubectl does not wait for a file's lock, which the agent holds while it writes.
    const setNamespace = (kubeconfig, name) =>
      until(
        async () =>
          (await lab.cluster.kubectl(['config', 'set-context', 'lab', `--namespace=${name}`], { kubeconfig })).code ===
          0,
      );
    await setNamespace(me.scratch.path(generated), 'shop');
    await until(() => me.read('home/.kube/config').includes('namespace: shop'));
    expect(await me.json(['agent', 'status'])).toMatchObject({ contexts: [{ identity: 'alice' }], warnings: [] });
    await setNamespace(me.config, 'bank');
    await until(() => me.read(generated).includes('namespace: bank'));

    await stdoutOf(me.cli(['agent', 'restart']));
    expect(await me.json(['whoami'], { env: { KUBECONFIG } })).toMatchObject({ username: 'alice' });
    await stdoutOf(me.cli(['agent', 'stop']));
    expect((await me.cli(['agent', 'status'])).code).toBe(1);
  });
});
