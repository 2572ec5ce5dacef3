import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLI, createExecPlugin, findProgram, kubeconfigText, stdoutOf, until } from '../../lab/index.js';
import { openSession } from '../../src/client/open.js';
import { createHost } from '../../src/core/host.js';
import { loadUpstream } from '../../src/kubeconfig/marker.js';
import { detectSandbox } from '../../src/gateway/confined-app.js';
import { owned, testScratch } from '../support/fixtures.js';
import { call, echoServer, grantIn, machine, modeOf, readYaml, STATE, setContexts, startRun } from './support.js';

async function simpleMachine() {
  const server = await echoServer();
  const context = { cluster: server.cluster, user: { token: 'real' } };
  return { server, context, scratch: await machine(context) };
}

describe('the command', () => {
  test('gets its arguments and input untouched, and its exit code is passed on', async () => {
    const { scratch } = await simpleMachine();
    const words = ['--context', 'other', '-n=x', '--token', 'a b', '--', '--help', ''];
    const script = 'printf "[%s]" "$@"; cat; exit 7';
    const result = await scratch.cli(['run', '--', 'sh', '-c', script, 'sh', ...words], { input: 'typed' });
    expect(result).toMatchObject({ code: 7, stdout: `${words.map((word) => `[${word}]`).join('')}typed`, stderr: '' });
    expect(readdirSync(scratch.env.TMPDIR)).toEqual([]);
  });

  test('receives each signal once, and may go on using the gateway while it shuts down', async () => {
    const { scratch } = await simpleMachine();
    const script = `for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR2']) process.on(name, () => console.log(name));
      console.log('at', process.env.KUBECONFIG); process.stdin.resume();`;
    const running = scratch.startCli(['run', '--', process.execPath, '-e', script]);
    const [, file] = await running.waitFor(/at (.*)\n/);
    for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR2']) {
      running.child.kill(name);
      await running.waitFor(new RegExp(name));
    }
    expect((await call(grantIn(file))).status).toBe(200);
    running.child.stdin.end();
    expect(await running.result).toMatchObject({ code: 0, stdout: `at ${file}\nSIGINT\nSIGTERM\nSIGHUP\nSIGUSR2\n` });
  });

  test('that dies of a signal ends run in the same way, after the clean-up', async () => {
    const { scratch } = await simpleMachine();
    const run = await startRun(scratch);
    expect(await run.stop('SIGTERM')).toMatchObject({ signal: 'SIGTERM' });
    expect(existsSync(run.dir)).toBe(false);
    expect((await scratch.cli(['run', '--', 'sh', '-c', 'kill -USR1 $$'])).code).toBeGreaterThan(128);
  });

  test('that is missing or not executable gives 127 or 126, as in a shell', async () => {
    const { scratch } = await simpleMachine();
    const missing = await scratch.cli(['run', '--', 'no-such-program']);
    expect([missing.code, missing.stderr]).toEqual([127, expect.stringContaining('[command-not-found]')]);
    const plain = await scratch.cli(['run', '--', await scratch.write('plain', 'text')]);
    expect([plain.code, plain.stderr]).toEqual([126, expect.stringContaining('[command-not-executable]')]);
    expect(readdirSync(scratch.env.TMPDIR)).toEqual([]);
  });

  test.each([
    [['run'], 'no command'],
    [['run', 'touch', 'ran', '-n', 'x'], 'after --'],
    [['run', 'touch', '--', 'ran'], 'after --'],
    [['run', '--all-contexts', '--user', 'lab', '--', 'touch', 'ran'], '--user would apply to every context'],
  ])('is not started after bad usage: %j', async (args, message) => {
    const { scratch } = await simpleMachine();
    expect(await scratch.cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
    expect(existsSync(scratch.path('ran'))).toBe(false);
  });

  // The terminal comes from util-linux's `script`, whose flags other systems lack.
  test.runIf(process.platform === 'linux')('has the terminal after the plugin, and gets one Ctrl-C', async () => {
    const { scratch, context } = await simpleMachine();
    const credential =
      '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}';
    const command = await scratch.write(
      'ask',
      `#!/bin/sh\necho PIN? >&2; read pin; printf '${credential}' "$pin"`,
      0o700,
    );
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command, interactiveMode: 'Always' };
    await setContexts(scratch, { ...context, user: { exec } });
    await scratch.write(
      'app.js',
      `let count = 0; process.on('SIGINT', () => console.log('interrupt', ++count));
      console.log('at', process.env.KUBECONFIG, process.stdin.isTTY);
      process.stdin.on('data', () => process.exit(40 + count));`,
    );
    const terminal = await owned(
      scratch.start(findProgram('script'), ['-qec', `exec ${CLI} run -- ${process.execPath} app.js`, '/dev/null']),
    );
    await terminal.waitFor(/PIN\?/);
    terminal.child.stdin.write('1234\n');
    const [, file] = await terminal.waitFor(/at (\S+) \S*true/);
    terminal.child.stdin.write('\x03');
    await terminal.waitFor(/interrupt/);
    expect((await call(grantIn(file))).body.user).toBe('1234');
    terminal.child.stdin.write('\n');
    expect((await terminal.result).code).toBe(41);
  });

  test('is not started, and nothing is left, if run is interrupted while it logs in', async () => {
    const { scratch, context } = await simpleMachine();
    const plugin = await owned(createExecPlugin(scratch, () => new Promise(() => {})));
    await setContexts(scratch, { ...context, user: plugin.user });
    const running = scratch.startCli(['run', '--files', '--', 'touch', 'ran']);
    await until(() => plugin.runs() === 1);
    expect(await running.stop('SIGINT')).toMatchObject({ signal: 'SIGINT', stderr: '' });
    expect([readdirSync(scratch.env.TMPDIR), existsSync(scratch.path('ran'))]).toEqual([[], false]);
  });
});

describe('the kubeconfig', () => {
  test('is private, holds the chosen context alone, and keeps its address but not its secret', async () => {
    const { scratch, context } = await simpleMachine();
    await setContexts(scratch, context, { ...context, name: 'no: "on" #é' });
    const flags = ['--context', 'no: "on" #é', '-n', '123'];
    const first = await startRun(scratch, flags);
    expect([modeOf(first.dir), modeOf(first.file)]).toEqual(['700', '600']);
    expect(readYaml(first.file).contexts).toMatchObject([{ name: 'no: "on" #é', context: { namespace: '123' } }]);
    const before = grantIn(first.file);
    expect((await call(grantIn((await startRun(scratch, flags)).file))).status).toBe(200);
    await first.stop();
    const after = grantIn((await startRun(scratch, flags)).file);
    expect(after.server).toBe(before.server);
    expect((await call({ ...after, token: before.token })).status).toBe(401);
  });

  test('names the real server for whoever copies it, even from a run inside a run', async () => {
    const { scratch, server } = await simpleMachine();
    const outer = await startRun(scratch);
    const inner = await startRun(scratch, [], { env: { KUBECONFIG: outer.file } });
    expect((await call(grantIn(inner.file))).body.user).toBe('real');
    const { target } = await owned(openSession({ kubeconfig: inner.file, host: { env: scratch.env } }));
    const upstream = await loadUpstream(target);
    expect([upstream.server, upstream.certificateAuthority.data.reveal()]).toEqual([server.url, server.authority.cert]);
  });

  test('of a run inside a run serves every context, and a broken one still says why', async () => {
    const { cluster } = await echoServer();
    const scratch = await machine({ cluster, user: { token: 'real' } }, { name: 'broken', cluster: { server: '' } });
    const outer = await startRun(scratch, ['--all-contexts']);
    const { file } = await startRun(scratch, ['--all-contexts'], { env: { KUBECONFIG: outer.file } });
    expect((await call(grantIn(file))).body.user).toBe('real');
    expect((await call(grantIn(file, 'broken'))).body.message).toContain('[server-missing]');
  });

  test("of a killed run is swept by the next, wherever it was, and a live run's is not", async () => {
    const { scratch } = await simpleMachine();
    const [live, killed] = await Promise.all([startRun(scratch), startRun(scratch, ['--files', '--dir', 'shared'])]);
    await scratch.write('shared/mine', 'kept');
    killed.child.kill('SIGKILL');
    killed.child.stdin.end();
    await killed.result;
    expect(existsSync(killed.file)).toBe(true);
    await stdoutOf(scratch.cli(['run', '--', 'ls']));
    expect([readdirSync(scratch.path('shared')), existsSync(live.file)]).toEqual([['mine'], true]);
  });

  test('is not put in a folder that others control', async () => {
    const { scratch } = await simpleMachine();
    const folders = ['open', ...(process.getuid() === 0 ? ['theirs'] : [])];
    for (const name of folders) mkdirSync(scratch.path(name));
    chmodSync(scratch.path('open'), 0o777);
    if (folders.includes('theirs')) chownSync(scratch.path('theirs'), 12345, 12345);
    for (const name of folders) {
      const result = await scratch.cli(['run', '--dir', name, '--', 'ls']);
      expect([result.code, result.stderr]).toEqual([1, expect.stringContaining('[folder-unsafe]')]);
      expect(readdirSync(scratch.path(name))).toEqual([]);
    }
  });

  test('works with a damaged stored certificate, and with nowhere to store one', async () => {
    const { scratch } = await simpleMachine();
    const stored = await scratch.write(`${STATE}/certificate.json`, '{"version":1,"ca":"","cert":"","key":""}');
    const runs = await Promise.all([startRun(scratch), startRun(scratch, [], { env: { XDG_STATE_HOME: stored } })]);
    for (const { file } of runs) expect((await call(grantIn(file))).status).toBe(200);
    expect(readYaml(stored).ca).toBe(grantIn(runs[0].file).ca);
  });

  test('is never made from a context that does not exist', async () => {
    const { scratch, context } = await simpleMachine();
    await scratch.write('other', kubeconfigText(context));
    for (const flags of [[], ['--all-contexts']]) {
      const result = await scratch.cli(['run', ...flags, '--kubeconfig', 'other', '--context', 'x', '--', 'ls']);
      expect([result.code, result.stderr]).toEqual([1, expect.stringContaining('[context-not-found]')]);
    }
  });
});

describe('sandboxes', () => {
  test.each([
    ['snap/bin/fluxctl', [], 'snap/fluxctl/common'],
    ['bin/flatpak', ['run', 'io.kinvolk.Headlamp'], '.var/app/io.kinvolk.Headlamp'],
  ])('%s %j gets its kubeconfig in ~/%s', async (program, args, folder) => {
    const { scratch } = await simpleMachine();
    const standIn = await scratch.write(
      program,
      '#!/bin/sh\ncat "$KUBECONFIG" >/dev/null && echo "$KUBECONFIG"',
      0o700,
    );
    const file = await stdoutOf(scratch.cli(['run', '--', standIn, ...args]));
    expect(dirname(dirname(file))).toBe(`${scratch.home}/${folder}`);
  });

  test('a sandbox is told from links and from the arguments of its launcher', async () => {
    const scratch = await testScratch();
    await scratch.link('microk8s.kubectl', await scratch.write('usr/bin/snap', '#!/bin/sh', 0o700));
    symlinkSync('microk8s.kubectl', `${scratch.bin}/kubectl`);
    await scratch.link('lens', await scratch.write('flatpak/exports/bin/dev.k8slens.OpenLens', '#!/bin/sh', 0o700));
    const detect = (line) => detectSandbox(line.split(' '), createHost({ env: scratch.env }))?.name;
    const expected = {
      'kubectl get pods': 'microk8s',
      lens: 'dev.k8slens.OpenLens',
      'snap run --shell helm_two.helm list': 'helm_two',
      'flatpak --user run --branch=stable --talk-name org.a.Bus org.b.App a.b.c': 'org.b.App',
      'flatpak run app/org.b.App/x86_64/stable': 'org.b.App',
      'flatpak run org.b.App//beta': 'org.b.App',
      'flatpak install org.b.App': undefined,
      'snap run ../../x': undefined,
      'snap list': undefined,
      'sh -c snap': undefined,
    };
    expect(Object.fromEntries(Object.keys(expected).map((line) => [line, detect(line)]))).toEqual(expected);
  });
});
