import { once } from 'node:events';
import { createScratch, startCluster, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { installBesideClientNode2 } from '../client-node-2.js';
import { type Figure, formatMs, interleave, median } from '../measure.js';

const READS_A_ROUND = 200;

// A process for each, or the garbage and the idle sockets that one leaves would be cleared in the other's time.
const READER = `
import { CoreV1Api, KubeConfig } from '@kubernetes/client-node';
import { createKubeConfig } from 'kubecred/client-node';
const config = process.argv[2] === 'ours' ? await createKubeConfig() : new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
for await (const _ of process.stdin) {
  for (let count = 0; count < ${READS_A_ROUND}; count++) await api.readNamespace({ name: 'default' });
  console.log('done');
}`;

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
    const script = await scratch.write('reader.mjs', READER);
    const startReader = (side: string): (() => Promise<unknown>) => {
      const reader = scratch.start(node, [script, side], { env, timeoutMs: 0 });
      teardown.defer(() => reader.stop());
      const died = stdoutOf(reader.result);
      died.catch(() => {});
      return () => {
        reader.child.stdin.write('\n');
        return Promise.race([once(reader.child.stdout, 'data'), died]);
      };
    };
    const ms = await interleave(15, { ours: startReader('ours'), theirs: startReader('theirs') });
    const [ours, theirs] = [(READS_A_ROUND * 1000) / ms.ours, (READS_A_ROUND * 1000) / ms.theirs];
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
