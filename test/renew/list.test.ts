import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { certificateUser, kubeconfigText, unsignedJwt } from '../../lab/index.js';
import { holderOf, notAfter, notBefore } from '../../src/pki/certificates.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { parseSummary } from '../../src/pki/summary.js';
import { failed, succeeded } from '../issue/support.js';
import { testScratch } from '../support/fixtures.js';
import { aged, DAY, K3S, KUBEADM } from './support.js';

const ca = await createAuthority({ commonName: 'ca' });
const exec = (command, args, env?) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command, args, env },
});
const seconds = (days) => Math.round((Date.now() + days * DAY) / 1000);

test('each kind of login is described, with what ends first at the top, and no plugin runs', async () => {
  const scratch = await testScratch();
  const inFiles = await aged(ca, KUBEADM, 200 * DAY, 365 * DAY);
  await scratch.write('me.pem', inFiles.cert + inFiles.key.reveal());
  const jwt = unsignedJwt({ sub: 'system:serviceaccount:shop:ci', iat: seconds(-1), exp: seconds(20) });
  const plugin = await scratch.write('plugin', `#!/bin/sh\ntouch ${scratch.path('ran')}\n`, 0o700);
  const provider = {
    'idp-issuer-url': 'https://idp.test',
    'client-id': 'k',
    'id-token': unsignedJwt({ email: 'a@b.test', exp: seconds(5) }),
  };
  const users = {
    files: { 'client-certificate': 'me.pem', 'client-key': 'me.pem' },
    plugin: exec(plugin, ['--client-secret-file', 'secret', '--oidc-use-access-token', 'x']),
    keys: exec('aws', ['eks', 'get-token'], [{ name: 'AWS_SECRET_ACCESS_KEY', value: 'hunter2' }]),
    sso: exec('kubecred', [
      'get-token',
      '--oidc-issuer-url=https://idp.test',
      '--oidc-client-id=k',
      '--oidc-client-secret=hunter2',
    ]),
    opaque: { token: 'hunter2' },
    jwt: { token: jwt },
    'no-refresh': { 'auth-provider': { name: 'oidc', config: provider } },
    refresh: { 'auth-provider': { name: 'oidc', config: { ...provider, 'refresh-token': 'hunter2' } } },
    soon: certificateUser(await aged(ca, K3S)),
    gone: certificateUser(await aged(ca, { commonName: 'a\u001b[31m' }, -DAY)),
    broken: { 'client-certificate': 'absent', 'client-key': 'absent' },
    anonymous: {},
  };
  const contexts = Object.entries(users).map(([name, user]) => ({ name, user, cluster: { server: 'https://k.test' } }));
  await scratch.write('home/.kube/config', kubeconfigText(...contexts).replaceAll(': me.pem', ': ../../me.pem'));

  const json = succeeded(await scratch.cli(['list', '-o', 'json'])).stdout;
  const rows = JSON.parse(json).contexts.map(({ name, method, identity, expiresAt, expiry, renews, storedSecret }) => {
    const days = expiresAt && Math.round((Date.parse(expiresAt) - Date.now()) / DAY);
    return [name, method, identity, days, expiry, renews, storedSecret];
  });
  const _ = undefined;
  expect(rows).toEqual([
    ['gone', 'certificate', 'a\u001b[31m', -1, 'expired', false, true],
    ['soon', 'certificate', 'system:admin', 3, 'expiring', false, true],
    ['no-refresh', 'auth-provider', 'a@b.test', 5, _, false, true],
    ['jwt', 'token', 'system:serviceaccount:shop:ci', 20, _, false, true],
    ['files', 'certificate', 'kubernetes-admin', 200, _, false, false],
    ['broken', 'unknown', _, null, _, false, false],
    ['anonymous', 'none', _, null, _, false, false],
    ['keys', 'exec', _, null, _, true, true],
    ['opaque', 'token', _, null, _, false, true],
    ['plugin', 'exec', _, null, _, true, false],
    ['refresh', 'auth-provider', 'a@b.test', null, _, true, true],
    ['sso', 'oidc', _, null, _, true, true],
  ]);
  const { stdout, stderr } = succeeded(await scratch.cli(['list']));
  expect(stdout).toMatch(/RENEWS.*\n +gone .*a\\x1b.*ago\) EXPIRED.*\n +soon .*SOON.*\n(.*\n)+\* +files /);
  expect(stderr).toMatch(/"broken": cannot read.*kubecred renew --all/s);
  expect([/hunter2|eyJ/.test(json + stdout + stderr), existsSync(scratch.path('ran'))]).toEqual([false, false]);
});

test('with no kubeconfig, the error says where it looked', async () => {
  failed(await (await testScratch()).cli(['list']), 'kubeconfig-not-found');
});

test.each([
  { commonName: 'Zoë "z", #1+/=', organizations: ['a', 'b,c', 'x'.repeat(300)] },
  { commonName: 'old', notBefore: new Date('1999-12-31T23:59:59Z'), notAfter: new Date('2050-01-01T00:00:00Z') },
])('the summary of $commonName agrees with OpenSSL, and of any part of it is nothing', async (options) => {
  const { cert } = await signCertificate(ca, options);
  const full = new X509Certificate(cert);
  const expected = { ...holderOf(full), startsAt: notBefore(full), expiresAt: notAfter(full) };
  expect(parseSummary(`# mine\r\n${cert.replaceAll('\n', '\r\n')}${ca.cert}`)).toEqual(expected);
  for (let length = 0; length < full.raw.length; length++) {
    const part = full.raw.subarray(0, length).toString('base64');
    expect(parseSummary(`-----BEGIN CERTIFICATE-----\n${part}\n-----END CERTIFICATE-----`)).toBeUndefined();
  }
});
