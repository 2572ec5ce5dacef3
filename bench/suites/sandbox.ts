import { mkdir } from 'node:fs/promises';
import { createScratch, kubeconfigText, startFakeServer, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { formatMs, interleave, type Suite } from '../measure.js';

const ROUNDS = 40;
const CLOUD_CONTEXTS = 10;

export const measure: Suite = () =>
  withTeardown(async (teardown) => {
    const server = await startFakeServer((_request, response) => response.end());
    const { cluster } = server;
    teardown.defer(() => server.close());
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    // The plugins never run. They give the sandbox logins to find and hide.
    const clouds = Array.from({ length: CLOUD_CONTEXTS }, (_, index) => {
      const args = ['eks', 'get-token', '--cluster-name', `eks-${index}`];
      const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'aws', args };
      return { name: `eks-${index}`, cluster, user: { exec } };
    });
    const tokenFile = await scratch.write('home/keys/token', 'token');
    await scratch.write('home/.aws/config', '[default]\nregion = eu-west-1\n');
    await scratch.write('home/.kube/config', kubeconfigText({ cluster, user: { tokenFile } }, ...clouds));
    await mkdir(scratch.path('home/work'));
    const run =
      (...flags: string[]) =>
      (): Promise<string> =>
        stdoutOf(scratch.cli(['run', ...flags, '--', 'sh', '-c', ':'], { cwd: 'home/work' }));
    const ms = await interleave(ROUNDS, { plain: run(), hidden: run('--read-only'), isolated: run('--isolate') });
    await teardown.run();
    const detail = (key: keyof typeof ms): string =>
      `${formatMs(ms[key])} against ${formatMs(ms.plain)}, medians of ${ROUNDS}`;
    return [
      {
        name: 'run --read-only of an empty command, which hides the logins, over a plain run',
        value: ms.hidden / ms.plain,
        atMost: 1.5,
        detail: detail('hidden'),
      },
      {
        name: 'run --isolate of an empty command, over a plain run',
        value: ms.isolated / ms.plain,
        detail: detail('isolated'),
      },
    ];
  });
