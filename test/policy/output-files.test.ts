// The files of --audit and --learn.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fetchBinaries } from '../../lab/index.js';
import { loadRules, parseRules } from '../../src/kube/rules-file.js';
import { echoServer, furnish } from '../gateway/support.js';
import { readerScratch } from '../support/examples.js';
import { createRolesFile } from '../../src/gateway/policy/roles-file.js';
import { testScratch } from '../support/fixtures.js';
import { namespace, role, yamlOf } from './support.js';

const SHOP = '/api/v1/namespaces/shop';
const ROLES = yamlOf(role('shop', { resources: ['services'], verbs: ['get'] }));

async function shell() {
  const [scratch, { cluster }, { kubectl }] = await Promise.all([readerScratch(), echoServer(), fetchBinaries()]);
  await furnish(scratch, { cluster, user: { token: 'sample-secret' } });
  return {
    scratch,
    get: (name) => `${kubectl} get --raw ${SHOP}/${name} >/dev/null`,
    sh: (line) => scratch.run('sh', ['-c', line]),
    read: (name) => readFileSync(scratch.path(name), 'utf8'),
  };
}

test('a file of another kind is refused, and is not changed or quoted', async () => {
  const { scratch, sh, read } = await shell();
  await scratch.write('roles', ROLES);
  await scratch.write('mixed', `${ROLES}---\n${yamlOf(namespace('shop'))}`);
  await scratch.write('notes', '# to do\n');
  await scratch.write('other.jsonl', '{"level":"info"}\n');
  for (const [flag, file] of [
    ['--learn', 'home/.kube/config'],
    ['--learn', 'mixed'],
    ['--learn', 'notes'],
    ['--audit', 'home/.kube/config'],
    ['--audit', 'roles'],
    ['--audit', 'other.jsonl'],
  ]) {
    const before = read(file);
    const { code, stdout, stderr } = await sh(`kubecred run ${flag} ${file} -- date`);
    expect([code, stdout, read(file)], stderr).toEqual([1, '', before]);
    expect(stderr).toContain('holds something other than');
    expect(stderr).not.toContain('sample-secret');
  }
});

test('--audit continues its own file, on a new line if the last was cut short', async () => {
  const { scratch, sh, get, read } = await shell();
  const cut = '{"kind":"Event","apiVersion":"audit.k8s.io/v1","lev';
  await scratch.write('audit', cut);
  await sh(`kubecred run --audit audit -- ${get('pods/a')}; kubecred run --audit audit -- ${get('pods/b')}`);
  const [first, ...rest] = read('audit').trimEnd().split('\n');
  expect([first, ...rest.map((line) => JSON.parse(line).objectRef.name)]).toEqual([cut, 'a', 'b']);
});

test.each([
  ['/dev/stdout', '>job.log'],
  ['job.log', '>job.log'],
  ['/dev/fd/7', '>job.log 7>&1'],
  // A child of Node has sockets for its streams.
  ['/dev/stderr', '>&2'],
])("--audit %s %s keeps every line, and the command's own", async (file, redirection) => {
  const { sh, get, read } = await shell();
  const { stderr } = await sh(
    `kubecred run --audit ${file} -- sh -c 'echo before; ${get('pods/a')}; echo after' ${redirection}`,
  );
  expect(file === '/dev/stderr' ? stderr : read('job.log')).toMatch(/^before\n\{.*"name":"a".*\}\nafter\n$/);
});

test('the roles for 1,001 namespaces can be read again', async () => {
  const file = (await testScratch()).path('roles');
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
  const roles = Array.from({ length: 1001 }, (_, index) => ({ name: 'learnt', namespace: `n${index}`, rules }));
  const output = createRolesFile(file);
  output.write(roles, []);
  output.close();
  expect(await loadRules(file)).toEqual(roles);
});

test('a failed run keeps the roles learnt before, and one that succeeds replaces them', async () => {
  const { scratch, sh, get, read } = await shell();
  await scratch.write('roles', ROLES);
  const failed = await sh(`kubecred run --learn roles -- sh -c '${get('pods/a')}; exit 3'`);
  expect([failed.code, read('roles'), failed.stderr]).toEqual([3, ROLES, expect.stringContaining('was not changed')]);
  await sh(`kubecred run --learn roles -- ${get('pods/a')}`);
  expect(parseRules(read('roles'), 'roles')).toMatchObject([{ rules: [{ resources: ['pods'] }] }]);
});

test('--learn /dev/stdout follows the output of the command', async () => {
  const { sh, get, read } = await shell();
  await sh(`kubecred run --learn /dev/stdout -- sh -c 'echo before; ${get('pods/a')}' >job.log`);
  expect(read('job.log')).toMatch(/^before\n# The rights[^]*- pods\n/);
});

test('the hint for a dry run reaches the command', async () => {
  const { sh } = await shell();
  const { stderr } = await sh(
    `kubecred run --read-only --no-isolate -- kubectl delete --raw '${SHOP}/pods/a?dryRun=All'`,
  );
  expect(stderr).toContain('also allows a real delete');
});
