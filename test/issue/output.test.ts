import { lstatSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { kubeconfigText } from '../../lab/index.js';
import { decodeEditable, encodeText } from '../../src/core/encoding.js';
import { connect, newKubeconfig } from '../../src/index.js';
import { planKubeconfig } from '../../src/issue/destination.js';
import { planServiceAccount } from '../../src/kube/manifests.js';
import { failed, modeOf, NEW, offlineDesk, read, SERVER, succeeded, view } from './support.js';

const LOGIN = `${NEW} --token-file token --context mine`;
const OTHER = kubeconfigText({ name: 'other', cluster: { server: 'https://other.test' }, user: { token: 'kept' } });

describe('an existing file', () => {
  test.each([
    ['notes', 'my notes\n'],
    ['a kubeconfig', OTHER],
  ])('that holds %s is replaced only with --force', async (_, content) => {
    const { cli, scratch } = await offlineDesk();
    const file = await scratch.write('out', content, 0o644);
    failed(await cli(`${LOGIN} --out out`), 'file-exists');
    expect(read(file)).toBe(content);
    succeeded(await cli(`${LOGIN} --out out --force`));
    expect([(await view(scratch, file)).current, modeOf(file)]).toEqual(['mine', 0o600]);
  });

  test('is replaced by a rerun, until another login joins it', async () => {
    const { cli, scratch } = await offlineDesk();
    await scratch.write('out', '');
    succeeded(await cli(`${LOGIN} --out out`));
    succeeded(await cli(`${LOGIN} --out out --embed`));
    expect(read(scratch.path('out'))).toContain('the-token-1');
    failed(await cli(`${LOGIN} --out out --server https://elsewhere.test`), 'file-exists');
    succeeded(await cli(`${LOGIN} --out out --merge --context second`));
    expect(failed(await cli(`${LOGIN} --out out`), 'file-exists')).toContain('--merge');
  });

  test('is written through its symbolic link', async () => {
    const { cli, scratch } = await offlineDesk();
    symlinkSync(await scratch.write('real', OTHER), scratch.path('link'));
    succeeded(await cli(`${LOGIN} --out link --merge`));
    expect(lstatSync(scratch.path('link')).isSymbolicLink()).toBe(true);
    expect([...(await view(scratch, 'real')).contexts.keys()]).toEqual(['mine', 'other']);
  });
});

describe('--merge', () => {
  async function merge(content: string | Buffer, options = {}) {
    const { scratch } = await offlineDesk();
    const out = await scratch.write('out', content);
    const host = { cwd: scratch.dir, env: scratch.env };
    const again = (more = {}) =>
      newKubeconfig({
        server: SERVER,
        tokenFile: 'token',
        context: 'mine',
        out,
        merge: true,
        host,
        ...options,
        ...more,
      });
    const error = await again().then(
      () => undefined,
      (thrown) => thrown,
    );
    return { scratch, out, error, again };
  }

  test('goes to the kubeconfig in use, and keeps its comments, entries and current context', async () => {
    const { cli, scratch } = await offlineDesk();
    const file = await scratch.write('home/.kube/config', `# mine\n${OTHER}`, 0o644);
    succeeded(await cli(`${LOGIN} --merge`));
    const { current, users } = await view(scratch, file);
    expect([current, users.get('other'), modeOf(file)]).toEqual(['other', { token: 'kept' }, 0o600]);
    expect(users.get('mine')).toEqual({ tokenFile: scratch.path('token') });
    expect(read(file)).toMatch(/^# mine\n/);
  });

  test.each([
    [
      "kubectl's empty file",
      'apiVersion: v1\nclusters: null\ncontexts: []\ncurrent-context: ""\nkind: Config\nusers:\n',
    ],
    ['only a comment', '# nothing yet'],
    ['an empty map', '{}'],
    ['JSON', '{\n  "kind": "Config",\n  "apiVersion": "v1"\n}'],
  ])('fills %s, and selects the new context', async (_, content) => {
    const { scratch, error } = await merge(content, { insecureSkipTlsVerify: true });
    expect(error).toBeUndefined();
    const { current, clusters } = await view(scratch, 'out');
    expect([current, clusters.get('mine')]).toEqual(['mine', { server: SERVER, 'insecure-skip-tls-verify': true }]);
  });

  test('keeps the encoding and the line ends of Windows', async () => {
    const { out, scratch } = await merge(encodeText(OTHER.replaceAll('\n', '\r\n'), 'utf16le'));
    const { text, encoding } = decodeEditable(readFileSync(out));
    expect([encoding, /[^\r]\n/.test(text)]).toEqual(['utf16le', false]);
    expect([...(await view(scratch, out)).users.keys()]).toEqual(['mine', 'other']);
  });

  test("a rerun renews its own entries, but another's of the same name take --force", async () => {
    const { scratch, out, error, again } = await merge(OTHER, { context: 'other' });
    expect(error).toMatchObject({ code: 'entry-exists', origin: { file: out, line: expect.any(Number) } });
    expect(read(out)).toBe(OTHER);
    await again({ force: true });
    await again({ embed: true });
    expect([...(await view(scratch, out)).users]).toEqual([['other', { token: 'the-token-1' }]]);
  });

  test('refuses a change that an anchor would carry to another entry', async () => {
    const content = 'users:\n- name: mine\n  user: &shared {token: kept}\n- name: other\n  user: *shared\n';
    const { error, out } = await merge(content, { force: true });
    expect([error.code, read(out)]).toEqual(['kubeconfig-not-editable', content]);
  });

  test('leaves a broken kubeconfig alone, even with --force', async () => {
    const { error, out } = await merge('users: [\n', { force: true });
    expect([error.code, read(out)]).toEqual(['kubeconfig-syntax', 'users: [\n']);
  });

  test('loses none of twelve runs at once, half of them through a symbolic link', async () => {
    const { cli, scratch } = await offlineDesk();
    symlinkSync('real/config', scratch.path('link'));
    await scratch.write('real/config', '');
    const names = 'abcdefghijkl'.split('');
    const out = (index: number) => (index % 2 ? 'link' : 'real/config');
    const runs = names.map((name, index) => cli(`${LOGIN} --context ${name} --merge --out ${out(index)}`));
    (await Promise.all(runs)).forEach(succeeded);
    expect([...(await view(scratch, 'link')).contexts.keys()]).toEqual(names);
    expect(readdirSync(scratch.path('real'))).toEqual(['config']);
  });

  test('creates the file that a dangling link names', async () => {
    const { cli, scratch } = await offlineDesk();
    symlinkSync('real', scratch.path('link'));
    succeeded(await cli(`${LOGIN} --merge --out link`));
    expect([lstatSync(scratch.path('link')).isSymbolicLink(), (await view(scratch, 'real')).current]).toEqual([
      true,
      'mine',
    ]);
  });
});

describe('what version 1 stored', () => {
  const file = fileURLToPath(new URL('fixtures/issued-v1.yaml', import.meta.url));

  test('a kubeconfig still opens', async () => {
    const kube = await connect({ kubeconfig: file, host: { env: {} } });
    await kube.close();
    expect(kube.target).toMatchObject({ context: 'ci.shop@prod', namespace: 'shop', endpoint: { server: SERVER } });
    expect(kube.target.auth.token.reveal()).toBe('not-a-real-token');
  });

  test('a rerun still knows it for its own', async () => {
    const { scratch } = await offlineDesk();
    const copy = await scratch.write('copy', read(file));
    const plan = (subject: string) =>
      planKubeconfig(
        { file: copy, merge: false, force: false, select: true },
        { name: 'ci.shop@prod', subject, cluster: { server: SERVER }, user: { token: 'next' } },
      );
    expect(await plan('system:serviceaccount:shop:ci')).toContain('token: next');
    await expect(plan('alice')).rejects.toMatchObject({ code: 'file-exists' });
  });

  test('a rerun still finds its bindings by name', () => {
    const { bindings } = planServiceAccount({ name: 'ci', namespace: 'default', clusterRoles: ['view'] });
    expect(bindings.map(({ metadata }) => metadata.name)).toEqual(['kubecred-ci-view-8b274b36d3']);
  });
});
