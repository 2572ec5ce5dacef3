import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { createScratch, startCluster, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { installBesideClientNode2 } from '../client-node-2.js';
import { type Figure, formatMs, interleave, median } from '../measure.js';

// A virtual machine's speed can change by a third from one second to the next, so turns are short and many.
const READS_A_ROUND = 50;
const ROUNDS_AGAINST_BARE = 501;
const ROUNDS = 61;
const READS_AT_ONCE = 100;

// A process for each, or the garbage and the idle sockets that one leaves would be cleared in the other's time.
const READER = `
import { createInterface } from 'node:readline';
import { CoreV1Api, KubeConfig } from '@kubernetes/client-node';
import { createKubeConfig } from 'kubecred/client-node';
import { createBareClient } from './bare-http2.mjs';
const side = process.argv[2];
function loadPlain() {
  const config = new KubeConfig();
  config.loadFromDefault();
  return config;
}
const plain = loadPlain();
async function open() {
  if (side === 'bare') {
    const { server, caData } = plain.getCurrentCluster();
    const { get, close } = createBareClient(server, atob(caData), plain.getCurrentUser().token);
    return { read: () => get('/api/v1/namespaces/default'), close };
  }
  const config = side === 'ours' ? await createKubeConfig() : loadPlain();
  const api = config.makeApiClient(CoreV1Api);
  return { read: () => api.readNamespace({ name: 'default' }), close: () => config.close?.() };
}
const warm = await open();
for await (const line of createInterface(process.stdin)) {
  if (line === 'in turn') for (let count = 0; count < ${READS_A_ROUND}; count++) await warm.read();
  else {
    const cold = await open();
    await Promise.all(Array.from({ length: ${READS_AT_ONCE} }, cold.read));
    await cold.close();
  }
  console.log('done');
}`;

const IMPORTS = {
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
    const [connected = NaN, theirImport = NaN] = imports.map(({ times }) => median(times));
    const script = await scratch.write('reader.mjs', READER);
    const bareClient = fileURLToPath(new URL('../bare-http2.ts', import.meta.url));
    await build({ entryPoints: [bareClient], outfile: scratch.path('bare-http2.mjs') });
    const startReader = (side: string): ((work: string) => () => Promise<unknown>) => {
      const reader = scratch.start(node, [script, side], { env, timeoutMs: 0 });
      teardown.defer(() => reader.stop());
      const died = stdoutOf(reader.result);
      died.catch(() => {});
      return (work) => () => {
        reader.child.stdin.write(`${work}\n`);
        return Promise.race([once(reader.child.stdout, 'data'), died]);
      };
    };
    const [ours, theirs, bare] = [startReader('ours'), startReader('theirs'), startReader('bare')];
    const inTurn = await interleave(ROUNDS_AGAINST_BARE, { ours: ours('in turn'), bare: bare('in turn') });
    const plain = await interleave(ROUNDS, { ours: ours('in turn'), theirs: theirs('in turn') });
    const atOnce = await interleave(ROUNDS, {
      ours: ours('at once'),
      theirs: theirs('at once'),
      bare: bare('at once'),
    });
    const rate = (ms: number): string => ((READS_A_ROUND * 1000) / ms).toFixed(0);
    await teardown.run();
    return [
      {
        name: 'reads in turn, rate of the adapter against a bare node:http2 client',
        value: inTurn.bare / inTurn.ours,
        atLeast: 0.86,
        detail: `${rate(inTurn.ours)} and ${rate(inTurn.bare)} requests/s on Node ${version}`,
      },
      // The API server limits the adapter's rate, so this ratio depends on the machine and has no target.
      {
        name: 'reads in turn, rate of the adapter against plain client-node 2',
        value: plain.theirs / plain.ours,
        detail: `${rate(plain.ours)} and ${rate(plain.theirs)} requests/s`,
      },
      {
        name: `${READS_AT_ONCE} reads at once from cold, rate of the adapter against plain client-node 2`,
        value: atOnce.theirs / atOnce.ours,
        atLeast: 5,
        detail: `${formatMs(atOnce.ours)} and ${formatMs(atOnce.theirs)}; the bare client takes ${formatMs(atOnce.bare)}`,
      },
      {
        name: 'import and the first connect(), which loads the client, against importing client-node 2',
        value: connected / theirImport,
        atMost: 0.35,
        detail: `${formatMs(connected)} and ${formatMs(theirImport)} on Node ${version}`,
      },
    ];
  });
}
