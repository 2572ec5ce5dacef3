import { readFile } from 'node:fs/promises';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { until } from '../../lab/index.js';
import { planLaunch } from '../../src/credentials/exec/launch.js';
import { findCommand } from '../../src/credentials/exec/find-command.js';
import { connectToFake, failureOf } from '../support/client.js';

const V1 = 'client.authentication.k8s.io/v1';
const output = (status, apiVersion = V1) => `echo '${JSON.stringify({ apiVersion, kind: 'ExecCredential', status })}'`;
const GOOD = output({ token: 'sample-secret' });

async function withScript(script, { exec = {}, options = {}, mode = 0o700, files = {} } = {}) {
  const user = { exec: { apiVersion: V1, command: './plugin', interactiveMode: 'Never', ...exec } };
  const { scratch, kube } = await connectToFake(undefined, user, options);
  await scratch.write('plugin', script.startsWith('#') ? script : `#!/bin/sh\n${script}\n`, mode);
  for (const [name, content] of Object.entries(files)) await scratch.write(name, content);
  return { scratch, kube, login: async () => (await kube.fetch('/')).json() };
}

/** A process that has been killed but not yet collected counts as gone. */
const isGone = async (scratch, file) => {
  const pid = (await readFile(scratch.path(file), 'utf8')).trim();
  return /^Z?$/.test((await scratch.run('ps', ['-o', 'state=', '-p', pid])).stdout.trim());
};

test.each([
  ['exec-failed', 'exit code 3', `${GOOD}; echo "bad token sample-secret" >&2; exit 3`],
  ['exec-failed', 'SIGKILL', 'kill -9 $$'],
  ['exec-output-invalid', 'printed nothing', 'true'],
  ['exec-output-invalid', 'one bare word', 'echo sample-secret'],
  ['exec-output-invalid', 'other text before its JSON', `echo A new version is out; ${GOOD}`],
  ['exec-output-invalid', 'other text before its JSON', `echo Warning: old version; ${GOOD}`],
  ['exec-output-invalid', 'other text after its JSON', `${GOOD}; echo Bye`],
  ['exec-output-invalid', 'no status', output(undefined)],
  ['exec-output-invalid', 'status.token the wrong type', output({ token: ['sample-secret'] })],
  ['exec-output-invalid', 'not RFC 3339', output({ token: 'a', expirationTimestamp: 'sample-secret' })],
  ['exec-output-invalid', 'no apiVersion', output({ token: 'a' }, 'sample-secret')],
  ['exec-output-invalid', 'cannot be used', output({ clientCertificateData: 'a', clientKeyData: 'sample-secret' })],
  ['exec-version-mismatch', 'v1beta1', output({ token: 'sample-secret' }, `${V1}beta1`)],
  ['exec-output-too-large', '1 MiB', 'yes sample-secret'],
  ['exec-not-executable', 'does not start with #!', '# a comment\necho'],
  ['exec-not-executable', 'interpreter is missing', '#!/bin/sh\r\necho\r\n'],
  ['exec-not-executable', 'not an executable file', GOOD, { mode: 0o600 }],
  ['exec-not-found', 'is not on PATH', GOOD, { exec: { command: 'plugin --token sample-secret' } }],
  [
    'exec-relative-path',
    'relative entry',
    GOOD,
    { exec: { command: 'plugin' }, options: { host: { env: { PATH: '.' } } } },
  ],
  ['exec-needs-terminal', 'needs a terminal', GOOD, { exec: { interactiveMode: 'Always' } }],
  [
    'exec-failed',
    'exit code 1',
    'echo "$@" $A_KEY >&2; false',
    { exec: { args: ['--secret', 'sample-secret'], env: [{ name: 'A_KEY', value: 'sample-key' }] } },
  ],
])('%s: %s, with its line and no secret', async (code, words, script, settings?) => {
  const error = await failureOf((await withScript(script, settings)).login());
  expect(error).toMatchObject({ code, message: expect.stringContaining(words), origin: { line: expect.any(Number) } });
  expect(inspect(error, { depth: 9 })).not.toContain('sample-');
});

test('installHint is quoted for a missing plugin', async () => {
  const { login } = await withScript('', { exec: { command: 'absent', installHint: 'Ask the \u001b[31mteam' } });
  expect((await failureOf(login())).evidence.join()).toContain('says: Ask the \\x1b[31mteam');
});

describe('a plugin that hangs', () => {
  const HANG = 'sleep 600 & echo $! > child; echo $$ > pid; wait';

  test('is ended at its time limit, with its children', async () => {
    const { scratch, login } = await withScript(HANG, { options: { execTimeout: 1500 } });
    expect((await failureOf(login())).code).toBe('exec-timeout');
    await until(async () => (await isGone(scratch, 'pid')) && isGone(scratch, 'child'));
  });

  test('is ended by close()', async () => {
    const { scratch, kube, login } = await withScript(HANG);
    const waiting = failureOf(login());
    await until(async () => (await readFile(scratch.path('pid'))).length);
    await kube.close();
    expect((await waiting).code).toBe('connection-closed');
    await until(async () => (await isGone(scratch, 'pid')) && isGone(scratch, 'child'));
  });
});

test('a plugin that leaves a browser open is not waited for, and its prompt is shown', async () => {
  let shown = '';
  const options = { host: { onHelperStderr: (chunk) => (shown += chunk) } };
  const { scratch, login } = await withScript(`echo Enter ABCD >&2; sleep 600 & echo $! > child; ${GOOD}`, { options });
  expect(await login()).toBe('Bearer sample-secret');
  expect(shown).toBe('Enter ABCD\n');
  expect(await isGone(scratch, 'child')).toBe(false);
  process.kill(Number(await readFile(scratch.path('child'), 'utf8')));
});

test.each([
  ['credentialPluginPolicy: AllowAll', 'runs'],
  ['aliases: []\n---\nkind: Preference\ncredentialPluginPolicy: DenyAll', 'exec-denied'],
  ['credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: other}]', 'exec-denied'],
  ['credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: plugin}]', 'runs'],
  ['credentialPluginPolicy: Allowlist\r\ncredentialPluginAllowlist: [{name: plugin}]\r\n', 'runs'],
  ['credentialPluginPolicy: Allowlist', 'kuberc-invalid'],
  ['credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: a/../plugin}]', 'kuberc-invalid'],
  ['credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{}]', 'kuberc-invalid'],
  ['credentialPluginAllowlist: [{command: plugin}]', 'kuberc-invalid'],
  ['credentialPluginPolicy: denyall', 'kuberc-invalid'],
  ['credentialPluginPolicy: [DenyAll', 'kuberc-invalid'],
  ['credentialPluginPolicy: DenyAll', 'runs', { KUBERC: 'off' }],
])('with the kuberc %j, the plugin: %s', async (kuberc, outcome, env = {}) => {
  const settings = { exec: { command: 'plugin' }, files: { 'home/.kube/kuberc': kuberc }, options: { host: { env } } };
  const { scratch, login } = await withScript(GOOD, settings);
  await scratch.link('plugin', scratch.path('plugin'));
  expect(
    await login().then(
      () => 'runs',
      (error) => error.code,
    ),
  ).toBe(outcome);
});

describe('on Windows', () => {
  const host = { platform: 'win32', cwd: 'C:\\work', env: { Path: 'C:\\a;"C:\\b;c"', PATHEXT: '.EXE;.CMD' } };
  const among =
    (...files) =>
    (file) =>
      files.includes(file) ? 'runnable' : 'absent';

  test('a plugin is found through PATHEXT, and never in the current folder', () => {
    expect(findCommand('az', host, among('C:\\work\\az.exe', 'C:\\a\\az', 'C:\\b;c\\az.cmd'))?.file).toBe(
      'C:\\b;c\\az.cmd',
    );
    expect(findCommand('az', host, among('C:\\work\\az.exe'))).toBeUndefined();
    expect(findCommand('.\\az', host, among('C:\\work\\az.exe'))).toEqual({
      file: 'C:\\work\\az.exe',
      state: 'runnable',
    });
  });

  test('a .cmd plugin runs through cmd.exe with its arguments as text, and an .exe directly', async () => {
    const launch = await planLaunch('C:\\My Tools\\az.cmd', 'az', ['a&b', 'say "hi"'], host);
    expect(launch).toMatchObject({ file: 'cmd.exe', windowsVerbatimArguments: true });
    expect(launch.args.at(-1)).toBe('""C:\\My Tools\\az.cmd" "a&b" "say ""hi""""');
    expect(await planLaunch('C:\\az.exe', 'az', ['a&b'], host)).toEqual({
      file: 'C:\\az.exe',
      args: ['a&b'],
      argv0: 'az',
    });
  });
});
