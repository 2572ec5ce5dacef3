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

  stage.say("A script gets an administrator's login, limited to reading one namespace. The cluster needs no setup.");
  const limited = 'kubecred run --read-only --only-namespace store --audit audit.jsonl -- kubectl';
  await show(`${limited} get namespace store`);
  await show(`${limited} get secrets -n store`, true);
  await show(`${limited} get pods -n billing`, true);
  stage.say('Each request is in the audit file, allowed or refused. This is the last one.');
  await show('tail -n 1 audit.jsonl');

  const bubblewrap = findProgram('bwrap');
  if (
    bubblewrap &&
    (await scratch.run(bubblewrap, ['--unshare-all', '--ro-bind', '/', '/', process.execPath, '-v'])).code === 0
  ) {
    // Another chapter may have linked it.
    await scratch.link('bwrap', bubblewrap).catch(() => undefined);
    stage.say('With --isolate, the script cannot read the real kubeconfig to avoid the gateway.');
    await show(`kubecred run --read-only --isolate -- kubectl --kubeconfig ${cluster.kubeconfig} get secrets`, true);
  } else {
    stage.say('bubblewrap cannot run here, so --isolate is left out.');
  }

  stage.say('One run of a job shows which rights it needs, and an account gets exactly those.');
  await show('kubecred run --learn roles.yaml -- kubectl apply -f app.yaml');
  await show('cat roles.yaml');
  await show('kubecred issue serviceaccount job -n store --rules roles.yaml --out job.yaml');
  await show('kubectl --kubeconfig job.yaml apply -f app.yaml');
  await show('kubectl --kubeconfig job.yaml delete -f app.yaml', true);
  await show('kubecred issue list -n store');
  await show('kubecred issue revoke job -n store');
}

export const chapter: Chapter = { title: 'Limit a program, audit it, and learn its role', play };
