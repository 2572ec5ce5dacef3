import { cp, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createScratch, run, stdoutOf } from '../../lab/index.js';
import { ROOT } from '../support/examples.js';
import { useCluster } from '../support/fixtures.js';

const INSTALL_TIMEOUT_MS = 300_000;
const cluster = useCluster();
const scratch = await createScratch();
afterAll(() => scratch.remove());

// npm alone keeps the real environment, for its registry settings and its cache.
const tool = (command, args, cwd) =>
  stdoutOf(run(command, args, { cwd, env: process.env, timeoutMs: INSTALL_TIMEOUT_MS }));
const install = (args, cwd) => tool('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...args], cwd);

// A repository of the work tree as it stands, so that no build disturbs the dist that other tests are running.
const source = scratch.path('source');
beforeAll(async () => {
  const files = await tool('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], ROOT);
  const deleted = (await tool('git', ['ls-files', '-z', '--deleted'], ROOT)).split('\0');
  for (const file of files.split('\0')) if (!deleted.includes(file)) await cp(ROOT + file, `${source}/${file}`);
  const commit = [
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@invalid',
    '-c',
    'commit.gpgsign=false',
    'commit',
    '-qm',
    'Snapshot',
  ];
  for (const args of [['init', '-q'], ['add', '.'], commit]) await tool('git', args, source);
});

const PROGRAM = `import { connect, diagnose, KubecredError } from 'kubecred';
const kube = await connect();
const response: Response = await kube.fetch('/api/v1/namespaces/default');
const failure: unknown = await connect({ context: 'absent' }).catch((error: unknown) => error);
console.log(response.status, (await diagnose()).ok, failure instanceof KubecredError && failure.fix !== '');
await kube.close();
`;

async function packed() {
  await tool('npm', ['pack', '--prefer-offline', '--pack-destination', scratch.dir], source);
  return scratch.path(`kubecred-${JSON.parse(await readFile(`${source}/package.json`, 'utf8')).version}.tgz`);
}

test.each([
  ['npm pack', packed],
  ['a git URL', async () => `git+file://${source}`],
])(
  'installed from %s, the CLI and the typed library reach the cluster',
  async (name, specifier) => {
    const cwd = dirname(await scratch.write(`${name}/package.json`, '{"type":"module"}'));
    await install([await specifier(), '@types/node@20'], cwd);
    const options = { cwd, env: { KUBECONFIG: cluster.kubeconfig } };
    const cli = (bin, ...args) => stdoutOf(scratch.run(`${cwd}/node_modules/.bin/${bin}`, args, options));
    expect(await cli('kubecred', 'request', '/api/v1/namespaces/default')).toContain('"name":"default"');
    expect(await cli('kubectl-cred', 'issue', 'serviceaccount', 'installed')).toContain('kind: Config');

    await scratch.write(`${name}/main.ts`, PROGRAM);
    await tool(`${ROOT}node_modules/.bin/tsc`, ['--strict', '--module', 'nodenext', '--types', 'node', 'main.ts'], cwd);
    expect(await stdoutOf(scratch.run('node', ['main.js'], options))).toBe('200 true true\n');

    const adapter =
      "import('kubecred/client-node').then((m) => m.createKubeConfig()).catch((e) => console.log(e.code))";
    expect(await stdoutOf(scratch.run('node', ['-e', adapter], options))).toBe('client-node-missing\n');
  },
  INSTALL_TIMEOUT_MS,
);
