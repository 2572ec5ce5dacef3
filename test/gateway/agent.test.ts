import { createHmac } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { CLI, createExecPlugin, findProgram, listen, stdoutOf, until } from '../../lab/index.js';
import { detectShell, formatAssignment } from '../../src/cli/agent/shell.js';
import { openSession } from '../../src/client/open.js';
import { loadUpstream } from '../../src/kubeconfig/marker.js';
import { owned, testScratch } from '../support/fixtures.js';
import {
  agentPid,
  agentStatus,
  call,
  echoServer,
  grantIn,
  isAlive,
  machine,
  modeOf,
  open,
  readYaml,
  STATE,
  setContexts,
  shellPlugin,
  startAgent,
  stopAgentAfterwards,
} from './support.js';

async function withPlugin(lifeMs = 3_600_000) {
  const [server, scratch] = await Promise.all([echoServer(), machine()]);
  const answer = () => ({ token: `real-${plugin.runs()}`, expiresAt: new Date(Date.now() + lifeMs) });
  const plugin = await owned(createExecPlugin(scratch, answer));
  const context = { cluster: server.cluster, user: plugin.user };
  await setContexts(scratch, context);
  return { server, scratch, plugin, context };
}

const fixture = (name, { home }, { url, cluster }) =>
  readFileSync(new URL(`fixtures/${name}`, import.meta.url), 'utf8')
    .replaceAll('$HOME', home)
    .replaceAll('$SERVER', url)
    .replaceAll('$CA', cluster['certificate-authority-data']);

describe('starting and stopping', () => {
  test('several starts at once give one agent, and stop ends it', async () => {
    const { scratch } = await withPlugin();
    rmSync(scratch.path(STATE), { recursive: true });
    stopAgentAfterwards(scratch);
    const starts = await Promise.all([1, 2, 3].map(() => scratch.cli(['agent', 'start'])));
    const pid = agentPid(scratch);
    for (const start of starts)
      expect(start).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining(`(process ${pid})`) });
    expect(starts.filter(({ stderr }) => !stderr.includes('already'))).toHaveLength(1);
    expect((await scratch.cli(['agent', 'start', '--foreground'])).stderr).toContain('[agent-already-running]');
    expect((await call(grantIn(scratch.path(STATE, 'agent/config')))).status).toBe(200);

    expect(await scratch.cli(['agent', 'stop'])).toMatchObject({ code: 0, stderr: 'The agent has stopped.\n' });
    await until(() => !isAlive(pid));
    expect(await scratch.cli(['agent', 'stop'])).toMatchObject({ code: 0, stderr: 'The agent was not running.\n' });
    for (const name of ['status', 'env']) {
      const failure = { code: 1, stdout: '', stderr: expect.stringContaining('[agent-not-running]') };
      expect(await scratch.cli(['agent', name])).toMatchObject(failure);
    }
  });

  test('a killed agent restarts with the same address, CA and secret, from a shell that points at it', async () => {
    const { scratch } = await withPlugin();
    const source = scratch.path('elsewhere.yaml');
    renameSync(scratch.path('home/.kube/config'), source);
    stopAgentAfterwards(scratch);
    const first = scratch.startCli(['agent', 'start', '--foreground', '--kubeconfig', 'elsewhere.yaml']);
    await first.waitFor(/is running/);
    const file = scratch.path(STATE, 'agent/config');
    const before = grantIn(file);
    await first.stop('SIGKILL');
    await startAgent(scratch, { env: { KUBECONFIG: file } });
    expect(grantIn(file)).toEqual(before);
    expect((await call(before)).body.user).toBe('real-1');
    expect((await agentStatus(scratch)).sources).toEqual([source]);
  });

  test('a port that was taken meanwhile is given up, and damaged state is set aside', async () => {
    const { scratch } = await withPlugin();
    const file = await startAgent(scratch);
    const { port } = grantIn(file);
    await stdoutOf(scratch.cli(['agent', 'stop']));
    const squatter = await owned(listen(createServer(), 'https', { port }));
    for (const name of ['state.json', 'running.json', 'config']) await scratch.write(`${STATE}/agent/${name}`, '{"cut');
    await startAgent(scratch, { env: { KUBECONFIG: file } });
    expect((await call(grantIn(file))).status).toBe(200);
    expect([squatter.connections(), readFileSync(`${file}.damaged`, 'utf8')]).toEqual([0, '{"cut']);
  });

  test('the files of format 1 keep their address, secrets and choices, and a later format is left alone', async () => {
    const { scratch, server, context: plain } = await withPlugin();
    const context = { ...plain, user: { token: 'static' } };
    await setContexts(scratch, { ...context, name: 'other', namespace: 'new' }, context);
    const file = await scratch.write(`${STATE}/agent/config`, fixture('kubeconfig-v1.yaml', scratch, server));
    const { target } = await owned(openSession({ kubeconfig: file, host: { env: scratch.env } }));
    expect(await loadUpstream(target)).toMatchObject({ server: server.url, tlsServerName: 'localhost' });

    const state = await scratch.write(`${STATE}/agent/state.json`, '{"version":4}');
    expect((await scratch.cli(['agent', 'start'])).stderr).toContain('[agent-version-mismatch]');
    expect(readFileSync(state, 'utf8')).toBe('{"version":4}');

    await scratch.write(state, fixture('state-v1.json', scratch, server));
    await startAgent(scratch);
    const hmac = createHmac('sha256', 'fixture-seed-fixture-seed-fixture-seed-0001').update(`["lab","${server.url}"]`);
    expect(grantIn(file).port).toBe(29871);
    expect((await call({ ...grantIn(file), token: `kubecred_${hmac.digest('base64url')}` })).status).toBe(200);
    expect((await agentStatus(scratch)).warnings).toEqual([]);
    expect(readYaml(file)['current-context']).toBe('lab');
    expect(readYaml(file).contexts.map(({ context }) => context.namespace)).toEqual(['new', 'chosen']);
  });

  test('the state of format 2 keeps its secrets, its limits and the identity of an app', async () => {
    const { scratch, server, context } = await withPlugin();
    await setContexts(scratch, { ...context, user: await shellPlugin(scratch, '"$AWS_PROFILE"') });
    await scratch.write(`${STATE}/agent/state.json`, fixture('state-v2.json', scratch, server));
    const file = await scratch.write('home/app/kubecred/config', '');
    await startAgent(scratch, { env: { AWS_PROFILE: 'admin' } });
    const hmac = createHmac('sha256', 'fixture-seed-fixture-seed-fixture-seed-0002').update(`["lab","${server.url}"]`);
    expect(grantIn(file)).toMatchObject({ port: 29872, token: `kubecred_${hmac.digest('base64url')}` });
    expect((await call(grantIn(file), '/api/v1/namespaces/shop/pods')).body.user).toBe('readonly');
    expect((await call(grantIn(file), '/api/v1/namespaces/other/pods')).status).toBe(403);
  });

  test("what a tool left in the shells' kubeconfig of 0.2 reaches the source, with the choices", async () => {
    const { scratch, server, context } = await withPlugin();
    const source = await setContexts(scratch, { ...context, name: 'prod' }, context);
    await scratch.write(`${STATE}/agent/config`, fixture('kubeconfig-v2.yaml', scratch, server));
    const file = await startAgent(scratch);
    expect([(await agentStatus(scratch)).warnings, (await call(grantIn(file, 'added'))).body.user]).toEqual([
      [],
      'only-copy',
    ]);
    expect(readYaml(source)).toMatchObject({
      'current-context': 'lab',
      contexts: [{}, { context: { namespace: 'chosen' } }, {}],
    });
  });

  test('the state of format 3 keeps its contexts, its limits and those of a revoked app', async () => {
    const { scratch, server, context } = await withPlugin();
    await setContexts(scratch, { ...context, name: 'other' }, { ...context, user: { token: 'static' } });
    await scratch.write(`${STATE}/agent/state.json`, fixture('state-v3.json', scratch, server));
    const file = await scratch.write('home/app/kubecred/config', '');
    await startAgent(scratch);
    const { token, port } = grantIn(file);
    const hmac = createHmac('sha256', 'fixture-seed-fixture-seed-fixture-seed-0003').update(`["lab","${server.url}"]`);
    expect([port, token, readYaml(file).contexts.length]).toEqual([29873, `kubecred_${hmac.digest('base64url')}`, 1]);
    expect((await call(grantIn(file), '/api/v1/secrets')).body.message).toContain('[approval-unavailable]');
    expect((await scratch.cli(['agent', 'env', '--dir', 'home/gone'])).stderr).toContain('has the limits --read-only.');
  });

  test("an app's choices of version 2 are kept, and the shells of earlier sources get their file back", async () => {
    const { scratch, server, context } = await withPlugin();
    await setContexts(scratch, { ...context, name: 'gone' }, { ...context, user: { token: 't' }, namespace: 'new' });
    await scratch.write(`${STATE}/agent/state.json`, fixture('state-v3-dormant.json', scratch, server));
    const app = await scratch.write('home/app/kubecred/config', fixture('choices-v2.yaml', scratch, server));
    const file = await startAgent(scratch);
    const hmac = createHmac('sha256', 'fixture-seed-fixture-seed-fixture-seed-0004').update(`["lab","${server.url}"]`);
    expect((await call({ ...grantIn(file, 'lab'), token: `kubecred_${hmac.digest('base64url')}` })).status).toBe(200);
    await stdoutOf(scratch.cli(['agent', 'env', '--dir', 'home/app']));
    expect(readYaml(app).contexts.map(({ context }) => context.namespace)).toEqual(['chosen', 'new']);
  });

  test('restart keeps the flags and the address, and leaves the agent running if it could not start again', async () => {
    const { scratch } = await withPlugin();
    const source = scratch.path('elsewhere.yaml');
    renameSync(scratch.path('home/.kube/config'), source);
    stopAgentAfterwards(scratch);
    await stdoutOf(scratch.cli(['agent', 'start', '--kubeconfig', 'elsewhere.yaml', '-v']));
    const [pid, grant] = [agentPid(scratch), grantIn(scratch.path(STATE, 'agent/config'))];
    expect((await scratch.cli(['agent', 'restart', '--kubeconfig', 'absent'])).stderr).toContain(
      '[kubeconfig-not-found]',
    );
    expect((await call(grant)).body.user).toBe('real-1');
    await stdoutOf(scratch.cli(['agent', 'restart'], { cwd: 'home' }));
    expect([isAlive(pid), (await call(grant, '/traced')).body.user]).toEqual([false, 'real-2']);
    expect(readFileSync(scratch.path(STATE, 'agent/log'), 'utf8')).toContain('GET /traced');
  });

  test('an agent started with -v keeps serving when its log cannot grow', async () => {
    const { scratch } = await withPlugin();
    stopAgentAfterwards(scratch);
    await stdoutOf(scratch.run('bash', ['-c', `ulimit -f 16; ${CLI} agent start -v`]));
    const grant = grantIn(scratch.path(STATE, 'agent/config'));
    for (let count = 0; count < 25; count++) expect((await call(grant, `/${'x'.repeat(900)}`)).status).toBe(200);
    expect(statSync(scratch.path(STATE, 'agent/log')).size).toBe(16 * 1024);
  });

  test('an agent whose folder is deleted ends by itself', async () => {
    const { scratch } = await withPlugin();
    await startAgent(scratch);
    const pid = agentPid(scratch);
    rmSync(scratch.path(STATE), { recursive: true });
    await until(() => !isAlive(pid));
    expect(existsSync(scratch.path(STATE))).toBe(false);
  });

  test('it does not start without a kubeconfig, with flags it cannot obey, or in a folder open to others', async () => {
    const scratch = await testScratch();
    stopAgentAfterwards(scratch);
    const start = async (...flags) => {
      const { code, stderr } = await scratch.cli(['agent', 'start', ...flags]);
      return [code, /\[(.*)\]/.exec(stderr)?.[1]];
    };
    expect(await start()).toEqual([1, 'kubeconfig-not-found']);
    expect(await start('--as', 'bob')).toEqual([2, 'usage']);
    await setContexts(scratch, {});
    chmodSync(scratch.path(STATE, 'agent'), 0o777);
    expect(await start()).toEqual([1, 'folder-unsafe']);
  });
});

describe('credentials', () => {
  test('a plugin runs at first use, once for contexts that share it, and again after flush', async () => {
    const { scratch, plugin, context, server } = await withPlugin();
    await setContexts(
      scratch,
      context,
      { ...context, name: 'twin', namespace: 'x' },
      { ...context, name: 'idle', user: {} },
    );
    const file = await startAgent(scratch);
    expect((await agentStatus(scratch)).contexts.map(({ state }) => state)).toEqual(['unused', 'unused', 'unused']);
    expect([plugin.runs(), server.connections()]).toEqual([0, 0]);
    for (const name of ['lab', 'twin', 'lab']) expect((await call(grantIn(file, name))).body.user).toBe('real-1');
    expect(server.connections()).toBe(1);

    const table = await stdoutOf(scratch.cli(['agent', 'status']));
    expect(table).toMatch(/^lab +ready +user-real-1 +\S+Z \(in (1h|59m.*)\)\ntwin +ready.*\nidle +unused +- +-$/m);
    const KUBECONFIG = await scratch.write('renamed', readFileSync(file, 'utf8').replace('name: twin', 'name: mine'));
    const one = await stdoutOf(scratch.cli(['agent', 'status', '--context', 'mine'], { env: { KUBECONFIG } }));
    expect(one).toMatch(/EXPIRES\ntwin .*\n$/);
    const files = readdirSync(scratch.path(STATE), { recursive: true }).map((name) => scratch.path(STATE, name));
    for (const path of files) expect(modeOf(path), path).toBe(statSync(path).isFile() ? '600' : '700');
    expect(files.filter((path) => statSync(path).isFile() && readFileSync(path, 'utf8').includes('real-1'))).toEqual(
      [],
    );

    expect((await scratch.cli(['agent', 'flush', 'absent'])).stderr).toContain('[context-not-found]');
    await stdoutOf(scratch.cli(['agent', 'flush', 'idle']));
    expect((await call(grantIn(file))).body.user).toBe('real-1');
    await stdoutOf(scratch.cli(['agent', 'flush']));
    expect((await call(grantIn(file))).body.user).toBe('real-2');
  });

  test('a plugin that hangs shows in status, and holds up neither a flush nor the next login', async () => {
    const { scratch, plugin } = await withPlugin();
    plugin.set(() => new Promise(() => {}));
    const grant = grantIn(await startAgent(scratch));
    open(grant, '/waiting').end();
    await until(() => plugin.runs() === 1);
    expect((await agentStatus(scratch)).contexts).toEqual([{ name: 'lab', state: 'logging-in' }]);
    plugin.set({ token: 'second' });
    await stdoutOf(scratch.cli(['agent', 'flush']));
    expect((await call(grant)).body.user).toBe('second');
  });

  test('an idle login is left to expire, however often status looks at it', async () => {
    const { scratch, plugin } = await withPlugin(2000);
    const file = await startAgent(scratch);
    await call(grantIn(file));
    await until(async () => (await agentStatus(scratch)).contexts[0].state === 'expired', { intervalMs: 500 });
    const runs = plugin.runs();
    expect(runs).toBeLessThanOrEqual(2);
    expect((await call(grantIn(file))).body.user).toBe(`real-${runs + 1}`);
  });

  // The terminal comes from util-linux's `script`, whose flags other systems lack.
  test.runIf(process.platform === 'linux')("login gives a plugin this terminal and this shell's identity", async () => {
    const { scratch, context } = await withPlugin();
    const credential =
      '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}';
    const script = `#!/bin/sh\necho PIN? >&2; read pin; printf '${credential}' "$AWS_PROFILE-$pin"`;
    const command = await scratch.write('ask', script, 0o700);
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command, interactiveMode: 'Always' };
    await setContexts(scratch, { ...context, user: { exec } });
    const file = await startAgent(scratch, { env: { AWS_PROFILE: 'dev' } });
    const env = { AWS_PROFILE: 'prod' };
    const grant = grantIn(file, 'lab', env);
    expect((await call(grant)).body.message).toMatch(
      /exec-needs-terminal[^]*AWS_PROFILE=prod kubecred login --context lab/,
    );
    expect((await agentStatus(scratch, { env })).contexts).toMatchObject([
      { state: 'failed', problem: { code: 'exec-needs-terminal' } },
    ]);

    const args = ['-qec', `${CLI} agent login`, '/dev/null'];
    const terminal = await owned(scratch.start(findProgram('script'), args, { env }));
    await terminal.waitFor(/PIN\?/);
    terminal.child.stdin.write('1234\n');
    expect(await terminal.result).toMatchObject({ code: 0, stdout: expect.stringContaining('as "user-prod-1234"') });
    expect((await call(grant)).body.user).toBe('prod-1234');
    expect((await call(grantIn(file, 'lab', { AWS_PROFILE: 'dev' }))).status).toBe(502);
  });

  test("a grant's secret gives no control over the agent", async () => {
    const { scratch } = await withPlugin();
    const grant = grantIn(await startAgent(scratch));
    const { port } = readYaml(scratch.path(STATE, 'agent/running.json'));
    for (const path of ['/v1/describe', '/stop']) {
      const answer = await call({ ...grant, server: `https://127.0.0.1:${port}` }, path, { method: 'POST', body: {} });
      expect([answer.status, answer.text]).toEqual([401, '']);
    }
  });
});

describe('env', () => {
  test('env and status name a kubeconfig of this shell that the agent does not follow', async () => {
    const { scratch } = await withPlugin();
    await startAgent(scratch);
    const other = await scratch.write('other.yaml', '{}');
    for (const name of ['env', 'status']) {
      const { code, stderr } = await scratch.cli(['agent', name], { env: { KUBECONFIG: other } });
      expect([code, stderr]).toEqual([0, expect.stringContaining(`shell's "${other}" [agent-sources-differ]`)]);
    }
  });

  test("--unset goes back to the user's own files, with no agent running", async () => {
    const { scratch } = await withPlugin();
    const unset = (KUBECONFIG, shell = 'sh') =>
      stdoutOf(scratch.cli(['agent', 'env', '--unset', '--shell', shell], { env: { KUBECONFIG } }));
    const file = await startAgent(scratch);
    await stdoutOf(scratch.cli(['agent', 'stop']));
    expect(await Promise.all([unset(file), unset(file, 'fish'), unset(`/extra:${file}`), unset('/own')])).toEqual([
      'unset KUBECONFIG\n',
      'set -e KUBECONFIG;\n',
      `export KUBECONFIG='/extra:${scratch.home}/.kube/config'\n`,
      "export KUBECONFIG='/own'\n",
    ]);
  });

  test.each([
    [{ SHELL: 'C:\\Program Files\\Git\\usr\\bin\\bash.exe' }, 'bash'],
    [{ MSYSTEM: 'MINGW64' }, 'bash'],
    [{}, 'powershell'],
  ])('on Windows, %j is %s', (env, shell) => {
    expect(detectShell({ env, platform: 'win32' }, '')).toBe(shell);
  });

  test('a shell gets the path exactly, in its own syntax whatever SHELL says', async () => {
    const { scratch } = await withPlugin();
    await startAgent(scratch);
    const dir = scratch.path(`it's $(touch ran) \`a\` \\ "é"`);
    const script = `eval "$(${CLI} agent env --dir "$1"; true)"; printf %s "$KUBECONFIG"`;
    const env = process.platform === 'linux' ? { SHELL: '/usr/bin/fish' } : {};
    const file = await stdoutOf(scratch.run('bash', ['-c', script, 'bash', dir], { env }));
    expect([file, existsSync(scratch.path('ran'))]).toEqual([`${dir}/kubecred/config`, false]);
    expect(formatAssignment('fish', 'K', `a'b\\$c`)).toBe(`set -gx K 'a\\'b\\\\$c';`);
    expect(formatAssignment('powershell', 'K', `a'b\u2019$c`)).toBe(`$env:K = 'a''b\u2019\u2019$c'`);
  });
});
