import { existsSync, readdirSync } from 'node:fs';
import { lstat, readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { fetchBinaries, sendJson, startFakeServer, startOidcIssuer, unsignedJwt } from '../../lab/index.js';
import { failureOf } from '../support/client.js';
import { owned } from '../support/fixtures.js';
import { setUp } from './auth-provider.js';

test('two processes that refresh one single-use token both succeed, with one refresh', async () => {
  const idToken = () => sleep(1000).then(() => unsignedJwt({}, 3600));
  const { scratch, issuer } = await setUp({ issuer: startOidcIssuer({ idToken }) });
  const [first, second] = await Promise.all([1, 2].map(() => scratch.cli(['request', '/', '--kubeconfig', 'config'])));
  expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining('Bearer ey') });
  expect(second).toEqual(first);
  expect([issuer.refreshes(), issuer.refusals()]).toEqual([1, 0]);
});

test('saving the new tokens keeps comments, unknown fields, the mode and the symbolic link', async () => {
  const { scratch, file, content, login } = await setUp();
  const token = (await login()).replace('Bearer ', '');
  const expected = content.replace('refresh-1', '"refresh-2"').replace(/id-token: .*/, `id-token: "${token}"`);
  expect(await readFile(file, 'utf8')).toBe(expected);
  expect((await stat(file)).mode & 0o777).toBe(0o640);
  expect((await lstat(scratch.path('config'))).isSymbolicLink()).toBe(true);
  expect(existsSync(scratch.path('config.lock'))).toBe(false);
});

test('an id-token that the server refuses is refreshed, although it has not expired', async () => {
  const revoked = unsignedJwt({ jti: 'revoked' }, 3600);
  const handler = (request, response) =>
    request.headers.authorization.includes(revoked) ? sendJson(response, 401, {}) : sendJson(response, 200, 'welcome');
  const { login, issuer } = await setUp({ config: { 'id-token': revoked }, handler });
  expect([await login(), issuer.refreshes()]).toEqual(['welcome', 1]);
});

test("it waits for kubectl's lock, and names one that was abandoned", async () => {
  const held = await setUp();
  const lock = await held.scratch.write('config.lock', '');
  const waiting = held.login();
  await sleep(500);
  expect(held.issuer.refreshes()).toBe(0);
  await rm(lock);
  expect(await waiting).toContain('Bearer ey');

  const stale = await setUp();
  await utimes(await stale.scratch.write('config.lock', ''), 0, 0);
  expect((await failureOf(stale.login())).code).toBe('kubeconfig-locked');
});

test('an issuer that wants the client in the form is given it there', async () => {
  const issuer = await startFakeServer(async (request, response) => {
    if (request.method === 'GET') return sendJson(response, 200, { token_endpoint: `${issuer.url}/token` });
    const form = new URLSearchParams(await text(request));
    if (form.get('client_secret') !== 'a&b') return sendJson(response, 401, { error: 'invalid_client' });
    sendJson(response, 200, { id_token: unsignedJwt({}, 3600) });
  });
  const { login, file } = await setUp({ config: { 'client-secret': 'a&b' }, issuer });
  expect(await login()).toContain('Bearer ey');
  expect(await readFile(file, 'utf8')).toContain('refresh-1');
});

test.each([
  ['oidc-refresh-rejected', { 'refresh-token': 'spent-long-ago' }],
  ['oidc-refresh-failed', { 'idp-certificate-authority-data': undefined }],
  ['oidc-expired', { 'refresh-token': undefined }],
  ['oidc-invalid', { 'id-token': 'opaque' }],
])('%s leaves the file as it was', async (code, config) => {
  const { login, file, content } = await setUp({ config });
  expect((await failureOf(login())).code).toBe(code);
  expect(await readFile(file, 'utf8')).toBe(content);
});

/** An issuer that calls `meanwhile` after it has rotated the refresh token, and before it answers. */
const pausing = (meanwhile) => startOidcIssuer({ idToken: async () => (await meanwhile(), unsignedJwt({}, 3600)) });

test('what kubectl writes during a refresh is kept, and the tokens are saved even past a stale lock', async () => {
  const { kubectl } = await fetchBinaries();
  const meanwhile = async () => {
    await scratch.run(kubectl, ['--kubeconfig', 'config', 'config', 'set-context', 'added']);
    await utimes(await scratch.write('config.lock', ''), 0, 0);
  };
  const { scratch, file, login } = await setUp({ issuer: pausing(meanwhile) });
  await login();
  expect(await readFile(file, 'utf8')).toMatch(/name: added[^]*refresh-2/);
});

test('a kill during a refresh does not block kubectl, and the next refresh removes what it left', async () => {
  const { scratch, file, content, login } = await setUp({ issuer: pausing(() => victim.stop('SIGKILL')) });
  const before = readdirSync(scratch.dir);
  const victim = scratch.startCli(['request', '/', '--kubeconfig', 'config']);
  expect((await victim.result).signal).toBe('SIGKILL');
  const { kubectl } = await fetchBinaries();
  expect((await scratch.run(kubectl, ['--kubeconfig', 'config', 'config', 'set-context', 'added'])).code).toBe(0);
  await writeFile(file, content.replace('refresh-1', 'refresh-2'));
  expect(await login()).toContain('Bearer ey');
  expect(readdirSync(scratch.dir)).toEqual(before);
});

test('a new login in the file is used by the next request, even during a back-off', async () => {
  const { login, file, content } = await setUp({ config: { 'refresh-token': 'revoked' } });
  expect((await failureOf(login())).code).toBe('oidc-refresh-rejected');
  for (const groups of [['old'], ['old', 'new']]) {
    const token = unsignedJwt({ groups }, 3600);
    await writeFile(file, content.replace(/id-token: .*/, `id-token: ${token}`));
    expect(await login()).toBe(`Bearer ${token}`);
  }
});

test('a new login during a refresh is not overwritten', async () => {
  const token = unsignedJwt({ sub: 'someone else' }, 3600);
  const theirs = () => content.replace('refresh-1', 'theirs').replace(/id-token: .*/, `id-token: ${token}`);
  const { login, file, content } = await setUp({ issuer: pausing(() => writeFile(file, theirs())) });
  await login();
  expect([await readFile(file, 'utf8'), await login()]).toEqual([theirs(), `Bearer ${token}`]);
});

test('discovery follows redirects to any https address, but not to plain http or in a circle', async () => {
  const real = await owned(startOidcIssuer());
  const path = '/.well-known/openid-configuration';
  const redirectingTo = async (location) => {
    const issuer = await startFakeServer((request, response) => {
      response
        .writeHead(request.url === path ? 301 : 307, { location: request.url === path ? '/moved' : location })
        .end();
    });
    const config = { 'idp-certificate-authority-data': btoa(issuer.authority.cert + real.authority.cert) };
    return (await setUp({ issuer, config })).login();
  };
  expect(await redirectingTo(real.url + path)).toContain('Bearer ey');
  expect((await failureOf(redirectingTo(real.url.replace('https', 'http')))).evidence.join()).toContain(
    'not an https URL',
  );
  expect((await failureOf(redirectingTo(path))).evidence.join()).toContain('more than 10 times');
});
