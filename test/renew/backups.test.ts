import { existsSync, utimesSync } from 'node:fs';
import { expect, test } from 'vitest';
import { certificateUser, kubeconfigText } from '../../lab/index.js';
import { createHost } from '../../src/core/host.js';
import { keepBackup } from '../../src/credentials/backup.js';
import { createAuthority } from '../../src/pki/create.js';
import { testScratch } from '../support/fixtures.js';
import { aged, DAY, KUBEADM } from './support.js';

const jwt = (days) =>
  [{ alg: 'none' }, { exp: Math.floor((Date.now() + days * DAY) / 1000) }, {}]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');

test('a backup goes after 30 days, unless it holds a login that may work and that no later one has', async () => {
  const scratch = await testScratch();
  const ca = await createAuthority({ commonName: 'ca' });
  const [expired, valid, recent, alone] = await Promise.all(
    [-1, 5, -1, -1].map((days) => aged(ca, KUBEADM, days * DAY)),
  );
  const config = (...users) =>
    kubeconfigText(...users.map((user, index) => ({ name: `c${index}`, cluster: { server: 'https://a' }, user })));
  const plugin = { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'login' } };
  const removed = {
    'an expired pair, and a token that a later backup has': config(certificateUser(expired), { token: 'shared' }),
    'an expired certificate': expired.cert,
    'its key': expired.key.reveal(),
    'an expired token': `${jwt(-1)}\n`,
  };
  const kept = {
    'a valid certificate': valid.cert,
    'the key of a valid one': valid.key.reveal(),
    'a key with no known certificate': alone.key.reveal(),
    'a valid token': jwt(1),
    'a token with no expiry': config({ token: 'only-here' }),
    'a plugin that was removed': config(plugin),
    'a file that does not parse': `users: [ ${jwt(-1)}`,
  };
  const host = createHost({ env: scratch.env });
  const all = Object.entries({ ...removed, ...kept, 'a recent backup': recent.cert });
  const files = all.map(([name, content]) => [name, keepBackup(scratch.path(name), content, host)]);
  for (const [name, file] of files) {
    const time = new Date(Date.now() - (name === 'a recent backup' ? 29 : 31) * DAY);
    utimesSync(file, time, time);
  }
  keepBackup(scratch.path('config'), config({ token: 'shared' }), host);
  expect(files.flatMap(([name, file]) => (existsSync(file) ? [] : name))).toEqual(Object.keys(removed));
});
