import { expect, test } from 'vitest';
import { Secret } from '../../src/core/secret.js';
import { findExpiry } from '../../src/credentials/expiry.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';

const DAY = 86_400_000;
const START = Date.parse('2030-01-01T00:00:00Z');
const ca = await createAuthority({ commonName: 'ca' });
const lasting = (days) =>
  signCertificate(ca, { commonName: 'me', notBefore: new Date(START), notAfter: new Date(START + days * DAY) });
const tokenLasting = (days) => {
  const claims = { iat: START / 1000, exp: (START + days * DAY) / 1000 };
  return new Secret(`e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.x`);
};
const login = (auth, renewal = 'files', context = 'prod') => ({ target: { context, auth }, method: { renewal } });
const inKubeconfig = { certificate: { cert: {} } };

test.each([
  [10, 7.9, undefined],
  [10, 8.1, 'client-certificate-expiring'],
  [365, 334, undefined],
  [365, 336, 'client-certificate-expiring'],
  [365, 365, 'client-certificate-expired'],
])('a certificate of %d days, on day %d: %s', async (days, day, code) => {
  const credential = { certificate: await lasting(days) };
  expect(findExpiry(login(inKubeconfig), credential, START + day * DAY)?.error.code).toBe(code);
});

test('the words give the moment and a command that can be pasted', async () => {
  const at = (day) => findExpiry(login({}, 'files', "o'neil"), { token: tokenLasting(10) }, START + day * DAY).line;
  expect(at(9)).toBe(
    `the token of "o'neil" expires 2030-01-11T00:00:00Z (in 1d). To renew it, or to see what will: kubecred renew 'o'\\''neil'`,
  );
  expect(at(12)).toContain('has expired: it was valid until 2030-01-11T00:00:00Z (2d ago)');
});

test('what a login or the kubelet renews is not reported, but a certificate beside it is', async () => {
  const [now, token, certificate] = [START + 8.5 * DAY, tokenLasting(10), await lasting(10)];
  expect(findExpiry(login({}, 'login'), { token, certificate }, now)).toBeUndefined();
  expect(findExpiry(login({ tokenFile: '/token' }), { token }, now)).toBeUndefined();
  expect(findExpiry(login(inKubeconfig, 'login'), { token, certificate }, now).kind).toBe('client-certificate');
});
