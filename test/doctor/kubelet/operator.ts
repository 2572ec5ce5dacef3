import { readFile } from 'node:fs/promises';
import { expect, onTestFinished } from 'vitest';
import { bodyOf, type NodeLab, stdoutOf, until } from '../../../lab/index.js';
import { readerScratch, runShellExample } from '../../support/examples.js';
import { examine, verdicts } from './examine.js';

const BINDINGS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings';

/** What a test does to a real node: diagnose it, follow the advice, and try kubectl. */
export async function createOperator(node: NodeLab) {
  const scratch = await readerScratch();
  const listBindings = async () =>
    (await bodyOf(node.request('GET', BINDINGS))).items.map(({ metadata }) => metadata.name);
  const before = await listBindings();
  onTestFinished(async () => {
    const made = (await listBindings()).filter((name) => !before.includes(name) && !name.startsWith('lab-'));
    for (const name of made) await node.request('DELETE', `${BINDINGS}/${name}`);
  });

  /** Runs the commands of a fix that start with these words, as a user would paste them. */
  const paste = async ({ fix }, start: string) => {
    const commands = fix.split('\n').filter((line) => line.startsWith(`  ${start}`));
    expect(commands).not.toEqual([]);
    return stdoutOf(runShellExample(scratch, commands.join('\n'), { env: { KUBECONFIG: node.kubeconfig } }));
  };

  return {
    node,
    scratch,
    paste,
    files: { apiserverFlags: node.files.apiServerFlags, kubeletConfig: node.files.kubeletFlags },

    /** The first claim, once it is certain that the claims are exactly these. */
    diagnose: async (expected: string | string[], options = {}, kubeconfig = node.kubeconfig) => {
      const claims = await examine(kubeconfig, options);
      expect(verdicts(claims), JSON.stringify(claims, null, 2)).toEqual([expected].flat());
      return claims.find(({ status }) => status !== 'pass') ?? claims[0];
    },

    /** The API server's real command line, as kubeadm would show it in kube-system. It is scheduled nowhere. */
    publishStaticPod: async () => {
      const command = (await readFile(node.files.apiServerFlags, 'utf8'))
        .split('ExecStart=')[1]
        .trim()
        .split(' \\\n  ');
      const pods = '/api/v1/namespaces/kube-system/pods';
      const metadata = { name: 'kube-apiserver-cp1', labels: { component: 'kube-apiserver' } };
      const containers = [{ name: 'kube-apiserver', image: 'kube-apiserver', command }];
      await until(() => bodyOf(node.request('POST', pods, { metadata, spec: { containers } })));
      onTestFinished(() => node.request('DELETE', `${pods}/${metadata.name}?gracePeriodSeconds=0`));
    },

    expectLogsToFail: async (kubeconfig = node.kubeconfig) => {
      const { code } = await node.kubectl(['logs', node.podName], { kubeconfig });
      expect(code).toBe(1);
    },

    /** The real kubectl works, and doctor has nothing left to say. */
    expectCure: async (kubeconfig = node.kubeconfig) => {
      const logs = await until(() => stdoutOf(node.kubectl(['logs', node.podName], { kubeconfig })));
      const [said, claims] = await Promise.all([
        stdoutOf(node.kubectl(['exec', node.podName, '--', 'echo', 'hi'])),
        examine(kubeconfig, { pod: node.podName }),
      ]);
      expect([logs, said, verdicts(claims)]).toEqual([expect.stringContaining('hello from demo'), 'hi\n', ['pass']]);
    },
  };
}
