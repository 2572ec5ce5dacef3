import { existsSync } from 'node:fs';
import { lstat, readFile, rm, stat, symlink, utimes } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { kubeconfigText, sendJson, startFakeServer, startOidcIssuer, unsignedJwt } from '../../lab/index.js';
import { connect } from '../../src/index.js';
import { echoLogin, failureOf, hostOf } from '../support/client.js';
import { owned, testScratch } from '../support/fixtures.js';

async function setUp({ config = {}, handler = echoLogin, issuer: given } = {}) {
  const scratch = await testScratch();
  const [server, issuer] = [await owned(startFakeServer(handler)), await owned(given ?? startOidcIssuer())];
  const provider = {
    name: 'oidc',
    config: {
      'idp-issuer-url': issuer.url,
      'idp-certificate-authority-data': btoa(issuer.authority.cert),
      'client-id': 'kubectl',
      'id-token': unsignedJwt({}, -60),
      'refresh-token': 'refresh-1',
      ...config,
    },
  };
  const content = `# Mine\n${kubeconfigText({ cluster: server.cluster, user: { 'auth-provider': provider } })}unknown: 007\n`;
  const file = await scratch.write('real', content, 0o640);
  await symlink(file, scratch.path('config'));
  const kube = await owned(connect({ kubeconfig: 'config', host: hostOf(scratch) }));
  return { scratch, issuer, file, content, login: async () => (await kube.fetch('/')).json() };
}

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
