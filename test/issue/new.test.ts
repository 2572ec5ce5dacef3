import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CLI, unsignedJwt } from '../../lab/index.js';
import { encodeText } from '../../src/core/encoding.js';
import { newKubeconfig } from '../../src/index.js';
import { createAuthority } from '../../src/pki/create.js';
import { failed, modeOf, NEW, offlineDesk, read, SERVER, succeeded, view } from './support.js';

const NAME = 'cluster.test:6443';

/** Runs the library function in a fresh folder with these further files, and reads the result back with kubectl. */
async function convert(files: Record<string, string | Buffer>, options: object) {
  const { scratch } = await offlineDesk();
  for (const [name, content] of Object.entries(files)) await scratch.write(name, content);
  const host = { cwd: scratch.dir, env: scratch.env };
  const { warnings } = await newKubeconfig({ server: SERVER, out: 'out.yaml', host, ...options });
  const { users, clusters } = await view(scratch, 'out.yaml');
  return { scratch, warnings: warnings.join('\n'), user: users.get(NAME), cluster: clusters.get(NAME) };
}

describe('new', () => {
  test('names its files by paths that hold wherever it is written, in a private file', async () => {
    const { cli, scratch } = await offlineDesk();
    const { stdout } = succeeded(await cli(`${NEW} --token-file token -n shop --out deep/er/config`));
    const { current, contexts, clusters, users } = await view(scratch, 'deep/er/config');
    expect(stdout).toBe('');
    expect(contexts.get(current)).toMatchObject({ cluster: NAME, user: NAME, namespace: 'shop' });
    expect(clusters.get(NAME)).toEqual({ server: SERVER, 'certificate-authority': scratch.path('ca.crt') });
    expect(users.get(NAME)).toEqual({ tokenFile: scratch.path('token') });
    expect([modeOf(scratch.path('deep/er/config')), modeOf(scratch.path('deep'))]).toEqual([0o600, 0o700]);
  });

  test('embeds the certificates of a CA file, and not a key that lies beside them', async () => {
    const { cli, scratch, ca } = await offlineDesk();
    await scratch.write('ca.crt', ca.key.reveal() + ca.cert);
    await scratch.write('out', succeeded(await cli(`${NEW} --token-file token --embed`)).stdout);
    const { clusters, users } = await view(scratch, 'out');
    expect(atob(clusters.get(NAME)['certificate-authority-data'])).toBe(ca.cert);
    expect(users.get(NAME)).toEqual({ token: 'the-token-1' });
  });

  test('a dry run masks the secrets and writes nothing', async () => {
    const { cli, scratch } = await offlineDesk();
    const login = '--token-file token --client-certificate me.crt --client-key me.key';
    const { stdout } = succeeded(await cli(`${NEW} ${login} --embed --out x --dry-run`));
    expect(stdout).toContain('token: "[secret]"');
    expect(stdout).toContain('client-key-data: "[secret]"');
    expect(existsSync(scratch.path('x'))).toBe(false);
  });

  test.each(['utf8-bom', 'utf16le'] as const)('embeds a token saved as %s, which kubectl would misread', async (as) => {
    const { user, warnings } = await convert({ token: encodeText('abc\r\n', as) }, { tokenFile: 'token' });
    expect(user).toEqual({ token: 'abc' });
    expect(warnings).toContain('byte order mark');
  });

  test.each([
    ['indented', (pem) => pem.replace(/^/gm, '    ')],
    ['with bare carriage returns', (pem) => pem.replaceAll('\n', '\r')],
  ])('embeds a clean copy of a CA that is %s', async (_, mangle) => {
    const { cert } = await createAuthority({ commonName: 'pasted' });
    const { cluster } = await convert({ 'ca.crt': mangle(cert) }, { certificateAuthority: 'ca.crt' });
    expect(atob(cluster['certificate-authority-data'])).toBe(cert);
  });

  test('warns of a token that has expired', async () => {
    const { warnings } = await convert({ token: unsignedJwt({ exp: 86_400 }) }, { tokenFile: 'token' });
    expect(warnings).toContain('The token expired 1970-01-02');
  });

  test('embeds a token that comes through a pipe', async () => {
    const { scratch } = await offlineDesk();
    await scratch.link('kubecred', CLI);
    const { stdout } = succeeded(await scratch.run('bash', ['-c', `kubecred ${NEW} --token-file <(echo piped)`]));
    expect(stdout).toContain('token: piped');
  });

  test.each([
    ['Bearer s3cr3t-value', 'token-malformed', 'Bearer'],
    ['"s3cr3t-value"', 'token-malformed', 'quotes'],
    [btoa(`eyJhbGciOiJSUzI1NiJ9.${'s3cr3t'.repeat(9)}.x`), 'token-malformed', 'base64'],
    ['s3cr3t\ns3cr3t', 'token-invalid-characters', 'line break'],
    [' \n', 'token-file-empty', 'empty'],
  ])('names what is wrong with the token %j, without showing it', async (token, code, cause) => {
    const error = await convert({ token }, { tokenFile: 'token' }).catch((thrown) => thrown);
    expect(error).toMatchObject({ code, message: expect.stringContaining(cause) });
    expect(JSON.stringify([error, error.message])).not.toContain('s3cr3t');
  });

  test.each([
    ['new --token-file token', 'usage'],
    ['new --server cluster.test:6443 --token-file token', 'usage'],
    ['new --server http://cluster.test --token-file token', 'usage'],
    ['new --server https://me:s3cr3t@cluster.test', 'usage'],
    [`${NEW} --token s3cr3t`, 'usage'],
    [`${NEW} --client-certificate me.crt`, 'usage'],
    [`${NEW} --insecure-skip-tls-verify`, 'usage'],
    [`${NEW} --token-file token --out token --force`, 'usage'],
    [`${NEW} --token-file token --out=`, 'usage'],
    [`${NEW} --token-file absent`, 'token-file-unreadable'],
    [`${NEW} --client-certificate ca.crt --client-key me.key`, 'client-key-mismatch'],
    [`${NEW} --certificate-authority token`, 'ca-invalid'],
    [`${NEW} --out home --force`, 'file-unwritable'],
    [`${NEW} --out token/below`, 'file-unwritable'],
  ])('refuses %s', async (line, code) => {
    const { cli, scratch } = await offlineDesk();
    expect(failed(await cli(line), code)).not.toContain('s3cr3t');
    expect(read(scratch.path('token'))).toBe('the-token-1\n');
  });

  test('a caller without types cannot turn a dry run into a real one', async () => {
    await expect(convert({}, { dryRun: 'true' })).rejects.toMatchObject({ code: 'usage' });
  });
});

describe('new --from-auth-file', () => {
  const from = (auth: unknown, files = {}, options = {}) =>
    convert(
      { 'old/auth': typeof auth === 'string' ? auth : JSON.stringify(auth), ...files },
      { fromAuthFile: 'old/auth', ...options },
    );

  test('takes keys in any case, and finds a relative path where the file is', async () => {
    const { user, cluster, scratch } = await from({ cafile: '../ca.crt', CERTFILE: 'me.crt', KeyFile: 'me.key' });
    expect(cluster['certificate-authority']).toBe(scratch.path('ca.crt'));
    expect(user).toEqual({ 'client-certificate': scratch.path('me.crt'), 'client-key': scratch.path('me.key') });
  });

  test('does not guess between two files that a path may mean', async () => {
    await expect(from({ CAFile: 'ca.crt' }, { 'old/ca.crt': 'another' })).rejects.toMatchObject({
      code: 'auth-file-invalid',
      message: expect.stringContaining('may mean'),
    });
  });

  test('settles the pairs that kubectl would refuse, and says so', async () => {
    const auth = { User: 'u', Password: 'p', BearerToken: 't', CAFile: 'ca.crt', Insecure: true, Colour: 'x' };
    const { user, cluster, warnings } = await from(auth);
    expect(user).toEqual({ token: 't' });
    expect(cluster).not.toHaveProperty('insecure-skip-tls-verify');
    expect(warnings).toMatch(/Insecure was left out.*"Colour".*User and Password were left out/s);
  });

  test('carries over a password and Insecure', async () => {
    const { user, cluster } = await from({ User: 'no', Password: '0123', Insecure: true, BearerToken: '' });
    expect(user).toEqual({ username: 'no', password: '0123' });
    expect(cluster['insecure-skip-tls-verify']).toBe(true);
  });

  test('a flag wins over the file', async () => {
    const { user, scratch } = await from({ BearerToken: 'old' }, {}, { tokenFile: 'token' });
    expect(user).toEqual({ tokenFile: scratch.path('token') });
  });

  test.each([
    ['{\n"BearerToken": "s3cr3t",\n}', 'not valid JSON', 3],
    ['{\n"Password": ["s3cr3t"]}', 'Password must be text', 2],
    ['{"kind": "Config"}', 'none of the keys', undefined],
    ['s3cr3t', 'not valid JSON', undefined],
  ])('refuses %j without quoting it', async (text, cause, line) => {
    const error = await from(text).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'auth-file-invalid', message: expect.stringContaining(cause) });
    expect(error.origin.line).toBe(line);
    expect(JSON.stringify([error, error.message])).not.toContain('s3cr3t');
  });
});
