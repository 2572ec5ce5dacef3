import { stat } from 'node:fs/promises';
import { CLI, createScratch, kubeconfigText, run, sendJson, startFakeServer, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { type Figure, formatMs, interleave } from '../measure.js';

/** The single executable against the npm command, on the same Node. The server answers at once, so the time is the start. */
export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const server = await startFakeServer((_request, response) => sendJson(response, 200, {}));
    teardown.defer(() => server.close());
    await scratch.write('home/.kube/config', kubeconfigText({ cluster: server.cluster, user: { token: 'any' } }));
    await stdoutOf(run('node_modules/.bin/tsx', ['scripts/package/main.ts', scratch.path('release')]));
    const binary = scratch.path('release/kubecred');

    const figures: Figure[] = [];
    for (const args of [['--version'], ['request', '/version']]) {
      const times = await interleave(61, {
        binary: () => stdoutOf(scratch.run(binary, args)),
        npm: () => stdoutOf(scratch.run(CLI, args)),
      });
      figures.push({
        name: `${args.join(' ')}, time of the executable against the npm command`,
        value: times.binary / times.npm,
        atMost: 1,
        detail: `${formatMs(times.binary)} and ${formatMs(times.npm)}`,
      });
    }
    for (const name of ['kubecred', 'kubecred-image.tar']) {
      figures.push({
        name: `size of ${name}`,
        value: (await stat(scratch.path('release', name))).size / 1e6,
        unit: 'MB',
      });
    }
    await teardown.run();
    return figures;
  });
}
