import { lstat, readdir, readFile, stat, symlink, utimes } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { CLI, type Cluster } from '../../../lab/index.js';
import { createHost } from '../../../src/core/host.js';
import { examine } from '../../../src/doctor/diagnose.js';
import { applyRepairPlan } from '../../../src/doctor/repair/apply.js';
import { planRepairs } from '../../../src/doctor/repair/plan.js';
import { createClinic, exec, GROUP, problems, told } from '../clinic.js';

const base64 = (text) => Buffer.from(text).toString('base64');
const asJson = (text) => JSON.stringify(parse(text), null, 2);
const withTabs = (text) => text.replace(/^(?: {2})+/gm, (indent) => '\t'.repeat(indent.length / 2));
const utf32 = (text) => Buffer.from(Uint32Array.from(text, (character) => character.codePointAt(0)).buffer);

/** The code, what was done to the file, and whether the repair gives the very same text back. */
const SPOILT = [
  ['kubeconfig-all-base64', 'base64 in lines', (text) => base64(text).replace(/.{76}/g, '$&\n'), true],
  ['kubeconfig-all-base64', 'base64 twice', (text) => base64(base64(text)), true],
  ['kubeconfig-escaped-newlines', 'escaped line ends', (text) => text.replaceAll('\n', '\\n'), true],
  ['kubeconfig-escaped-newlines', 'a JSON string', (text) => JSON.stringify(text), true],
  ['kubeconfig-wide-text', 'UTF-16 LE', (text) => Buffer.from(text, 'utf16le'), true],
  ['kubeconfig-wide-text', 'UTF-16 BE', (text) => Buffer.from(text, 'utf16le').swap16(), true],
  ['kubeconfig-wide-text', 'UTF-32', utf32, true],
  ['kubeconfig-surrounding-text', 'a code fence', (text) => `Here it is\n\`\`\`yaml\n${text}\`\`\`\n`, true],
  ['kubeconfig-surrounding-text', 'a terminal', (text) => `$ cat config\n${text}Connection to a closed.\n`, true],
  ['kubeconfig-surrounding-text', 'a Terraform heredoc', (text) => `<<EOT\n${text}\nEOT\n`, true],
  ['kubeconfig-surrounding-text', 'quotes', (text) => `'${text}'\n`, true],
  ['kubeconfig-surrounding-text', 'a line before JSON', (text) => `Fetching cluster\n${asJson(text)}`, false],
  [
    'kubeconfig-embedded',
    'a Secret',
    (text) => `apiVersion: v1\nkind: Secret\ndata:\n  value: ${base64(text)}\n`,
    true,
  ],
  ['kubeconfig-embedded', "an API's answer", (text) => JSON.stringify({ kubeconfig: text }), true],
  [
    'kubeconfig-broken-lines',
    'a wrapped CA',
    (text) => text.replace(/LS0t.*/, (data) => data.replace(/.{76}(?=.)/g, '$&\n')),
    true,
  ],
  ['kubeconfig-stray-characters', 'no-break spaces', (text) => text.replaceAll('  ', '\u00a0 '), true],
  ['kubeconfig-stray-characters', 'curly quotes', (text) => text.replace(/server: (.*)/, 'server: “$1”'), false],
  ['kubeconfig-tabs', 'tabs throughout', withTabs, true],
  ['kubeconfig-tabs', 'one tab', (text) => text.replace('      server', '\tserver'), true],
  ['kubeconfig-tabs', 'a tab on a blank line', (text) => `${text}\t\n`, false],
  ['kubeconfig-escaped-slash', "PHP's JSON", (text) => asJson(text).replaceAll('/', '\\/'), false],
  ['kubeconfig-wrong-type', 'bare numbers', (text) => text.replace(/: lab$/gm, ': 0089'), false],
  [
    'kubeconfig-wrong-type',
    'a quoted boolean',
    (text) => text.replace(/( +)server/, '$1disable-compression: "false"\n$&'),
    false,
  ],
  ['kubeconfig-bad-base64', 'spaces in data', (text) => text.replace('LS0tLS1C', 'LS0t LS1C'), true],
  ['kubeconfig-wrong-kind', 'kind: config', (text) => text.replace('kind: Config', 'kind: config'), true],
  ['kubeconfig-misspelt-key', 'Token', (text) => text.replace('token:', 'Token:'), true],
  [
    'kubeconfig-misspelt-key',
    'currentContext in JSON',
    (text) => asJson(text).replace('current-context', 'currentContext'),
    false,
  ],
] as const;

export function repairCases(cluster: Cluster) {
  const fixes = async (clinic, code) => {
    const [works, report] = await Promise.all([clinic.kubectlWorks(), clinic.diagnose()]);
    expect([works, report.ok, problems(report)[0].split(' ')[2]]).toEqual([false, false, code]);
    const result = await clinic.doctor(['--fix', '--yes']);
    expect(result.stdout).toContain('No problem found');
    expect(await clinic.kubectlWorks()).toBe(true);
    return result;
  };

  test.each(SPOILT)('%s: after %s, --fix makes kubectl work', async (code, _what, spoil, isExact) => {
    const clinic = await createClinic(cluster);
    await clinic.write(spoil(clinic.text()));
    const { stdout } = await fixes(clinic, code);
    expect(stdout).not.toContain(base64(clinic.text()).slice(-60));
    if (isExact) expect(await readFile(clinic.file, 'utf8')).toBe(clinic.text());
  });

  const provider = (name, config = {}) => ({ user: { 'auth-provider': { name, config } } });
  test.each([
    ['exec-not-found', 'login-tool', 'home/.local/bin', 'v1beta1', exec('login-tool')],
    ['exec-not-found', 'login-tool', 'home/tools', 'v1beta1', exec('~/tools/login-tool')],
    ['kubeconfig-other-os', 'login-tool', '.bin', 'v1beta1', exec('C:\\Program Files\\login-tool.exe')],
    ['kubeconfig-other-os', 'login-tool', '.bin', 'v1beta1', exec('/opt/homebrew/bin/login-tool')],
    [
      'exec-api-version-removed',
      'login-tool',
      '.bin',
      'v1beta1',
      exec('login-tool', { apiVersion: `${GROUP}/v1alpha1` }),
    ],
    ['exec-api-version', 'login-tool', '.bin', 'v1beta1', exec('login-tool', { apiVersion: undefined })],
    ['exec-interactive-mode', 'login-tool', '.bin', 'v1', exec('login-tool', { apiVersion: `${GROUP}/v1` })],
    ['exec-version-mismatch', 'login-tool', '.bin', 'v1', exec('login-tool')],
    ['auth-provider-removed', 'gke-gcloud-auth-plugin', '.bin', 'v1beta1', provider('gcp', { 'cmd-path': 'gcloud' })],
    [
      'auth-provider-removed',
      'kubelogin',
      '.bin',
      'v1beta1',
      provider('azure', { 'apiserver-id': 'a', 'tenant-id': 't' }),
    ],
  ])('%s: with %s in %s answering in %s, --fix makes kubectl work', async (code, name, dir, version, parts) => {
    const clinic = await createClinic(cluster);
    await clinic.script(name, clinic.answer(version), dir);
    await clinic.write(`${clinic.text(parts)}preferences: {} # last\n`);
    await fixes(clinic, code);
    expect(await readFile(clinic.file, 'utf8')).toMatch(/\npreferences: \{\} # last\n$/);
  });

  test("a stanza for a kubecred that is not on PATH gets this program's path, and no package to install", async () => {
    const clinic = await createClinic(cluster);
    const env = { PATH: '/usr/bin:/bin' };
    await clinic.write(exec('kubecred', { args: ['get-token', '--job-token-env=JOB'] }));
    const { stdout } = await clinic.doctor(['--offline'], env);
    expect(stdout).toContain(`command: ${JSON.stringify(CLI)}`);
    expect(stdout).not.toContain('npm');
    expect(told(await clinic.diagnose({ env, offline: true }), 'exec-not-found')).toContain(CLI);
    await clinic.doctor(['--offline', '--fix', '--yes'], env);
    expect(parse(await readFile(clinic.file, 'utf8')).users[0].user.exec.command).toBe(CLI);
  });

  test('a plugin that knows only v1alpha1 is told to be too old, and its stanza stays', async () => {
    const clinic = await createClinic(cluster);
    await clinic.script('login-tool', clinic.answer('v1alpha1'));
    const parts = exec('login-tool', { apiVersion: `${GROUP}/v1alpha1` });
    await clinic.write(parts);
    const { stdout } = await clinic.doctor(['--fix', '--yes', '-o', 'json']);
    expect(problems(JSON.parse(stdout))).toEqual([
      'fail credential exec-api-version-removed',
      'fail credential exec-outdated',
    ]);
    expect(await readFile(clinic.file, 'utf8')).toBe(clinic.text(parts));
  });

  test('a repair changes one word, and keeps comments, line ends, the link, the mode and a private backup', async () => {
    const clinic = await createClinic(cluster);
    const tokenFile = await clinic.scratch.write('token', clinic.token);
    const text =
      `# was ${clinic.token}\n${clinic.text({ user: { 'token-file': tokenFile } })}x-mine:   [1,   2]\n`.replaceAll(
        '\n',
        '\r\n',
      );
    const real = await clinic.scratch.write('dotfiles/config', text, 0o400);
    await clinic.scratch.write('home/.kube/cache/.keep', '');
    await symlink(real, clinic.file);
    const { stdout, stderr } = await fixes(clinic, 'kubeconfig-misspelt-key');
    expect(stdout).toContain(`-      token-file: ${tokenFile}\n+      tokenFile: ${tokenFile}\n`);
    expect(await readFile(real, 'utf8')).toBe(text.replace('token-file', 'tokenFile'));
    expect([(await lstat(clinic.file)).isSymbolicLink(), (await stat(real)).mode & 0o777]).toEqual([true, 0o400]);
    const [, backup] = /is kept as (.*)/.exec(stderr);
    expect(backup).toContain('/kubecred/backups/');
    expect([await readFile(backup, 'utf8'), (await stat(backup)).mode & 0o777]).toEqual([text, 0o600]);
    // A copy beside the file would not be covered by the file's line in .gitignore.
    expect(await readdir(clinic.scratch.path('dotfiles'))).toEqual(['config']);
    expect(await readdir(clinic.scratch.path('home/.kube'))).toEqual(['cache', 'config']);
  });

  test('faults that hide each other are all fixed, a stale lock and an open mode among them', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write(
      base64(
        clinic
          .text()
          .replace('token:', 'tokn:')
          .replace(/: lab$/gm, ': no'),
      ),
      0o644,
    );
    await utimes(await clinic.scratch.write(`${clinic.file}.lock`, ''), 0, new Date(Date.now() - 7_200_000));
    const { findings } = await clinic.diagnose();
    expect(findings.find(({ code }) => code === 'kubeconfig-lock-stale').summary).toContain('2h');
    await fixes(clinic, 'kubeconfig-all-base64');
    await clinic.paste(['kubectl config set-context --current --namespace=default']);
    expect((await stat(clinic.file)).mode & 0o777).toBe(0o600);
  });

  test('nothing changes with --dry-run, or with nobody to ask, and the diff masks a bare secret', async () => {
    const clinic = await createClinic(cluster);
    const text = clinic.text(
      exec('login-tool', {
        args: ['--port', 8080],
        env: [
          { name: 'A', value: 'b' },
          { name: 'DB_PASSWORD', value: 4711 },
          { name: 'B', value: 1 },
        ],
      }),
    );
    await clinic.write(text);
    const dry = await clinic.doctor(['--fix', '--dry-run']);
    expect(dry.stdout).toContain('+          - "8080"');
    expect(dry.stdout).not.toContain('4711');
    await clinic.write(
      text.replace(/- name: B\s+value: 1/, '- { name: B, value: 1 }\n          - { name: C, value: 2 }'),
    );
    expect((await clinic.doctor(['--fix', '--dry-run'])).stdout).not.toContain('4711');
    await clinic.write(text);
    expect([dry.code, (await clinic.doctor(['--fix'])).code]).toEqual([1, 2]);
    expect(await readFile(clinic.file, 'utf8')).toBe(text);
    expect(await readdir(clinic.scratch.path('home/.kube'))).toEqual(['config']);
  });

  test("a repair waits for kubectl's lock, and gives way to what its holder wrote", async () => {
    const clinic = await createClinic(cluster);
    await clinic.write(base64(clinic.text()));
    const lock = await clinic.scratch.write(`${clinic.file}.lock`, '');
    const { report, repairs } = await examine({ offline: true, host: { env: clinic.scratch.env } });
    expect(problems(report)).toContain('warn kubeconfig kubeconfig-locked');
    const applied = applyRepairPlan((await planRepairs(repairs))[0], {
      host: createHost({ env: clinic.scratch.env }),
    }).catch((error) => error);
    await clinic.paste([`echo '# theirs' > ${clinic.file}`, `rm ${lock}`]);
    expect(await applied).toMatchObject({ code: 'kubeconfig-changed' });
    expect(await readFile(clinic.file, 'utf8')).toBe('# theirs\n');
  });

  test.each([1, 2])('a crash at rename %i leaves the old file, and the next run finishes the repair', async (nth) => {
    const clinic = await createClinic(cluster);
    await clinic.write(base64(clinic.text()));
    const crash = `const fs = require('fs'), { renameSync: rename } = fs; let n = 0;
      fs.renameSync = (...args) => (++n === ${nth} ? process.kill(process.pid, 'SIGKILL') : rename(...args));`;
    const env = { NODE_OPTIONS: `--require ${await clinic.scratch.write('crash.cjs', crash)}` };
    expect((await clinic.doctor(['--fix', '--yes'], env)).signal).toBe('SIGKILL');
    expect(await readFile(clinic.file, 'utf8')).toBe(base64(clinic.text()));
    await fixes(clinic, 'kubeconfig-all-base64');
  });
}
