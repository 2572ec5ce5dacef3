// Each case is put to kubectl too, in a sandbox whose /etc/ssl and /etc/pki are the test's own.
import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLI, fetchBinaries, findProgram, kubeconfigText, startFakeServer } from '../../lab/index.js';
import { createAuthority } from '../../src/pki/create.js';
import { owned, testScratch } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

const BUNDLE = 'ssl/certs/ca-certificates.crt';

describeNeeding(['bubblewrap'], "the system's roots", () => {
  const authorities = Promise.all(['corp', 'other'].map((commonName) => createAuthority({ commonName })));

  test.each([
    ['any file of /etc/ssl/certs', 'ssl/certs/corp.pem', {}, true],
    ['that file, when only SSL_CERT_FILE is set', 'ssl/certs/corp.pem', { SSL_CERT_FILE: 'other.pem' }, true],
    ['that file, when SSL_CERT_DIR is set', 'ssl/certs/corp.pem', { SSL_CERT_DIR: 'absent' }, false],
    ['the bundle, when only SSL_CERT_DIR is set', BUNDLE, { SSL_CERT_DIR: 'absent' }, true],
    ['the bundle, when both are set', BUNDLE, { SSL_CERT_FILE: 'other.pem', SSL_CERT_DIR: 'absent' }, false],
    ['a later bundle, when an earlier one exists', 'ssl/cert.pem', {}, false],
    ['SSL_CERT_FILE', 'own/corp.pem', { SSL_CERT_FILE: 'own/corp.pem' }, true],
    ['the second folder of SSL_CERT_DIR', 'own/corp.txt', { SSL_CERT_DIR: 'absent:own' }, true],
    ['a folder below SSL_CERT_DIR', 'own/below/corp.pem', { SSL_CERT_DIR: 'own' }, false],
  ])('a CA in %s', async (_, file, env, isTrusted) => {
    const [[authority, other], scratch] = [await authorities, await testScratch()];
    const server = await owned(startFakeServer((_request, response) => response.end('{}'), { authority }));
    for (const name of ['other.pem', BUNDLE]) await scratch.write(name, other.cert);
    await scratch.write(file, authority.cert);
    await scratch.write('home/.kube/config', kubeconfigText({ cluster: { server: server.url }, user: { token: 't' } }));
    const sandbox = ['--dev-bind', '/', '/', '--bind', scratch.path('ssl'), '/etc/ssl'];
    if (existsSync('/etc/pki')) sandbox.push('--tmpfs', '/etc/pki');
    const run = async (...command) => {
      const { code, stderr } = await scratch.run(findProgram('bwrap'), [...sandbox, ...command, '/version'], { env });
      return code === 0 || (/unknown.authority/.test(stderr) ? false : stderr);
    };
    const { kubectl } = await fetchBinaries();
    expect([await run(kubectl, 'get', '--raw'), await run(process.execPath, CLI, 'request')]).toEqual([
      isTrusted,
      isTrusted,
    ]);
  });
});
