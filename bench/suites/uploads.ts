import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { createScratch, kubeconfigText, startFakeServer, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import type * as Library from '../../src/index.js';
import { type Figure, peakMegabytes } from '../measure.js';

const UPLOADS = 60;
const BODY = 'x'.repeat(7 * 1024 * 1024);

/** A real API server refuses a body this large, so a fake one takes them, and is slow to answer. */
export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const server = await startFakeServer(
      async (request, response) => {
        let size = 0;
        await finished(request.on('data', (chunk: Buffer) => (size += chunk.length)));
        await sleep(1000);
        response.end(String(size));
      },
      { http2: {} },
    );
    teardown.defer(() => server.close());
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    await scratch.write('home/.kube/config', kubeconfigText({ cluster: server.cluster, user: { token: 'sample' } }));
    teardown.defer(() => scratch.cli(['agent', 'stop']));
    await stdoutOf(scratch.cli(['agent', 'start']));
    const { pid, kubeconfigs } = JSON.parse(await stdoutOf(scratch.cli(['agent', 'status', '-o', 'json'])));

    const { connect }: typeof Library = await import(new URL('../../dist/lib/index.js', import.meta.url).href);
    const kube = await connect({ kubeconfig: kubeconfigs[0], host: { env: scratch.env } });
    teardown.defer(() => kube.close());
    const upload = async (): Promise<string> => (await kube.fetch('/', { method: 'POST', body: BODY })).text();
    const sizes = await Promise.all(Array.from({ length: UPLOADS }, upload));
    if (sizes.some((size) => Number(size) !== BODY.length)) throw new Error('An upload was cut short');
    const value = await peakMegabytes(pid);
    await teardown.run();
    return [{ name: `peak memory of the agent, ${UPLOADS} uploads of 7 MiB at once`, value, unit: 'MB', atMost: 250 }];
  });
}
