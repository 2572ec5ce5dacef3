import https from 'node:https';
import { startCluster } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import type * as Library from '../../src/index.js';
import { type Figure, interleave } from '../measure.js';

const REQUESTS = 300;
const PATHS = ['/api/v1/namespaces/default', '/version'];

function repeat(work: () => Promise<unknown>): () => Promise<void> {
  return async () => {
    for (let count = 0; count < REQUESTS; count++) await work();
  };
}

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const cluster = await startCluster();
    teardown.defer(() => cluster.stop());
    const token = cluster.staticTokens.admin;
    const { connect }: typeof Library = await import(new URL('../../dist/lib/index.js', import.meta.url).href);
    const kube = await connect({ kubeconfig: await cluster.writeKubeconfig({ user: { token } }) });
    teardown.defer(() => kube.close());
    const agent = new https.Agent({ keepAlive: true, ca: cluster.ca.cert });
    teardown.defer(() => agent.destroy());
    const bareGet = (path: string): Promise<unknown> =>
      new Promise((resolve, reject) => {
        const request = https.get(
          cluster.server + path,
          { agent, headers: { authorization: `Bearer ${token}` } },
          (response) => {
            let body = '';
            response
              .on('data', (chunk: Buffer) => (body += chunk.toString()))
              .on('end', () => resolve(JSON.parse(body)));
          },
        );
        request.on('error', reject);
      });

    const figures: Figure[] = [];
    for (const path of PATHS) {
      const { ours, bare } = await interleave(21, {
        ours: repeat(async () => (await kube.fetch(path)).json()),
        bare: repeat(() => bareGet(path)),
      });
      const rate = (ms: number): string => ((REQUESTS * 1000) / ms).toFixed(0);
      const name = `${path}, rate of fetch against a bare keep-alive node:https loop`;
      figures.push({ name, value: bare / ours, atLeast: 0.7, detail: `${rate(ours)} and ${rate(bare)} requests/s` });
    }
    await teardown.run();
    return figures;
  });
}
