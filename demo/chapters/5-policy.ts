import { findProgram } from '../../lab/index.js';
import type { Chapter, Stage } from '../stage.js';

async function play(stage: Stage): Promise<void> {
  const { cluster, scratch } = stage;
  const options = { env: { KUBECONFIG: cluster.kubeconfig }, cwd: 'job' };
  const show = (line: string, fails = false): ReturnType<Stage['show']> => {
    const [program = '', ...args] = line.split(' ');
    return stage.show([program, ...args], { ...options, fails });
  };
  await cluster.apply(
    ['store', 'billing'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
  );
  await scratch.write('job/app.yaml', 'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: app, namespace: store }\n');

  const probe = ['--unshare-all', '--ro-bind', '/', '/', process.execPath, '-v'];
  const hasSandbox = findProgram('bwrap') && (await scratch.run('bwrap', probe)).code === 0;
  if (!hasSandbox) stage.say('bubblewrap cannot run here, so the logins are not hidden.');
  const run = `kubecred run${hasSandbox ? '' : ' --no-isolate'}`;

  stage.say("A script gets an administrator's login, limited to reading one namespace. The cluster needs no setup.");
  const limited = `${run} --read-only --only-namespace store -- kubectl`;
  await show(`${limited} get namespace store`);
  await show(`${limited} get secrets -n store`, true);
  if (hasSandbox) {
    stage.say('Naming the real kubeconfig does not avoid the limit.');
    await show(`${limited} --kubeconfig ${cluster.kubeconfig} delete namespace billing`, true);
  }

  stage.say('With --ask, a write waits for a person, who runs kubecred approve in another terminal and answers y.');
  const approve = scratch.startCli(['approve'], { ...options, input: 'y\n' });
  await approve.waitFor(/Waiting for requests/);
  await show(`${run} --ask --audit audit.jsonl -- kubectl label namespace store tier=gold`);
  stage.print('kubecred approve', (await approve.result).stdout);
  stage.say('Each request is in the audit file, with its approval. This is the last one.');
  await show('tail -n 1 audit.jsonl');

  stage.say('One run of a job shows which rights it needs, and an account gets exactly those.');
  await show('kubecred run --learn roles.yaml -- kubectl apply -f app.yaml');
  await show('cat roles.yaml');
  await show('kubecred issue serviceaccount job -n store --rules roles.yaml --out job.yaml');
  await show('kubectl --kubeconfig job.yaml apply -f app.yaml');
  await show('kubectl --kubeconfig job.yaml delete -f app.yaml', true);
  await show('kubecred issue list -n store');
  await show('kubecred issue revoke job -n store');
}

export const chapter: Chapter = { title: 'Limit a program, approve its writes, and learn its role', play };
