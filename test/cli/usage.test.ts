import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CLI, createExecPlugin, kubeconfigText, startFakeServer } from '../../lab/index.js';
import { loadWholeProgram } from '../../src/cli/program.js';
import { echoLogin } from '../support/client.js';
import { ROOT, readerScratch } from '../support/examples.js';
import { owned, testScratch } from '../support/fixtures.js';

test.each([
  [['request', '/', '--token', 'sample-secret'], '--token-file'],
  [['--password=sample-secret', 'doctor'], '--token-file'],
  [['request', '/', '--tokn=sample-secret'], "unknown option '--tokn'"],
  [['request', '/', '-psample-secret'], "unknown option '-p'"],
  [['request', '/', 'sample-secret'], 'too many arguments'],
  [['request', '/', '-H', 'Authorization: Bearer sample-secret'], '--token-file'],
  [['request', '/', '-H', 'sample-secret'], 'Name: value'],
  [['request', '/', '-d', '@absent'], 'no such file'],
  [['request', '/', '--request-timeout', 'soon'], 'not a duration'],
  [['request'], 'kubecred request --help'],
  [['link', 'list', '--bogus'], 'kubecred link list --help'],
  [['docter'], 'Did you mean doctor?'],
  [[], 'Usage: kubecred'],
])('%j is bad usage: exit 2, advice, and no secret', async (args, words) => {
  const result = await (await testScratch()).cli(args);
  expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(words) });
  expect(result.stderr).not.toContain('sample-secret');
});

test("--version is the package's, and help exits 0", async () => {
  const scratch = await testScratch();
  const { version } = JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8'));
  expect(await scratch.cli(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n` });
  expect(await scratch.cli(['help', 'request'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('--method'),
  });
});

test('the help of every command has examples, and fits 80 columns', async () => {
  const check = (command) => {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text), getOutHelpWidth: () => 80 }).outputHelp();
    expect.soft(help, command.name()).toMatch(/\nExamples:\n/);
    const prose = help.split('\nExamples:\n')[0].split('\n');
    expect.soft(prose.filter((line) => line.length > 80)).toEqual([]);
    command.commands.filter((child) => child.name() !== 'complete').forEach(check);
  };
  check(await loadWholeProgram());
});

test('the commands are listed in groups, and the connection flags once, after them', async () => {
  const scratch = await testScratch();
  expect((await scratch.cli(['--help'])).stdout).toMatch(
    /\nEveryday commands:\n  doctor.*administrators:\n  issue.*programs call:\n  get-token.*\nConnection flags.*--tls-server-name/s,
  );
  const { stdout } = await scratch.cli(['agent', 'env', '--help']);
  expect(stdout).toMatch(/--unset.*--context.*"kubecred --help"/s);
  expect(stdout).not.toContain('--tls-server-name');
});

test('an internal error shows its stack with -v only, and never its message or a secret in a frame', async () => {
  const scratch = await testScratch();
  const fault = `const steps = { 'token=sample-secret'() { throw new TypeError('quotes sample-secret\\n    at sample-secret'); } };
    process.stdout.write = function brokenWrite() { steps['token=sample-secret'](); };`;
  const args = ['--require', await scratch.write('fault.cjs', fault), CLI, 'agent', 'env', '--unset'];
  const [plain, verbose] = await Promise.all([args, [...args, '-v']].map((words) => scratch.run('node', words)));
  for (const { code, stderr } of [plain, verbose]) {
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: unexpected TypeError.*\[internal\]/)]);
    expect(stderr).not.toContain('sample-secret');
  }
  expect(plain.stderr).not.toContain('    at ');
  expect(verbose.stderr).toMatch(/^ {4}at token=\[secret\].*\n {4}at .*brokenWrite.*fault\.cjs:2/m);
});

test('kubectl runs it as a plugin, and -v traces each step with no secret', async () => {
  const [scratch, server] = [await readerScratch(), await owned(startFakeServer(echoLogin))];
  const plugin = await owned(createExecPlugin(scratch, { token: 'sample-secret' }));
  const user = { exec: { ...plugin.user.exec, args: ['--key', 'sample-secret'] } };
  await scratch.write('config', kubeconfigText({ cluster: server.cluster, user }));
  const result = await scratch.run('kubectl', [
    'cred',
    '--kubeconfig=config',
    'request',
    '/a?b=sample-secret',
    '-v',
    '-n=x',
  ]);
  expect(result).toMatchObject({ code: 0, stdout: '"Bearer sample-secret"' });
  expect(result.stderr).toMatch(
    /kubeconfig +read.*credential +running.*network +connecting.*tls +TLS.*request +GET \/a\?\.\.\.: 200/s,
  );
  expect(result.stderr).not.toContain('sample-secret');
});

test("a plugin runs from a directory that has been removed, under kubectl's spellings of flags", async () => {
  const [scratch, server] = [await testScratch(), await owned(startFakeServer(echoLogin))];
  const plugin = await owned(createExecPlugin(scratch, { token: 't' }));
  await scratch.write('home/.kube/config', kubeconfigText({ cluster: server.cluster, user: plugin.user }));
  const command = ['node', CLI, 'request', '/', '--insecure-skip-tls-verify=0', '--request-timeout='];
  const result = await scratch.run('sh', ['-c', 'mkdir gone; cd gone; rm -r ../gone; exec "$@"', 'sh', ...command]);
  expect(result).toMatchObject({ code: 0, stdout: '"Bearer t"' });
});

test('colour is forced by FORCE_COLOR, and NO_COLOR wins', async () => {
  const scratch = await testScratch();
  const isColoured = async (env) => (await scratch.cli(['request', '/'], { env })).stderr.includes('\u001b[');
  expect([await isColoured({}), await isColoured({ FORCE_COLOR: '1' })]).toEqual([false, true]);
  expect(await isColoured({ FORCE_COLOR: '1', NO_COLOR: '1' })).toBe(false);
});

describe('completion', () => {
  const ARN = 'arn:aws:eks:eu-west-1:1:cluster/prod';
  const CONFIG = kubeconfigText({ name: ARN }, { name: 'dev', namespace: 'team' }, { name: '$(echo expanded)' });

  test.each([
    [['do'], ['doctor']],
    [['doctor', '--off'], ['--offline']],
    [
      ['doctor', '--context', ''],
      [ARN, 'dev'],
    ],
    [['--context=d'], ['dev']],
    [['agent', 'login', 'd'], ['dev']],
    [['agent', 'flush', '--kubeconfig', 'other', ''], ['far']],
    [['agent', 'env', '--only-namespace', ''], ['team']],
    [['request', '-n', ''], ['team']],
    [['link', 'add', 'x', '--remote-kubeconfig', 'other', '--remote-context', ''], ['far']],
    [['--kubeconfig', 'absent', '--context', ''], []],
  ])('of %j offers %j', async (words, offers) => {
    const scratch = await testScratch();
    await scratch.write('home/.kube/config', CONFIG);
    await scratch.write('other', kubeconfigText({ name: 'far' }));
    const { stdout } = await scratch.cli(['complete', '--', ...words]);
    expect([...stdout.matchAll(/^(.*)\t/gm)].map(([, offer]) => offer)).toEqual(offers);
  });

  test('leaves file names to the shell, and has a script for each shell', async () => {
    const scratch = await testScratch();
    expect((await scratch.cli(['complete', '--', '--kubeconfig', ''])).stdout).toBe(':0\n');
    for (const shell of ['zsh', 'fish', 'powershell'])
      expect((await scratch.cli(['completion', shell])).stdout).toContain('complete');
    const { stdout } = await scratch.cli(['completion', 'bash']);
    expect((await scratch.run('bash', ['-c', `${stdout}\ncomplete -p kubecred`])).stdout).toContain('-o default');
  });
});
