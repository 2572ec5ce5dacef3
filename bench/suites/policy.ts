import { readFile } from 'node:fs/promises';
import { Agent } from 'node:https';
import { parse } from 'yaml';
import { bodyOf, createScratch, type Scratch, sendRequest, startCluster } from '../../lab/index.js';
import { type Teardown, withTeardown } from '../../lab/teardown.js';
import { formatMs, interleave, type Suite } from '../measure.js';

const WARM_UP = 1000;
const ROUNDS = 3000;
const RULES = 200;
const PATH = '/api/v1/namespaces/default/configmaps/bench';

/** Starts `kubecred run`, and returns a function that sends one request through it on a kept connection. */
async function startGateway(
  scratch: Scratch,
  flags: readonly string[],
  teardown: Teardown,
): Promise<() => Promise<unknown>> {
  const args = ['run', ...flags, '--', 'sh', '-c', 'echo "at $KUBECONFIG"; exec cat'];
  const run = scratch.startCli(args, { timeoutMs: 0 });
  teardown.defer(() => run.stop());
  const [, file = ''] = await run.waitFor(/^at (.*)\n/m);
  const { clusters, users } = parse(await readFile(file, 'utf8'));
  const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
  const agent = new Agent({ keepAlive: true });
  teardown.defer(() => agent.destroy());
  const options = { ca: atob(ca), token: users[0].user.token, agent };
  return () => bodyOf(sendRequest(server + PATH, options));
}

export const measure: Suite = () =>
  withTeardown(async (teardown) => {
    const cluster = await startCluster();
    teardown.defer(() => cluster.stop());
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    await cluster.apply([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'bench', namespace: 'default' } }]);
    // Only the last rule allows the request.
    const resources = [...Array.from({ length: RULES - 1 }, (_, index) => `widgets${index}`), 'configmaps'];
    const rules = resources.map((resource) => ({ apiGroups: [''], resources: [resource], verbs: ['get'] }));
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'b' }, rules };
    await scratch.write('rules.json', JSON.stringify(role));
    const start = (...flags: string[]): ReturnType<typeof startGateway> =>
      startGateway(scratch, ['--kubeconfig', cluster.kubeconfig, ...flags], teardown);
    const contenders = {
      plain: await start(),
      readOnly: await start('--read-only', '--only-namespace', 'default', '--audit', 'first.jsonl'),
      rules: await start('--rules', 'rules.json', '--audit', 'second.jsonl'),
      ask: await start('--ask'),
    };
    await interleave(WARM_UP, contenders);
    const ms = await interleave(ROUNDS, contenders);
    await teardown.run();
    const names = {
      ask: '--ask',
      readOnly: '--read-only, --only-namespace and --audit',
      rules: `${RULES} rules and --audit`,
    };
    return (['readOnly', 'rules', 'ask'] as const).map((key) => ({
      name: `a read with ${names[key]}, over the plain gateway`,
      value: ms[key] / ms.plain,
      atMost: 1.1,
      detail: `${formatMs(ms[key])} against ${formatMs(ms.plain)}, medians of ${ROUNDS}`,
    }));
  });
