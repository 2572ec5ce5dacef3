import { execFileSync } from 'node:child_process';
import { symlink, writeFile } from 'node:fs/promises';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { kubeconfigText } from '../../lab/index.js';
import { createHost } from '../../src/core/host.js';
import { connect } from '../../src/index.js';
import { locateKubeconfig } from '../../src/kubeconfig/locate.js';
import { mergeKubeconfigs } from '../../src/kubeconfig/merge.js';
import { parseKubeconfig } from '../../src/kubeconfig/parse.js';
import { resolveTarget } from '../../src/kubeconfig/resolve.js';
import { createAuthority } from '../../src/pki/create.js';
import { failureOf, hostOf } from '../support/client.js';
import { testScratch } from '../support/fixtures.js';
import { fc } from '../support/property.js';

// connect() dials nothing, so this address is never used.
const server = 'https://cluster.invalid';
const [ca, other] = [await createAuthority({ commonName: 'a' }), await createAuthority({ commonName: 'b' })];
const config = (user = {}, cluster = {}) => kubeconfigText({ cluster: { server, ...cluster }, user });
const GOOD = config({ token: 'sample-secret' });
const pair = (cert, key) => config({ 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) });
const exec = (fields) =>
  config({ exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'a', ...fields } });
const LAUGHS = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join('\n');

async function load(content, options = {}) {
  const scratch = await testScratch();
  await scratch.write('blank', ' \n');
  return connect({ kubeconfig: await scratch.write('config', content), ...options, host: hostOf(scratch) });
}

test.each([
  ['kubeconfig-syntax', GOOD.replace('sample-secret', '"sample-secret')],
  ['kubeconfig-syntax', GOOD.replace('sample-secret', '*sample-secret')],
  ['kubeconfig-syntax', GOOD.replace('      token', '\ttoken')],
  ['kubeconfig-wrong-type', config({ token: ['sample-secret'] })],
  ['kubeconfig-wrong-kind', 'kind: Secret\ndata: sample-secret'],
  ['kubeconfig-bad-base64', config({ 'client-key-data': 'sample-secret' })],
  ['kubeconfig-duplicate-name', `${GOOD}  - {name: lab, user: {token: sample-secret}}`],
  ['kubeconfig-conflict', config({ token: 'sample-secret', username: 'a' })],
  ['kubeconfig-too-complex', `a: ${'['.repeat(100_000)}`],
  ['cluster-not-found', GOOD.replace('cluster: lab', 'cluster: other')],
  ['server-invalid', config({}, { server: 'https://a:sample-secret@bad host' })],
  ['proxy-invalid', config({}, { 'proxy-url': 'ftp://a:sample-secret@proxy' })],
  ['impersonation-invalid', config({ 'as-groups': ['a'] })],
  ['ca-unreadable', config({}, { 'certificate-authority': 'absent' })],
  ['ca-invalid', config({}, { 'certificate-authority': 'blank' })],
  ['token-file-unreadable', config({ tokenFile: '/dev/zero' })],
  ['token-file-empty', config({ tokenFile: 'blank' })],
  ['token-invalid-characters', config({ token: 'sample-secret\n' })],
  ['client-key-missing', config({ 'client-certificate': 'blank' })],
  ['client-certificate-unreadable', config({ 'client-certificate': 'absent', 'client-key': 'blank' })],
  ['client-key-unreadable', config({ 'client-certificate': 'blank', 'client-key': ca.key.reveal() })],
  ['client-certificate-invalid', pair(ca.key.reveal(), ca.cert)],
  ['client-key-invalid', pair(ca.cert, 'sample-secret')],
  ['client-key-encrypted', pair(ca.cert, ca.key.reveal().replaceAll('PRIVATE', 'ENCRYPTED PRIVATE'))],
  ['client-key-mismatch', pair(ca.cert, other.key.reveal())],
  ['exec-invalid', exec({ command: '' })],
  ['exec-api-version', exec({ apiVersion: 'v1' })],
  ['exec-interactive-mode', exec({ interactiveMode: 'never' })],
  ['auth-provider-removed', config({ 'auth-provider': { name: 'gcp' } })],
  ['auth-provider-unknown', config({ 'auth-provider': { name: 'other' } })],
])('%s (%#) has a file, a line and a fix, and quotes no secret', async (code, content) => {
  const error = await failureOf(load(content));
  expect(error).toMatchObject({ code, origin: { file: expect.stringMatching(/config$/), line: expect.any(Number) } });
  expect(error.fix).not.toBe('');
  expect(inspect(error, { depth: 9 })).not.toMatch(
    new RegExp(`sample-secret|${ca.key.reveal().slice(30, 60).replace(/\W/g, '.')}`),
  );
});

test.each([
  ['kubeconfig-too-large', '64 MiB', '', { kubeconfig: '/dev/zero' }],
  ['kubeconfig-too-complex', 'limit', `a0: &a0 text\n${LAUGHS}`],
  ['kubeconfig-unreadable', 'directory', '', { kubeconfig: '.' }],
  ['kubeconfig-not-found', 'no kubeconfig', '', { kubeconfig: 'absent' }],
  ['kubeconfig-content-as-path', 'not its path', '', { kubeconfig: GOOD }],
  ['kubeconfig-encoding', 'UTF-8', Buffer.from(GOOD, 'utf16le')],
  ['usage', 'no token option', GOOD, { token: 'sample-secret' }],
  ['usage', 'list of strings', GOOD, { asGroups: 'a' }],
])('%s says %j', async (code, words, content, options?) => {
  const error = await failureOf(load(content, options));
  expect(error).toMatchObject({ code, message: expect.stringContaining(words) });
  expect(inspect(error, { depth: 9 })).not.toContain('sample-secret');
});

test.each([
  ['CRLF', GOOD.replaceAll('\n', '\r\n')],
  ['a byte order mark', `\ufeff${GOOD}`],
  ['UTF-16', Buffer.from(`\ufeff${GOOD}`, 'utf16le')],
  ['no final line break', GOOD.trimEnd()],
  ['trailing spaces', GOOD.replaceAll('\n', '  \n')],
  ['a second document', `---\n${GOOD}---\n[`],
  ['an escaped apostrophe', `${GOOD}hint: "it\\'s \\'so\\'"\n`],
  ['a list closed at the margin', `${GOOD}preferences:\n  a: [\n  1,\n]\n`],
])('a file with %s gives the same target', async (_, content) => {
  const { endpoint, auth } = (await load(content)).target;
  expect([endpoint.server, auth.token.reveal()]).toEqual([server, 'sample-secret']);
});

test('a named pipe is read once, and serves every later read', async () => {
  const scratch = await testScratch();
  const kubeconfig = scratch.path('pipe');
  execFileSync('mkfifo', [kubeconfig]);
  const serverOf = async () => (await connect({ kubeconfig, host: hostOf(scratch) })).target.endpoint.server;
  const [first] = await Promise.all([serverOf(), writeFile(kubeconfig, GOOD)]);
  expect([first, await serverOf()]).toEqual([server, server]);
});

test('".." after a symbolic link names the file that the system would open', async () => {
  const scratch = await testScratch();
  await scratch.write('config', config({ token: 'other' }));
  await scratch.write('real/config', GOOD);
  await scratch.write('real/inner/file', '');
  await symlink('real/inner', scratch.path('link'));
  const { target } = await connect({ kubeconfig: 'link/../config', host: hostOf(scratch) });
  expect(target.auth.token.reveal()).toBe('sample-secret');
});

test('a password with no username does not clash with a token file', async () => {
  expect((await load(config({ tokenFile: 'blank', password: 'a' })).catch((error) => error)).code).toBe(
    'token-file-empty',
  );
});

test('a printed target shows no secret', async () => {
  const proxy = { 'proxy-url': 'http://a:sample-secret@proxy.invalid' };
  const users = [GOOD, config({ username: 'a', password: 'sample-secret' }, proxy), exec({ args: ['sample-secret'] })];
  for (const content of users) {
    const kube = await load(content);
    expect(inspect(kube, { depth: 9, showHidden: true }) + JSON.stringify(kube)).not.toContain('sample-secret');
  }
});

test('merging gives each name to the first file that has it, whole', () => {
  const name = fc.constantFrom('a', 'b', 'c', '__proto__', 'constructor');
  const user = fc.record({ token: fc.string(), as: fc.string() }, { requiredKeys: [] });
  const file = fc.record({
    'current-context': fc.constantFrom('', 'a', 'b'),
    users: fc.uniqueArray(fc.record({ name, user }), { selector: (entry) => entry.name }),
  });
  const property = fc.property(fc.array(file, { maxLength: 5 }), (files) => {
    const merged = mergeKubeconfigs(
      files.map((content, index) => parseKubeconfig(JSON.stringify(content), `/${index}`)),
    );
    const all = files.flatMap(({ users }, index) => users.map((entry) => ({ ...entry, file: `/${index}` })));
    expect(new Set(merged.users.keys())).toEqual(new Set(all.map((entry) => entry.name)));
    for (const [key, entry] of merged.users) {
      const first = all.find((candidate) => candidate.name === key);
      expect(entry).toMatchObject({ file: first.file, fields: { token: '', as: '', ...first.user } });
    }
    expect(merged.currentContext).toBe(files.map((content) => content['current-context']).find(Boolean) ?? '');
  });
  fc.assert(property);
});

describe('on Windows', () => {
  const windows = (env) => createHost({ platform: 'win32', cwd: 'C:\\work', env });

  test('KUBECONFIG is split at semicolons, and the home is USERPROFILE', () => {
    expect(locateKubeconfig(undefined, windows({ KubeConfig: 'D:\\a;;b;"C:\\c;d"' })).paths).toEqual([
      'D:\\a',
      'C:\\work\\b',
      'C:\\c;d',
    ]);
    expect(locateKubeconfig(undefined, windows({ USERPROFILE: 'C:\\Users\\a' })).paths).toEqual([
      'C:\\Users\\a\\.kube\\config',
    ]);
  });

  test('paths are relative to their own file, and a command only with a backslash', () => {
    const resolve = (content) => {
      const merged = mergeKubeconfigs([parseKubeconfig(content, 'D:\\kube\\config')]);
      return resolveTarget({ ...merged, location: { source: 'option', paths: [] } }, {}, windows({})).auth;
    };
    expect(resolve(config({ tokenFile: '../token' })).tokenFile).toBe('D:\\token');
    expect(resolve(exec({ command: '.\\az.cmd' })).exec.command).toBe('D:\\kube\\az.cmd');
    expect(resolve(exec({ command: './az.cmd' })).exec.command).toBe('./az.cmd');
  });
});

test.each([
  ['Line 1 is a Markdown code fence', `\`\`\`yaml\n${GOOD}\`\`\`\n`],
  ['Line 2 holds a non-breaking space', GOOD.replace('kind: ', 'kind:\u00a0')],
  ['Line 1 is a // comment', '// mine\n{\n  "kind": "Config"\n}\n'],
])('a syntax error names its cause: %s', async (words, content) => {
  expect((await failureOf(load(content))).evidence.join()).toContain(words);
});
