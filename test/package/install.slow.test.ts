import { appendFile, cp, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createScratch, fetchTool, run, stdoutOf } from '../../lab/index.js';
import { ROOT } from '../support/examples.js';
import { useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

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
import { aks } from 'kubecred/aks';
import { eks } from 'kubecred/eks';
import { gke } from 'kubecred/gke';
const clouds = [eks({ cluster: 'shop' }), gke(), aks()];
const kube = await connect(process.env.CLOUD ? { credentials: clouds[0] } : {});
const response: Response = await kube.fetch('/api/v1/namespaces/default');
const failure: unknown = await connect({ context: 'absent' }).catch((error: unknown) => error);
console.log(response.status, (await diagnose()).ok, failure instanceof KubecredError && failure.fix !== '');
await kube.close();
`;

let tarball;
const packed = () => (tarball ??= pack());

async function pack() {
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
      "import('kubecred/client-node').then((m) => m.createKubeConfig()).catch((e) => console.log('[%s]', e.code))";
    expect(await stdoutOf(scratch.run('node', ['-e', adapter], options))).toBe('[client-node-missing]\n');
  },
  INSTALL_TIMEOUT_MS,
);

/** A project of its own, with the package and these others installed. */
async function project(name, ...packages) {
  const cwd = dirname(await scratch.write(`${name}/package.json`, '{}'));
  await install([await packed(), ...packages], cwd);
  const env = {
    KUBECONFIG: cluster.kubeconfig,
    DENO_NO_UPDATE_CHECK: '1',
    DO_NOT_TRACK: '1',
    CA: cluster.ca.certFile,
    CA_KEY: cluster.ca.keyFile,
  };
  return {
    cwd,
    write: (file, text) => scratch.write(`${name}/${file}`, text),
    run: (command, ...args) => scratch.run(command, args, { cwd, env }),
    print: (command, ...args) => stdoutOf(scratch.run(command, args, { cwd, env })),
  };
}

/** It reaches the parts that are loaded on demand: the client, doctor, YAML editing, X.509 and the signer for AWS. */
const MAIN_JOB = `async function job({ connect, diagnose, issueUser, KubecredError }, { eks }) {
  const kube = await connect();
  const { status } = await kube.fetch('/version');
  const { value } = await kube.watch('/api/v1/namespaces').next();
  await kube.close();
  const { username } = await issueUser({ name: 'ada', caCert: process.env.CA, caKey: process.env.CA_KEY });
  const failure = await connect({ context: 'absent' }).catch((error) => error);
  const env = { AWS_ACCESS_KEY_ID: 'made-up', AWS_SECRET_ACCESS_KEY: 'made-up', AWS_EC2_METADATA_DISABLED: 'true' };
  const { token } = await eks({ cluster: 'shop', region: 'eu-west-1', host: { env } })({ signal: AbortSignal.timeout(60000) });
  return [status, value.type, username, token.split('.')[0], (await diagnose()).ok, failure instanceof KubecredError].join(' ');
}`;
const DONE = '200 ADDED ada k8s-aws-v1 true true';
const AS_MODULE = `import * as kubecred from 'kubecred'; import * as cloud from 'kubecred/eks'; ${MAIN_JOB} job(kubecred, cloud).then(console.log);`;
const AS_COMMONJS = `${MAIN_JOB} job(require('kubecred'), require('kubecred/eks')).then(console.log);`;

describe('with --legacy-peer-deps', { timeout: INSTALL_TIMEOUT_MS }, () => {
  let plain;
  beforeAll(async () => void (plain = await project('plain', '--legacy-peer-deps')), INSTALL_TIMEOUT_MS);

  test('it takes under 30 MB on disk', async () => {
    expect(Number.parseInt(await tool('du', ['-sk', 'node_modules'], plain.cwd), 10)).toBeLessThan(30e6 / 1024);
  });

  test('the library loads the installed copy of a dependency, which a user can audit and override', async () => {
    const { cwd, print } = await project('overridden');
    await appendFile(`${cwd}/node_modules/js-yaml/dist/js-yaml.mjs`, "\nconsole.log('installed copy');");
    expect(await print('node', '-e', "require('kubecred').connect()")).toBe('installed copy\n');
  });

  test('require works', async () => {
    expect(await plain.print('node', await plain.write('main.cjs', AS_COMMONJS))).toBe(`${DONE}\n`);
  });

  test.each([
    ['esm', 'mjs', AS_MODULE],
    ['cjs', 'cjs', AS_MODULE],
    ['cjs', 'cjs', AS_COMMONJS],
  ])('an esbuild bundle as %s works away from node_modules (%#)', async (format, extension, code) => {
    const outfile = scratch.path(`bundle.${extension}`);
    const flags = ['--bundle', '--platform=node', `--format=${format}`, `--outfile=${outfile}`];
    await tool(`${ROOT}node_modules/.bin/esbuild`, [await plain.write('entry.js', code), ...flags], plain.cwd);
    expect(await plain.print('node', outfile)).toBe(`${DONE}\n`);
  });
});

test('Jest 29 can require it, with no configuration', { timeout: INSTALL_TIMEOUT_MS }, async () => {
  const { write, run } = await project('jest', 'jest@29');
  await write(
    'a.test.js',
    `${MAIN_JOB} test('job', async () => expect(await job(require('kubecred'), require('kubecred/eks'))).toBe('${DONE}'), 60000);`,
  );
  const { code, stderr } = await run('node', 'node_modules/jest/bin/jest.js');
  expect(code, stderr).toBe(0);
});

test('it installs beside client-node 0.22, which only the adapter refuses', {
  timeout: INSTALL_TIMEOUT_MS,
}, async () => {
  const { print, write } = await project('old', '@kubernetes/client-node@0.22');
  expect(await print('node', await write('main.cjs', AS_COMMONJS))).toBe(`${DONE}\n`);
  const adapter = "require('kubecred/client-node').createKubeConfig().catch((error) => console.log(error.code))";
  expect(await print('node', '-e', adapter)).toBe('client-node-unsupported\n');
});

const WITH_ADAPTER = `import { CoreV1Api, Watch } from '@kubernetes/client-node';
import { createKubeConfig } from 'kubecred/client-node';
import { connect } from 'kubecred';
const kube = await connect();
const kubeConfig = await createKubeConfig(kube);
const { kind } = await kubeConfig.makeApiClient(CoreV1Api).listNamespace();
const type = await new Promise((resolve, reject) => new Watch(kubeConfig).watch('/api/v1/namespaces', {}, resolve, reject));
console.log(kind, type);
await kube.close();`;

// Bun's own build. conda-forge's is older than the first whose node:http can use a connection that it is given.
const BUN = `@oven/bun-${process.platform}-${process.arch === 'arm64' ? 'aarch64' : process.arch}`;

describeNeeding(['conda'], 'on another runtime', () => {
  describe.each(['1.4', '2'])('with client-node %s', { timeout: INSTALL_TIMEOUT_MS }, (release) => {
    let own;
    const start = () => project(`runtimes-${release}`, `@kubernetes/client-node@${release}`, BUN);
    beforeAll(async () => void (own = await start()), INSTALL_TIMEOUT_MS);

    test.each([
      ['bun', ['--no-install']],
      ['deno', ['run', '--allow-all', '--cached-only']],
    ])('%s runs the library and the adapter', async (name, flags) => {
      const runtime = name === 'bun' ? `${own.cwd}/node_modules/${BUN}/bin/bun` : await fetchTool(name);
      expect(await own.print(runtime, ...flags, await own.write('main.mjs', AS_MODULE))).toBe(`${DONE}\n`);
      expect(await own.print(runtime, ...flags, await own.write('adapter.mjs', WITH_ADAPTER))).toBe(
        'NamespaceList ADDED\n',
      );
    });
  });
});
