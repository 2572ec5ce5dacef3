import { createScratch, kubeconfigText, startCluster, startSilentListener, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import type { Report } from '../../src/index.js';
import { formatMs, interleave, type Suite, timed } from '../measure.js';

const CONTEXTS = 100;
const SILENT = 20;

export const measure: Suite = () =>
  withTeardown(async (teardown) => {
    const cluster = await startCluster();
    teardown.defer(() => cluster.stop());
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const silent = await Promise.all(Array.from({ length: SILENT }, startSilentListener));
    for (const listener of silent) teardown.defer(() => listener.close());

    const times = await interleave(15, {
      doctor: () => stdoutOf(scratch.cli(['doctor', '--kubeconfig', cluster.kubeconfig])),
      async kubectl() {
        await stdoutOf(cluster.kubectl(['get', 'pods']));
        await stdoutOf(cluster.kubectl(['auth', 'whoami']));
      },
    });

    const contexts = Array.from({ length: CONTEXTS }, (_, index) => ({
      name: `cluster-${index}`,
      // Every fifth one never answers.
      cluster: { ...cluster.cluster, server: silent[(index * SILENT) / CONTEXTS]?.url ?? cluster.server },
      user: { token: cluster.staticTokens.admin },
    }));
    const fleet = await scratch.write('fleet.yaml', kubeconfigText(...contexts));
    const all = await timed(async () => {
      const { stdout } = await scratch.cli(['doctor', '--all', '-o', 'json', '--kubeconfig', fleet]);
      const { findings }: Report = JSON.parse(stdout);
      const timedOut = findings.filter(({ code }) => code === 'tls-timeout').length;
      const named = findings.filter(({ hop, status }) => hop === 'identity' && status === 'pass').length;
      if (timedOut !== SILENT || named !== CONTEXTS - SILENT) throw new Error(`${named} answered, ${timedOut} did not`);
    });

    await teardown.run();
    return [
      {
        name: 'doctor on a healthy context, against kubectl get pods plus auth whoami',
        value: times.doctor / times.kubectl,
        atMost: 2,
        detail: `${formatMs(times.doctor)} against ${formatMs(times.kubectl)}`,
      },
      {
        name: `doctor --all on ${CONTEXTS} contexts, ${SILENT} of them silent`,
        value: all / 1000,
        unit: 's',
        atMost: 30,
      },
    ];
  });
