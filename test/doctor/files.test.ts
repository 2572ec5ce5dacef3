import { execFileSync } from 'node:child_process';
import { chmod, chown, readdir, readFile, stat, symlink } from 'node:fs/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { kubeconfigText } from '../../lab/index.js';
import { KubecredError } from '../../src/core/error.js';
import { createHost } from '../../src/core/host.js';
import { explainDenied } from '../../src/doctor/evidence/named-files.js';
import { diagnose } from '../../src/index.js';
import { commandsOf, createClinic, exec, NOWHERE, problems, told } from './clinic.js';

describe('finding the kubeconfig', () => {
  test.each([
    ['~/.kube/config', 'kubeconfig-path-unexpanded'],
    ['$HOME/.kube/config', 'kubeconfig-path-unexpanded'],
    ['${HOME}/.kube/config', 'kubeconfig-path-unexpanded'],
    ['home/.kube/*', 'kubeconfig-path-unexpanded'],
    ['"FILE"', 'kubeconfig-path-stray-text'],
    ['FILE\r', 'kubeconfig-path-stray-text'],
    [' FILE', 'kubeconfig-path-stray-text'],
    ['KUBECONFIG=FILE', 'kubeconfig-path-stray-text'],
    ['"~/.kube/config"', 'kubeconfig-path-stray-text'],
    ['FILE,/absent', 'kubeconfig-path-separator'],
    ['/absent;FILE', 'kubeconfig-path-separator'],
    ['FILE /absent', 'kubeconfig-path-separator'],
    ['FILF', 'kubeconfig-elsewhere'],
    ['.kube/config', 'kubeconfig-elsewhere'],
    ['home/.kube', 'kubeconfig-unreadable'],
  ])('KUBECONFIG=%j is %s, and the fix names the file that exists', async (value, code) => {
    const clinic = await createClinic();
    await clinic.write();
    const KUBECONFIG = value.replace('FILE', clinic.file).replace('FILF', `${clinic.file}g`);
    const report = await clinic.diagnose({ env: { KUBECONFIG } });
    expect(problems(report)).toEqual([`fail kubeconfig ${code}`]);
    expect(commandsOf(report, code)).toEqual([`  export KUBECONFIG=${clinic.file}`]);
  });

  test('an absent entry is harmless, but one that was meant to be read is a warning', async () => {
    const clinic = await createClinic();
    await clinic.write();
    await clinic.scratch.write('home/other', '');
    const examine = async (rest) => problems(await clinic.diagnose({ env: { KUBECONFIG: `${clinic.file}:${rest}` } }));
    expect(await examine('/absent::~/absent')).toEqual([]);
    expect(await examine('~/other')).toEqual(['warn kubeconfig kubeconfig-path-unexpanded']);
  });

  test('a list given to --kubeconfig, and a Windows path on Linux, are named', async () => {
    const clinic = await createClinic();
    await clinic.write();
    const list = await clinic.diagnose({ kubeconfig: `${clinic.file}:/absent` });
    expect(told(list, 'kubeconfig-path-separator')).toContain('takes one file');
    const windows = await clinic.diagnose({ env: { KUBECONFIG: 'C:\\Users\\me\\.kube\\config' } });
    expect(told(windows, 'kubeconfig-other-os')).toContain('/mnt/c/Users/me/.kube/config');
  });

  test.each([
    ['caller/.kube/config', { SUDO_USER: 'caller' }, 'who ran sudo'],
    ['home/snap/doctl/current/.kube/config', {}, 'the snap doctl'],
    ['home/.var/app/io.example.App/.kube/config', {}, 'the Flatpak io.example.App'],
    ['home/.kube/config.txt', {}, 'similar name'],
    ['ci/file', { KUBE_CONFIG_PATH: 'ci/file' }, 'KUBE_CONFIG_PATH'],
  ])('a kubeconfig at %s is found', async (path, env, reason) => {
    const clinic = await createClinic();
    await clinic.scratch.write(path, clinic.text());
    const text = told(await clinic.diagnose({ env }), 'kubeconfig-elsewhere');
    for (const part of [`Tried ${clinic.file}`, path, reason]) expect(text).toContain(part);
  });

  test('a dangling link is pointed out, and every later hop is skipped', async () => {
    const clinic = await createClinic();
    await symlink('/absent', clinic.scratch.path('link'));
    const { findings, ok } = await clinic.diagnose({ kubeconfig: 'link' });
    expect(findings[0].evidence.join()).toContain('symbolic link');
    expect([ok, ...findings.map(({ status }) => status)]).toEqual([false, 'fail', ...Array(6).fill('skip')]);
  });

  test('a strict snap is sent to kubecred run, and a classic one is not', async () => {
    const clinic = await createClinic();
    const strict = await clinic.diagnose({ env: { SNAP_NAME: 'fluxctl', SNAP_REAL_HOME: '/home/me' } });
    expect(told(strict, 'kubeconfig-hidden-by-sandbox')).toContain('kubecred run -- COMMAND');
    const classic = await clinic.diagnose({ env: { SNAP_NAME: 'code', SNAP_REAL_HOME: clinic.scratch.home } });
    expect(JSON.stringify(classic)).not.toContain('sandbox');
  });

  test('a kubeconfig from a pipe is read once', async () => {
    const clinic = await createClinic();
    await clinic.write();
    const { stdout } = await clinic.paste([`kubecred doctor --offline --kubeconfig <(cat ${clinic.file})`]);
    expect(stdout).toContain('✓ credential');
  });
});

describe('faults in a file', () => {
  const other = kubeconfigText({ name: 'other', cluster: NOWHERE, user: { token: 'x' } });
  test.each([
    ['fail kubeconfig kubeconfig-empty', () => '', 'CI secret'],
    ['fail kubeconfig kubeconfig-one-line', (text) => text.replace(/\s+/g, ' '), 'quotes'],
    ['warn kubeconfig kubeconfig-concatenated', (text) => text + other, 'the last is used'],
    ['warn kubeconfig kubeconfig-concatenated', (text) => `${text}---\n${other}`, 'Only the first'],
    ['fail kubeconfig kubeconfig-concatenated', (text) => text.trimEnd() + other, 'again on line'],
    ['fail kubeconfig kubeconfig-wrong-type', (text) => text.replace('user: lab', 'user: 12').trimEnd(), 'user: "12"'],
    ['fail kubeconfig kubeconfig-duplicate-name', (text) => `---\n${text}  - name: lab\n\n\n`, '"lab"'],
    [
      'fail credential token-file-unreadable',
      (text) => text.replace(/token: .*/, `tokenFile: ${'f3a9'.repeat(8)}`),
      'the token file: no such',
    ],
    ['warn credential token-damaged', (text) => text.replace(/token: .*/, 'token: /var/run/token'), 'tokenFile:'],
    ['warn credential token-damaged', (text) => text.replace(/token: .*/, 'token: eyJa.eyJb.cme@node:~$'), 'a prompt'],
    ['fail kubeconfig kubeconfig-redacted', (text) => text.replace(/token: .*/, 'token: REDACTED'), '--raw'],
    ['fail kubeconfig kubeconfig-wrong-kind', () => '<!DOCTYPE html>\n<html>Sign in</html>', 'web page'],
    ['fail kubeconfig kubeconfig-misplaced-key', (text) => text.replace('      token', '    token'), 'under "user:"'],
    ['fail kubeconfig context-not-found', (text) => text.replace('context: lab', 'context: Lba'), 'use-context lab'],
    ['fail kubeconfig user-not-found', (text) => text.replace('user: lab', 'user: labs'), 'nearest name is "lab"'],
    ['fail kubeconfig kubeconfig-legacy-auth', () => '{"bearerToken": "x"}', 'kubecred new --from-auth-file'],
    [
      'fail kubeconfig kubeconfig-legacy-auth',
      (text) => text.replace(/token: .*/, 'auth-path: old'),
      '.kube/old --server',
    ],
    [
      'warn kubeconfig kubeconfig-misspelt-key',
      (text) => text.replace(/( +)user: lab/, '$&\n$1namepsace: a'),
      '"namespace"',
    ],
    ['warn credential token-damaged', (text) => text.replace(/token: .*/, 'token: ${TOKEN}'), 'placeholder'],
    ['fail credential kubeconfig-other-os', (text) => text.replace(/token: .*/, 'tokenFile: C:\\me\\token'), 'Windows'],
  ])('%s (%#)', async (problem, spoil, hint) => {
    const clinic = await createClinic();
    await clinic.write(spoil(clinic.text()));
    const report = await clinic.diagnose();
    expect(problems(report)[0]).toBe(problem);
    expect(told(report, problem.split(' ')[2])).toContain(hint);
  });

  test('a name that two files define differently shows both places', async () => {
    const clinic = await createClinic();
    await clinic.write();
    const second = await clinic.scratch.write('second', clinic.text({ user: { token: 'another' } }));
    const report = await clinic.diagnose({ env: { KUBECONFIG: `${clinic.file}:${second}` } });
    expect(problems(report)).toEqual(['warn kubeconfig kubeconfig-shadowed-name']);
    expect(report.findings[0].evidence).toEqual([
      `Used, as the first in KUBECONFIG: ${clinic.file}:14`,
      `Ignored: ${second}:14`,
    ]);
  });

  test('an exact copy hides nothing, unless its relative path leads to another file', async () => {
    const clinic = await createClinic();
    await clinic.scratch.write('home/.kube/token', clinic.token);
    const text = clinic.text({ user: { tokenFile: 'token' } });
    await clinic.write(text);
    const examine = async (name) =>
      problems(
        await clinic.diagnose({ env: { KUBECONFIG: `${clinic.file}:${await clinic.scratch.write(name, text)}` } }),
      );
    expect(await examine('home/.kube/copy')).toEqual([]);
    expect(await examine('other/copy')).toEqual(['warn kubeconfig kubeconfig-shadowed-name']);
  });

  test('offline, a pipe that the file names is not opened', async () => {
    const clinic = await createClinic();
    execFileSync('mkfifo', [clinic.scratch.path('pipe')]);
    const pipe = clinic.scratch.path('pipe');
    await clinic.write({ cluster: { 'certificate-authority': pipe }, user: { tokenFile: pipe } });
    expect((await clinic.diagnose()).findings[1].summary).toContain('is a pipe or a device');
  });

  describe.each([
    ['a misspelled key', (text) => text.replace('token:', 'Token:'), '--fix'],
    ['base64', btoa, '--fix'],
    ['a tab', (text) => `${text}\t\n`, '--fix'],
    ['a bare number', (text) => text.replace(/: lab$/gm, ': 89'), '--fix'],
    ['an unused user', (text) => `${text}  - name: spare\n    user: {}\n`, '--fix'],
    ['plain http', (text) => text.replace('https:', 'http:'), 'config set-cluster'],
  ])('with %s', (_fault, spoil, offer) => {
    test('a change is offered for a file, and not for a pipe or for text', async () => {
      const clinic = await createClinic();
      const kubeconfigText = spoil(clinic.text());
      await clinic.write(kubeconfigText);
      const examine = async (path) =>
        (await clinic.paste([`kubecred doctor --offline --all --kubeconfig ${path} || true`])).stdout;
      expect(await examine(clinic.file)).toContain(offer);
      const piped = await examine(`<(cat ${clinic.file})`);
      expect(piped).toContain('Fix:');
      expect(piped).not.toContain(offer);
      expect(JSON.stringify(await clinic.diagnose({ kubeconfigText, all: true }))).not.toContain(offer);
    });
  });

  test('a file that others can read is a warning only if it holds a secret', async () => {
    const clinic = await createClinic();
    await clinic.script('plugin', '');
    await chmod(await clinic.write(exec('plugin')), 0o644);
    expect(problems(await clinic.diagnose())).toEqual([]);
    await clinic.write();
    expect(told(await clinic.diagnose(), 'kubeconfig-permissions')).toContain('0644');
  });

  test("a file that the user's own group can read is made private", async () => {
    const clinic = await createClinic();
    await chmod(await clinic.write(), 0o640);
    await clinic.doctor(['--offline', '--fix', '--yes']);
    expect((await stat(clinic.file)).mode & 0o777).toBe(0o600);
  });

  test('a file that cannot be written gets no backup', async () => {
    const clinic = await createClinic();
    await clinic.write(btoa(clinic.text()), 0o400);
    const folder = clinic.scratch.path('home/.kube');
    // Root writes every file, except that of another user in a shared folder.
    if (process.getuid() === 0) await Promise.all([chown(clinic.file, 65534, 65534), chmod(folder, 0o1777)]);
    expect((await clinic.doctor(['--offline', '--fix', '--yes'])).stderr).toContain('[file-unwritable]');
    expect(await readdir(folder)).toEqual(['config']);
  });

  test('removing the text around a kubeconfig keeps its comments and its own keys', async () => {
    const clinic = await createClinic();
    const text = `#mine\n\n${clinic.text()}x-owner: team\n`;
    await clinic.write(`Welcome\n\n${text}Connection closed.\n`);
    await clinic.doctor(['--offline', '--fix', '--yes']);
    expect(await readFile(clinic.file, 'utf8')).toBe(text);
  });

  test('a misspelt insecure-skip-tls-verify is never corrected', async () => {
    const clinic = await createClinic();
    await clinic.write({ cluster: { insecureSkipTLSVerify: true } });
    const { stdout, stderr } = await clinic.doctor(['--offline', '--fix', '--yes']);
    expect(stdout).toContain('Fix: Remove it.');
    expect(stderr).toContain('nothing here that doctor can repair');
  });

  test('names from the file are escaped on the terminal and quoted in commands', async () => {
    const clinic = await createClinic();
    const name = "a'; touch gone #\u001b[2J";
    await clinic.write(clinic.text({ name }).replace(/current-context: .*/, ''));
    expect((await clinic.doctor(['--offline'])).stdout).not.toContain('\u001b');
    await clinic.paste(commandsOf(await clinic.diagnose(), 'no-current-context'));
    expect((await clinic.paste(['kubectl config current-context'])).stdout).toBe(`${name}\n`);
  });
});

test("a private copy of another user's file does not replace a file in the home", async () => {
  const { scratch } = await createClinic();
  const [theirs, own] = await Promise.all(['etc', 'home'].map((dir) => scratch.write(`${dir}/admin.conf`, dir)));
  const getuid = vi.spyOn(process, 'getuid').mockReturnValue((await stat(theirs)).uid + 1);
  onTestFinished(() => getuid.mockRestore());
  const error = new KubecredError('kubeconfig-unreadable', 'not allowed', { fix: '' });
  const { fix } = explainDenied(error, theirs, createHost({ env: scratch.env }));
  expect(fix.split(' ').slice(-2)).toEqual([theirs, `${own}.copy`]);
});

describe('usage', () => {
  test.each([
    ['--yes'],
    ['--fix', '--yes', '--dry-run'],
    ['--can-i', 'pods'],
    ['--all', '--context', 'a'],
    ['-o', 'xml'],
    ['--pod', 'a b'],
  ])('bad usage ends with 2 (%s, %#)', async (...args) =>
    expect((await (await createClinic()).doctor(['--offline', ...args])).code).toBe(2),
  );

  test('diagnose rejects bad options and an abort', async () => {
    await expect(diagnose({ offline: 'yes' })).rejects.toMatchObject({ code: 'usage' });
    await expect(diagnose({ offline: true, signal: AbortSignal.abort('stop') })).rejects.toBe('stop');
  });
});
