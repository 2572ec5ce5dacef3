import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { findProgram, kubeconfigText, stdoutOf } from '../../lab/index.js';
import { echoServer, exportFor, machine, STATE, startAgent, startRun } from '../gateway/support.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { startAsUser, workstation } from './support.js';

const DELETE = 'kubecred request -X DELETE /api/v1/namespaces/default/configmaps/keep';

describeNeeding(['bubblewrap'], 'a limit hides the logins', () => {
  test.each(['--read-only', '--only-namespace=shop', '--rules=rules.json', '--isolate --read-only'])(
    'under %s, ~/.kube/config leads to the gateway',
    async (flags) => {
      const { scratch, server, options } = await workstation();
      const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'none' } };
      await scratch.write('home/work/rules.json', JSON.stringify({ ...role, rules: [] }));
      const script = `unset KUBECONFIG; kubecred request /api >/dev/null && ${DELETE} --kubeconfig ~/.kube/config`;
      const { stdout, stderr } = await scratch.cli(['run', ...flags.split(' '), '--', 'sh', '-c', script], options);
      expect(stdout + stderr).toContain('policy-denied');
      expect(server.seen).toEqual(['/api']);
    },
  );

  test('everything else is as usual, from the home folder, for a user who is not root', async () => {
    const { scratch, options } = await workstation();
    await scratch.write('home/.ssh/id', 'ssh\n');
    await scratch.write('home/.azure/unused', 'azure\n');
    await scratch.write('keys/notes', 'notes\n');
    await scratch.write(
      'home/job',
      `cat .ssh/id .azure/unused ../keys/notes "$1"; echo $COLOUR $AWS_REGION $AWS_PROFILE; printenv ODD-NAME
      echo made >made; ln made .local/linked; echo made >$TMPDIR/made; exit 7`,
    );
    const script = 'env ODD-NAME=odd kubecred run --read-only --allow-env AWS_PROFILE -- bash job <(echo pipe)';
    const env = { ...options.env, AWS_REGION: 'north', AWS_PROFILE: 'build' };
    const result = await startAsUser(scratch, script, { cwd: 'home', env }).result;
    expect(result).toMatchObject({ code: 7, stderr: '', stdout: 'ssh\nazure\nnotes\npipe\nblue north build\nodd\n' });
    expect(readFileSync(scratch.path('home/.local/linked'), 'utf8')).toBe('made\n');
    expect(readdirSync(scratch.path('.tmp'))).toEqual(['made']);
  });

  test("the command cannot make or replace kubecred's folders, or change its audit file", async () => {
    const { scratch, options } = await workstation();
    rmSync(scratch.path('home/.local'), { recursive: true });
    mkdirSync(scratch.path('session'));
    const own = '~/.local/state/kubecred $XDG_RUNTIME_DIR/kubecred';
    await scratch.write(
      'home/work/job',
      `for path in ${own} ~/.local/state ~/.local ~ $XDG_RUNTIME_DIR ~/work audit; do mv $path $path.old && echo moved $path; done
      for path in ${own}; do touch $path/planted; done; echo forged >>audit; echo ready; read go`,
    );
    const env = { ...options.env, XDG_RUNTIME_DIR: scratch.path('session') };
    const run = startAsUser(scratch, 'exec kubecred run --read-only --audit audit -- sh job', { ...options, env });
    await run.waitFor(/ready/);
    expect([`${STATE}/planted`, 'session/kubecred/planted'].filter((path) => existsSync(scratch.path(path)))).toEqual(
      [],
    );
    run.child.stdin.end('\n');
    expect((await run.result).stdout).toBe('ready\n');
    expect(readFileSync(scratch.path('home/work/audit'), 'utf8')).toBe('');
    expect(readdirSync(scratch.path('session'))).toEqual([]);
  });

  test('a login that is rotated during the run stays hidden, also behind links', async () => {
    const { scratch, server, options } = await workstation();
    await scratch.write('volume/..1/token', 'first-secret');
    symlinkSync('..1', scratch.path('volume/..data'));
    symlinkSync('..data/token', scratch.path('volume/token'));
    const files = ['keys/token', 'volume/token', 'home/.kube/config', 'alone/config'].map((path) => scratch.path(path));
    await scratch.write('alone/config', kubeconfigText({ cluster: server.cluster, user: { tokenFile: files[1] } }));
    const script = `echo ready; read go; cat ${files.join(' ')}; exit 0`;
    const run = scratch.startCli(['run', '--read-only', '--kubeconfig', files[3], '--', 'sh', '-c', script], options);
    await run.waitFor(/ready/);
    await scratch.write('volume/..2/token', 'next-secret');
    symlinkSync('..2', scratch.path('volume/..next'));
    renameSync(scratch.path('volume/..next'), scratch.path('volume/..data'));
    rmSync(scratch.path('volume/..1'), { recursive: true });
    for (const file of files.toSpliced(1, 1)) renameSync(await scratch.write(`${file}.new`, 'next-secret'), file);
    run.child.stdin.end('\n');
    const { code, stdout } = await run.result;
    expect([code, stdout.includes('kubecred/gateway'), stdout.match(/\w+-secret/)]).toEqual([0, true, null]);
  });

  test('the command is stopped if a kubeconfig in its own folder is replaced', async () => {
    const { scratch, server, options } = await workstation();
    const text = kubeconfigText({ cluster: server.cluster, user: { token: 't' } });
    const file = await scratch.write('home/work/kubeconfig', text);
    const run = scratch.startCli(
      ['run', '--read-only', '--kubeconfig', file, '--', 'sh', '-c', 'echo ready; cat'],
      options,
    );
    await run.waitFor(/ready/);
    renameSync(await scratch.write('home/work/next', text), file);
    expect(await run.result).toMatchObject({ code: 1, stderr: expect.stringContaining('[isolate-login-replaced]') });
  });

  test('a shell keeps its terminal and job control, and Ctrl-C reaches the command once', async () => {
    const { scratch, options } = await workstation();
    await scratch.write(
      'home/work/job',
      `trap 'echo caught' INT; echo on-terminal >/dev/tty
      perl -e '$key = "x"; ioctl(STDIN, 0x5412, $key) or print "typing: $!\\n"'
      echo ready; read first; read second; exit 4`,
    );
    const line = 'kubecred run --read-only -- sh job';
    const terminal = await owned(
      scratch.start(findProgram('script'), ['-qec', 'bash --norc -i', '/dev/null'], options),
    );
    const type = async (keys, pattern) => {
      terminal.child.stdin.write(keys);
      await terminal.waitFor(pattern);
    };
    await type(`${line}\n`, /on-terminal[^]*typing: Operation not permitted[^]*ready/);
    await type('\x1a', /Stopped/);
    await type('fg; echo "ended $?"\n', /Stopped[^]*sh job[^]*sh job/);
    await type('\x03', /caught/);
    await type('\n\n', /ended 4/);
    expect(terminal.output().stdout.match(/caught/g)).toHaveLength(1);
    await type('exit\n', /exit/);
  });

  test('a signal reaches the command, and run ends as it does', async () => {
    const { scratch, options } = await workstation();
    const start = async (script) => {
      const run = scratch.startCli(['run', '--read-only', '--', 'sh', '-c', script], options);
      await run.waitFor(/ready/);
      return run;
    };
    expect((await (await start('trap "exit 5" TERM; echo ready; sleep 60 & wait')).stop('SIGTERM')).code).toBe(5);
    expect((await (await start('echo ready; exec sleep 60')).stop('SIGINT')).signal).toBe('SIGINT');
  });

  test.each(['--read-only', '--isolate'])('a run inside %s works, and the outer limit holds', async (flag) => {
    const { scratch, server, options } = await workstation();
    const script = `kubecred run ${flag} --only-namespace shop -- kubecred run --only-namespace shop -- sh -c '
      kubecred request /api; ${DELETE}'`;
    const { stdout, stderr } = await startAsUser(scratch, script, options).result;
    expect(stdout + stderr).toContain('policy-denied');
    expect(server.seen).toEqual(['/api']);
  });

  test('no later kubeconfig is written where the command can read it', async () => {
    const { scratch, options } = await workstation();
    await startAgent(scratch, options);
    const earlier = await exportFor(scratch, ['--dir', scratch.path('earlier')], options);
    const script = 'echo ready; read file; cat "$file"';
    const limited = scratch.startCli(['run', '--read-only', '--', 'sh', '-c', script], options);
    await limited.waitFor(/ready/);
    const attempt = (line) => scratch.cli(line.split(' '), { env: options.env });
    const refused = ['agent env --dir later', 'run --dir later -- date', 'run --files --dir later -- date'];
    for (const line of refused) expect((await attempt(line)).stderr, line).toContain('[isolate-exposes-kubeconfig]');
    expect(readdirSync(scratch.path('later'), { recursive: true })).toEqual(['kubecred']);

    // Its mount goes with a folder that is deleted.
    await stdoutOf(attempt('agent env --dir earlier'));
    rmSync(dirname(earlier), { recursive: true });
    expect((await attempt('agent env --dir earlier')).stderr).toContain('[isolate-exposes-kubeconfig]');

    mkdirSync(scratch.path('session'));
    const other = await startRun(scratch, [], { env: { ...options.env, XDG_RUNTIME_DIR: scratch.path('session') } });
    limited.child.stdin.end(`${other.file}\n`);
    expect(await limited.result).toMatchObject({ stdout: 'ready\n', stderr: expect.stringContaining('No such file') });
    await stdoutOf(attempt('agent env --dir later'));
  });

  test('under --isolate, that applies only to the folders that it shares', async () => {
    const { scratch, options } = await workstation();
    await startRun(scratch, ['--isolate'], options);
    const attempt = (dir) => scratch.cli(['run', '--dir', dir, '--', 'date'], options);
    expect((await attempt('inside')).stderr).toContain('[isolate-exposes-kubeconfig]');
    await stdoutOf(attempt('../outside'));
  });

  test('a folder of logins is no place to run from', async () => {
    const { scratch } = await workstation();
    const { stderr } = await scratch.cli(['run', '--read-only', '--', 'date'], { cwd: 'home/.aws' });
    expect(stderr).toContain('[isolate-exposes-login]');
  });
});

test.each(['--read-only', '--isolate'])(
  'where no sandbox can start, %s refuses and names --no-isolate',
  async (flag) => {
    const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 't' } });
    mkdirSync(scratch.path('work'));
    const refusal = async () => {
      const { code, stdout, stderr } = await scratch.cli(['run', flag, '--', 'date'], { cwd: 'work' });
      expect([code, stdout, stderr]).toEqual([1, '', expect.stringMatching(/isolate-unavailable[^]*--no-isolate/)]);
      return stderr;
    };
    rmSync(scratch.path('.bin/bwrap'), { force: true });
    expect(await refusal()).toContain('"bubblewrap"');
    await scratch.write(
      '.bin/bwrap',
      '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1',
      0o755,
    );
    expect(await refusal()).toContain('sudo apparmor_parser -r /etc/apparmor.d/');
    expect(await stdoutOf(scratch.cli(['run', '--read-only', '--no-isolate', '--', 'sh', '-c', 'echo ran']))).toBe(
      'ran\n',
    );
  },
);

test('a snap is refused with the reason', async () => {
  const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 't' } });
  const app = await scratch.write('snap/bin/kubectl', '#!/bin/sh\n', 0o755);
  expect((await scratch.cli(['run', '--read-only', '--', app])).stderr).toMatch(/a snap cannot[^]*--no-isolate/);
});

test.each([
  '--isolate --no-isolate',
  '--read-only --allow-host example.com',
  '--allow-env EDITOR',
  '--isolate --allow-host https://example.com/',
])('%s is bad usage', async (flags) => {
  const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 't' } });
  expect((await scratch.cli(['run', ...flags.split(' '), '--', 'date'])).code).toBe(2);
});
