import { randomBytes } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import {
  CLI,
  type Cluster,
  createScratch,
  kubeconfigText,
  run,
  type Scratch,
  startCluster,
  stdoutOf,
} from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { type Figure, formatMs, interleave, OWN_PEAK_KIB } from '../measure.js';

const BARE = `const { readFileSync } = require('node:fs');
const { get } = require('node:https');
const headers = { authorization: 'Bearer ' + readFileSync('token', 'utf8') };
get(process.argv[2] + '/version', { ca: readFileSync('ca.crt'), headers, agent: false }, (response) => response.pipe(process.stdout));`;

const REPORT_PEAK = `process.on('exit', () => console.error(${OWN_PEAK_KIB}));`;

/** Each context is the size of one with RSA certificates, 5 kB. The last is the one in use. */
function manyContexts(count: number, cluster: Cluster): string {
  const data = (bytes: number): string => randomBytes(bytes).toString('base64');
  const others = Array.from({ length: count - 1 }, (_, index) => ({
    name: `cluster-${index}`,
    cluster: { server: `https://cluster-${index}.invalid`, 'certificate-authority-data': data(1000) },
    user: { 'client-certificate-data': data(1000), 'client-key-data': data(1500) },
  }));
  const text = kubeconfigText(...others, { cluster: cluster.cluster, user: { token: cluster.staticTokens.admin } });
  return text.replace(/^current-context: .*/m, 'current-context: lab');
}

/** Installs the package as it is built, and returns its command. */
async function install(scratch: Scratch): Promise<string> {
  const npm = (...args: string[]): Promise<string> =>
    stdoutOf(run('npm', [...args, '--ignore-scripts', '--silent'], { cwd: scratch.dir, env: process.env }));
  await scratch.write('package.json', '{}');
  const tarball = await npm('pack', fileURLToPath(new URL('../..', import.meta.url)));
  await npm('install', '--offline', '--no-audit', scratch.path(tarball.trim()));
  return scratch.path('node_modules/.bin/kubecred');
}

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const [cluster, scratch] = [await startCluster(), await createScratch()];
    teardown.defer(() => Promise.all([cluster.stop(), scratch.remove()]));
    await scratch.write('token', cluster.staticTokens.admin);
    await scratch.write('ca.crt', cluster.ca.cert);
    await scratch.write('bare.cjs', `#!/usr/bin/env node\n${BARE}`, 0o700);
    const installed = await install(scratch);
    for (const count of [1, 500, 5000]) await scratch.write(`${count}.yaml`, manyContexts(count, cluster));
    const args = (count: number): string[] => ['request', '/version', '--kubeconfig', `${count}.yaml`];
    const ours = (count: number) => (): Promise<string> => stdoutOf(scratch.cli(args(count)));

    const start = await interleave(41, {
      ours: () => stdoutOf(scratch.run(installed, args(1))),
      bare: () => stdoutOf(scratch.run(scratch.path('bare.cjs'), [cluster.server])),
    });
    const large = await interleave(7, {
      of500: ours(500),
      of5000: ours(5000),
      kubectl: () => stdoutOf(cluster.kubectl(['get', '--raw', '/version'], { kubeconfig: scratch.path('5000.yaml') })),
    });
    const peak = await scratch.run('node', [
      '--require',
      await scratch.write('peak.cjs', REPORT_PEAK),
      CLI,
      ...args(5000),
    ]);
    const megabytes = ((await stat(scratch.path('5000.yaml'))).size / 1e6).toFixed(0);
    await teardown.run();
    return [
      {
        name: 'request /version from an installed package, whole process, time against a bare node:https script',
        value: start.ours / start.bare,
        atMost: 1.35,
        detail: `${formatMs(start.ours)} and ${formatMs(start.bare)}`,
      },
      {
        name: `with 5,000 contexts (${megabytes} MB), time against kubectl get --raw`,
        value: large.of5000 / large.kubectl,
        atMost: 1,
        detail: `${formatMs(large.of5000)} and ${formatMs(large.kubectl)}`,
      },
      { name: 'with 5,000 contexts, peak memory', value: (Number(peak.stderr) * 1024) / 1e6, unit: 'MB', atMost: 300 },
      {
        name: 'time with 5,000 contexts against 500',
        value: large.of5000 / large.of500,
        atMost: 10,
        detail: `${formatMs(large.of5000)} and ${formatMs(large.of500)}`,
      },
    ];
  });
}
