import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { grant, stdoutOf, until } from '../../lab/index.js';
import { kubeletCodes } from '../../src/core/codes/kubelet.js';
import { examples, ROOT, runShellExample } from '../support/examples.js';
import { useNode } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { createOperator } from './kubelet/operator.js';
import { textOf } from './kubelet/examine.js';
import { IDENTITY_CASES } from './kubelet/identity-cases.js';
import { TRANSPORT_CASES } from './kubelet/transport-cases.js';

const CASES = { ...IDENTITY_CASES, ...TRANSPORT_CASES };

test('every code that involves a kubelet has a case on the real one', () => {
  const codes = Object.keys(kubeletCodes).filter((code) => !code.startsWith('kubelet-settings-'));
  expect(Object.keys(CASES).sort()).toEqual(codes.sort());
});

test('docs/kubelet.md names every code, and no other', () => {
  const named = readFileSync(`${ROOT}docs/kubelet.md`, 'utf8').match(/(?<=`)kubelet-[a-z-]+(?=`(?! ConfigMap))/g);
  expect(new Set(named)).toEqual(new Set(Object.keys(kubeletCodes)));
});

/** What `read` gives for each process that is still there to be read. */
function ofProcesses(read) {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        return read(`/proc/${pid}`) || [];
      } catch {
        return [];
      }
    });
}

describeNeeding(['node', 'controller-manager'], 'with a real kubelet', () => {
  const node = useNode({ controllerManager: true });

  describe('that is healthy', () => {
    test('there is one pass and no warning, however the kubelet is chosen', async () => {
      const { files, diagnose } = await createOperator(node);
      for (const options of [
        {},
        files,
        { node: 'node1' },
        { node: 'node/node1', pod: 'pod/demo' },
        { pod: 'default/demo' },
      ]) {
        expect((await diagnose('pass', options)).summary).toContain('"node1"');
      }
      const elsewhere = await node.writeKubeconfig({ namespace: 'kube-public' });
      expect(textOf(await diagnose('pass', {}, elsewhere))).toContain('default/demo');
      await diagnose('pass', { pod: 'demo' }, node.users.logs);
      await diagnose('pass', { node: 'node1' }, node.users.proxy);
    });

    test('the right to read logs is enough, even for a pod of two containers that cannot start', async () => {
      const { diagnose } = await createOperator(node);
      const containers = ['a', 'b'].map((name) => ({ name, image: 'lab.invalid/absent', imagePullPolicy: 'Never' }));
      const spec = { nodeName: 'node1', hostNetwork: true, automountServiceAccountToken: false, containers };
      const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'pair', namespace: 'default' }, spec };
      await node.apply([pod, ...grant('bob', [{ verbs: ['get'], resources: ['pods/log'] }])]);
      await until(async () => (await node.kubectl(['logs', 'pair', '-c', 'a'])).stderr.includes('waiting to start'));
      await diagnose('pass', { pod: 'pair' }, await node.writeKubeconfig({ user: { token: node.staticTokens.bob } }));
      await node.request('DELETE', '/api/v1/namespaces/default/pods/pair?gracePeriodSeconds=0');
    });

    test('an unscheduled pod proves nothing, and a name that is not there fails', async () => {
      const { diagnose } = await createOperator(node);
      await node.kubectl(['run', 'waiting', '--image=none']);
      expect((await diagnose('skip', { pod: 'waiting' })).summary).toContain('not scheduled');
      await diagnose('fail not-found', { pod: 'absent' });
      await diagnose('fail not-found', { node: 'absent' });
      await diagnose('fail usage', { pod: 'demo', node: 'other' });
    });

    test('the examples in docs/kubelet.md run', async () => {
      const { scratch } = await createOperator(node);
      await copyFile(node.files.apiServerFlags, scratch.path('kube-apiserver.service'));
      await copyFile(node.files.kubeletConfig, scratch.path('kubelet.yaml'));
      const script = examples('docs/kubelet.md', 'sh').join('');
      const printed = await stdoutOf(runShellExample(scratch, script, { env: { KUBECONFIG: node.kubeconfig } }));
      expect(printed.match(/the API server can use the kubelet/g)).toHaveLength(4);
      expect(printed).toContain('--kubelet-client-key=');
    });
  });

  test.for(Object.entries(CASES).map(([code, [name, run]]) => [code, name, run]))(
    '%s: %s',
    { timeout: 180_000 },
    async ([, , run]) => run(await createOperator(node)),
  );

  test('the lab leaves no process, mount or file behind', async () => {
    const inLab = (process) => readFileSync(`${process}/cmdline`, 'utf8').includes(node.files.kubeletConfig);
    const [namespace] = ofProcesses(
      (process) =>
        inLab(process) && !readlinkSync(`${process}/exe`).endsWith('nsenter') && readlinkSync(`${process}/ns/pid`),
    );
    const survivors = () =>
      ofProcesses(
        (process) =>
          (readlinkSync(`${process}/ns/pid`) === namespace || readlinkSync(`${process}/cwd`).startsWith(node.dir)) &&
          process,
      );
    expect(namespace).not.toBe(readlinkSync('/proc/self/ns/pid'));
    expect(survivors().length).toBeGreaterThan(5);
    await node.stop();
    await until(() => survivors().length === 0);
    expect(existsSync(node.dir)).toBe(false);
    expect(readFileSync('/proc/self/mounts', 'utf8')).not.toContain(node.dir);
  });
});
