// Real bind mounts, full disks and other users, each in a mount namespace of its own.
import { chmodSync, cpSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import {
  CLI,
  fetchBinaries,
  findProgram,
  kubeconfigText,
  type Scratch,
  startFakeServer,
  startOidcIssuer,
  unsignedJwt,
} from '../../lab/index.js';
import { setUp } from '../credentials/auth-provider.js';
import { NEW, offlineDesk, read } from '../issue/support.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

const REQUEST = 'kubecred request / --kubeconfig';
const MERGE = `kubecred ${NEW} --token-file token --embed --context mine --merge --out`;
const OTHER = kubeconfigText({ name: 'other', cluster: { server: 'https://other.test' }, user: { token: 'kept' } });
const SHELL_FUNCTIONS = `
  disk() { mkdir disk; mount -t tmpfs -o "size=64k,mode=755$1" none disk; }
  fill() { cat /dev/zero > disk/filler 2> /dev/null || true; }
  bind() { mkdir pod; touch pod/config; mount --bind "$1" pod/config; }
  nobody() { OPENSSL_CONF=/dev/null setpriv --reuid 65534 --regid 65534 --clear-groups bin/node cli/main.js "\${@:2}"; }`;

async function inNamespace(scratch: Scratch, script: string) {
  await scratch.link('kubecred', CLI);
  await scratch.link('kubectl', (await fetchBinaries()).kubectl);
  for (const tool of ['mount', 'setpriv', 'chown', 'stat']) await scratch.link(tool, findProgram(tool));
  // Another user may be unable to reach Node, its libraries, its OpenSSL settings and the build where they are.
  const shared = script.includes('nobody')
    ? 'mkdir bin lib; touch bin/node; mount --bind "$0" bin/node; mount --bind -o ro "${0%/*}/../lib" lib'
    : '';
  if (shared) cpSync(dirname(CLI), scratch.path('cli'), { recursive: true });
  if (shared) chmodSync(scratch.dir, 0o755);
  return scratch.run(findProgram('unshare'), [
    '--mount',
    'bash',
    '-c',
    `${SHELL_FUNCTIONS}\n${shared}\n${script}`,
    process.execPath,
  ]);
}

/** Fills a kubeconfig to the end of a page, so that it cannot grow on a full disk, or leaves `spare` bytes. */
const toPageEnd = (text: string, spare = 0) => `${text}${'#'.repeat(4095 - spare - (text.length % 4096))}\n`;

describeNeeding(['mounts'], 'an OIDC refresh', () => {
  test.each([
    ['a bind-mounted file', 'mkdir disk; cp real disk/config; bind disk/config', 'pod/config'],
    ['a file that is mounted from another disk', 'disk; cp real disk/config; bind disk/config', 'pod/config'],
    ['a full disk with room in the last block', 'disk; cp real disk/config; fill', 'disk/config'],
    ['a full disk behind a bind mount', 'disk; cp real disk/config; fill; bind disk/config', 'pod/config'],
  ])('saves its tokens to %s', async (_, prepare, path) => {
    const { scratch, content } = await setUp();
    const script = `${prepare}; ${REQUEST} ${path} && cp disk/config after; ls -A $(dirname ${path}) | grep -v filler > names`;
    const { stdout, stderr } = await inNamespace(scratch, script);
    expect(stderr).toBe('');
    const token = JSON.parse(stdout).replace('Bearer ', '');
    const expected = content.replace('refresh-1', '"refresh-2"').replace(/id-token: .*/, `id-token: "${token}"`);
    expect([read(scratch.path('after')), read(scratch.path('names'))]).toEqual([expected, 'config\n']);
  });

  test.each([
    ['a full disk', 'disk; cp real disk/config; fill', 'disk/config', 'the disk is full'],
    ['a full disk behind a bind mount', 'disk; cp real disk/config; fill; bind disk/config', 'pod/config', 'is full'],
    ['a disk without inodes', 'disk ,nr_inodes=2; cp real disk/config', 'disk/config', 'the disk is full'],
    [
      'a read-only mount',
      'disk; cp real disk/config; bind disk/config; mount -o remount,bind,ro pod/config',
      'pod/config',
      'read-only',
    ],
  ])('spends nothing, and leaves no lock, on %s', async (_, prepare, path, reason) => {
    const { scratch, content, issuer } = await setUp();
    await scratch.write('real', toPageEnd(content));
    const script = `${prepare}; ${REQUEST} ${path}; cp disk/config after; ls -A $(dirname ${path}) | grep -v filler`;
    const { stdout, stderr } = await inNamespace(scratch, script);
    expect(stderr).toMatch(new RegExp(`${reason}.*\\[file-unwritable\\]`));
    expect([issuer.refreshes(), read(scratch.path('after')), stdout]).toEqual([0, toPageEnd(content), 'config\n']);
  });

  test.each([
    ['its own disk', '', 'disk/config'],
    ['the disk behind a bind mount', 'bind disk/config', 'pod/config'],
  ])('saves a large token although %s fills up meanwhile', async (_, prepare, path) => {
    const token = unsignedJwt({ groups: 'x'.repeat(6000) }, 3600);
    const idToken = async () => {
      await scratch.run('sh', ['-c', 'echo > spent; until [ -e filled ]; do sleep 0.05; done']);
      return token;
    };
    const { scratch } = await setUp({ issuer: startOidcIssuer({ idToken }) });
    const script = `disk ,size=256k; cp real disk/config; ${prepare}
      ${REQUEST} ${path} & until [ -e spent ]; do sleep 0.05; done; fill; touch filled; wait; cp disk/config after`;
    expect((await inNamespace(scratch, script)).stderr).toBe('');
    expect(read(scratch.path('after'))).toContain(`"${token}"`);
  });

  test('saves the refresh token alone if the ID token does not fit', async () => {
    const token = unsignedJwt({ groups: 'x'.repeat(6000) }, 3600);
    const { scratch } = await setUp({ issuer: startOidcIssuer({ idToken: () => token }) });
    const { stdout } = await inNamespace(
      scratch,
      `disk; cp real disk/config; fill; ${REQUEST} disk/config; cp disk/config after`,
    );
    expect(stdout).toContain(token);
    expect(read(scratch.path('after'))).toMatch(/id-token: ""\n *refresh-token: "refresh-2"\nunknown: 007\n$/);
  });
});

describeNeeding(['mounts'], 'other writers', () => {
  test('a merge and a repair reach a bind-mounted file', async () => {
    const { scratch } = await offlineDesk();
    const file = await scratch.write('real', OTHER.replace('token:', 'tokn:'));
    await inNamespace(
      scratch,
      `bind real; kubecred doctor --offline --fix --yes --kubeconfig pod/config; ${MERGE} pod/config`,
    );
    expect(read(file)).toMatch(/token: kept[^]*the-token-1/);
  });

  test('a merge that does not fit leaves the kubeconfig whole, and kubectl can still write', async () => {
    const { scratch } = await offlineDesk();
    await scratch.write('real', toPageEnd(OTHER, 100));
    const script = `disk; cp real disk/config; fill; ${MERGE} disk/config; cp disk/config after
      kubectl --kubeconfig disk/config config use-context other`;
    const { code, stderr } = await inNamespace(scratch, script);
    expect(stderr).toContain('the disk is full');
    expect([code, read(scratch.path('after'))]).toEqual([0, toPageEnd(OTHER, 100)]);
  });

  test('nothing is issued for a full disk', async () => {
    const { scratch } = await offlineDesk();
    const methods = [];
    const server = await owned(
      startFakeServer((request, response) => (methods.push(request.method), response.writeHead(404).end())),
    );
    await scratch.write('home/.kube/config', kubeconfigText({ cluster: server.cluster, user: { token: 'admin' } }));
    const { stderr } = await inNamespace(scratch, 'disk; fill; kubecred issue serviceaccount ci --out disk/new/config');
    expect(stderr).toContain('the disk is full');
    expect(methods).not.toContain('POST');
  });

  test.each([
    ["root keeps a user's file that user's", 'chown 65534:65534 kube/config', MERGE, '65534:65534 600'],
    [
      "a user keeps root's shared file root's",
      'chown 0:65534 kube/config; chmod 660 kube/config',
      `nobody ${MERGE}`,
      '0:65534 660',
    ],
    [
      'a user writes through a link into a closed directory',
      'mkdir closed; chown 65534 kube/config; mv kube/config closed; ln -s ../closed/config kube',
      `nobody ${MERGE}`,
      '65534:0 600',
    ],
  ])('%s', async (_, prepare, command, expected) => {
    const { scratch } = await offlineDesk();
    const file = await scratch.write('kube/config', OTHER);
    const script = `chown 65534 kube token ca.crt; ${prepare}; ${command} kube/config && stat -L -c '%u:%g %a' kube/config`;
    const { stdout, stderr } = await inNamespace(scratch, script);
    expect(stdout, stderr).toBe(`${expected}\n`);
    expect(read(file)).toContain('the-token-1');
  });

  test.each([
    ['a file with mode 0400', 'chmod 400 kube/config', `nobody ${MERGE}`, 'permission denied'],
    ["another user's file in a shared directory", 'chown 0 kube; chmod 1777 kube', MERGE, 'belongs to another user'],
  ])('%s is not replaced', async (_, prepare, command, reason) => {
    const { scratch } = await offlineDesk();
    const file = await scratch.write('kube/config', OTHER);
    const { stderr } = await inNamespace(
      scratch,
      `chown -R 65534 kube token ca.crt; ${prepare}; ${command} kube/config`,
    );
    expect(stderr).toContain(reason);
    expect(read(file)).toBe(OTHER);
  });
});
