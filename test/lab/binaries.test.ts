import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { fetchBinaries, run, startHttpServer, stdoutOf } from '../../lab/index.js';
import { owned, testScratch } from '../support/fixtures.js';

const FOLDER = 'controller-tools/envtest';

/** A folder laid out like the envtest archive. Each "program" holds its own name. */
async function assets(names = ['etcd', 'kube-apiserver', 'kubectl']) {
  const scratch = await testScratch();
  for (const name of names) await scratch.write(`${FOLDER}/${name}`, name, 0o755);
  return scratch;
}

async function servedArchive() {
  const scratch = await assets();
  await stdoutOf(run('tar', ['-czf', 'envtest.tar.gz', FOLDER], { cwd: scratch.dir }));
  const bytes = await readFile(scratch.path('envtest.tar.gz'));
  const server = await owned(startHttpServer((_request, response) => response.end(bytes)));
  return { scratch, server, archive: { url: server.url, sha512: createHash('sha512').update(bytes).digest('hex') } };
}

test('KUBEBUILDER_ASSETS is used as it is, with no download', async () => {
  const { scratch, server, archive } = await servedArchive();
  expect(await fetchBinaries({ ...scratch.env, KUBEBUILDER_ASSETS: scratch.path(FOLDER) }, archive)).toEqual({
    etcd: scratch.path(FOLDER, 'etcd'),
    apiServer: scratch.path(FOLDER, 'kube-apiserver'),
    kubectl: scratch.path(FOLDER, 'kubectl'),
  });
  expect(server.connections()).toBe(0);
});

test('a program that KUBEBUILDER_ASSETS lacks is named', async () => {
  const scratch = await assets(['etcd', 'kubectl']);
  const env = { ...scratch.env, KUBEBUILDER_ASSETS: scratch.path(FOLDER) };
  await expect(fetchBinaries(env)).rejects.toThrow('There is no kube-apiserver in');
});

test('without conda, two first uses share one install of the archive, and later ones need no server', async () => {
  const { scratch, server, archive } = await servedArchive();
  const [first, second] = await Promise.all([fetchBinaries(scratch.env, archive), fetchBinaries(scratch.env, archive)]);
  expect(second).toEqual(first);
  expect(first.apiServer).toContain(scratch.path('home/.cache/kubecred-lab'));
  expect(await readFile(first.apiServer, 'utf8')).toBe('kube-apiserver');
  expect(first.controllerManager).toBeUndefined();
  await server.close();
  expect(await fetchBinaries(scratch.env, archive)).toEqual(first);
});

test('an archive with the wrong checksum is refused, and nothing of it is kept', async () => {
  const { scratch, archive } = await servedArchive();
  await expect(fetchBinaries(scratch.env, { ...archive, sha512: '0'.repeat(128) })).rejects.toThrow('wrong checksum');
  expect(await readdir(scratch.path('home/.cache/kubecred-lab'))).toEqual([]);
});
