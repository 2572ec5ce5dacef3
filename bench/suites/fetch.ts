import { startCluster, startRelay } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import type * as Library from '../../src/index.js';
import { type BareClient, createBareClient } from '../bare-http2.js';
import { type Figure, formatMs, interleave } from '../measure.js';

const READS_IN_TURN = 300;
const READS_AT_ONCE = 100;
const WATCHES = 500;
const NAMESPACE = '/api/v1/namespaces/default';

function inTurn({ get }: BareClient, path: string): () => Promise<void> {
  return async () => {
    for (let count = 0; count < READS_IN_TURN; count++) await get(path);
  };
}

function atOnce(open: () => BareClient | Promise<BareClient>): () => Promise<void> {
  return async () => {
    const { get, close } = await open();
    await Promise.all(Array.from({ length: READS_AT_ONCE }, () => get(NAMESPACE)));
    close();
  };
}

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const cluster = await startCluster();
    teardown.defer(() => cluster.stop());
    const user = { token: cluster.staticTokens.admin };
    const { connect }: typeof Library = await import(new URL('../../dist/lib/index.js', import.meta.url).href);
    const kubeconfig = await cluster.writeKubeconfig({ user });
    const openBare = (): BareClient => createBareClient(cluster.server, cluster.ca.cert, user.token);
    const openOurs = async (): Promise<BareClient> => {
      const kube = await connect({ kubeconfig });
      return { get: async (path) => (await kube.fetch(path)).json(), close: () => void kube.close() };
    };

    const figures: Figure[] = [];
    const warm = { ours: await openOurs(), bare: openBare() };
    for (const { close } of Object.values(warm)) teardown.defer(close);
    for (const path of [NAMESPACE, '/version']) {
      const { ours, bare } = await interleave(21, { ours: inTurn(warm.ours, path), bare: inTurn(warm.bare, path) });
      const rate = (ms: number): string => ((READS_IN_TURN * 1000) / ms).toFixed(0);
      const name = `${path} in turn, rate of fetch against a bare node:http2 client`;
      figures.push({ name, value: bare / ours, atLeast: 0.7, detail: `${rate(ours)} and ${rate(bare)} requests/s` });
    }

    const cold = await interleave(21, { ours: atOnce(openOurs), bare: atOnce(openBare) });
    figures.push({
      name: `${READS_AT_ONCE} reads at once from cold, rate against the same client`,
      value: cold.bare / cold.ours,
      atLeast: 0.6,
      detail: `${formatMs(cold.ours)} and ${formatMs(cold.bare)}`,
    });

    const relay = await startRelay(cluster.server);
    teardown.defer(() => relay.close());
    const watcher = await connect({ kubeconfig, server: relay.url });
    teardown.defer(() => watcher.close());
    const watch = (): Promise<Response> => watcher.fetch(`${NAMESPACE}/configmaps?watch=true`);
    const watches = await Promise.all(Array.from({ length: WATCHES }, watch));
    if (!watches.every(({ ok }) => ok)) throw new Error('A watch was refused');
    figures.push({ name: `${WATCHES} watches at once`, value: relay.connections(), unit: 'connections', atMost: 8 });
    await teardown.run();
    return figures;
  });
}
