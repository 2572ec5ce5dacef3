import { createScratch, startCluster, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { installBesideClientNode2 } from '../client-node-2.js';
import { type Figure, formatMs, median } from '../measure.js';

// Both run in one process and take turns. Each round is 100 sequential reads.
const READS = `
import { CoreV1Api, KubeConfig } from '@kubernetes/client-node';
import { createKubeConfig } from 'kubecred/client-node';
const plain = new KubeConfig();
plain.loadFromDefault();
const apis = [await createKubeConfig(), plain].map((config) => config.makeApiClient(CoreV1Api));
const times = [[], []];
for (let round = 0; round < 18; round++) {
  for (const side of round % 2 ? [0, 1] : [1, 0]) {
    const started = performance.now();
    for (let count = 0; count < 100; count++) await apis[side].readNamespace({ name: 'default' });
    if (round >= 3) times[side].push(performance.now() - started);
  }
}
console.log(JSON.stringify(times));
process.exit();`;

const IMPORTS = {
  ours: "await import('kubecred')",
  connected: "await (await import('kubecred')).connect()",
  theirs: "await import('@kubernetes/client-node')",
};

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const node = await installBesideClientNode2(scratch);
    const version = (await stdoutOf(scratch.run(node, ['--version']))).trim();

    const cluster = await startCluster();
    teardown.defer(() => cluster.stop());
    const env = { KUBECONFIG: await cluster.writeKubeconfig({ user: { token: cluster.staticTokens.admin } }) };
    const imports = Object.values(IMPORTS).map((code) => ({ code, times: [] as number[] }));
    for (let round = 0; round < 15; round++) {
      for (const { code, times } of imports) {
        const timer = `const started = performance.now(); ${code}; console.log(performance.now() - started);`;
        times.push(Number(await stdoutOf(scratch.run(node, [await scratch.write('import.mjs', timer)], { env }))));
      }
    }
    const [ourImport = NaN, connected = NaN, theirImport = NaN] = imports.map(({ times }) => median(times));
    const rounds: number[][] = JSON.parse(
      await stdoutOf(scratch.run(node, [await scratch.write('reads.mjs', READS)], { env })),
    );
    const [ours = NaN, theirs = NaN] = rounds.map((times) => 100_000 / median(times));
    await teardown.run();
    return [
      {
        name: 'sequential reads, rate of the adapter against plain client-node 2',
        value: ours / theirs,
        atLeast: 4,
        detail: `${ours.toFixed(0)} and ${theirs.toFixed(0)} requests/s on Node ${version}`,
      },
      {
        name: 'import, time of kubecred against client-node 2',
        value: ourImport / theirImport,
        atMost: 0.1,
        detail: `${formatMs(ourImport)} and ${formatMs(theirImport)} on Node ${version}`,
      },
      {
        name: 'import and the first connect(), which loads the client, against importing client-node 2',
        value: connected / theirImport,
        detail: `${formatMs(connected)} and ${formatMs(theirImport)}`,
      },
    ];
  });
}
