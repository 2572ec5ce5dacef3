import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { useNode } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { desk, succeeded, words } from './support.js';

describeNeeding(['node', 'controller-manager'], 'an API server that is anonymous to its kubelet', () => {
  const node = useNode({ controllerManager: true });

  test("is explained by doctor, and repaired by doctor's command and the settings that it prints", async () => {
    const { cli } = await desk(node);
    await node.setFault('anonymous-caller', 'no-client-ca', 'no-rbac');
    const logs = () => node.kubectl(['logs', node.podName]);
    const kubeletFindings = async () => {
      const { findings } = JSON.parse((await cli(`doctor --node ${node.nodeName} -o json`)).stdout);
      return findings.filter(({ hop }) => hop === 'kubelet');
    };
    expect((await logs()).stderr).toContain('Forbidden (user=system:anonymous');

    const finding = (await kubeletFindings()).find(({ status }) => status === 'fail');
    expect(finding.code).toBe('kubelet-anonymous');
    const { stdout } = succeeded(await cli(/kubecred (issue kubelet-client .*)/.exec(finding.fix)[1]));

    const flag = (name: string) => new RegExp(`^ {2}--${name}=(.*)`, 'm').exec(stdout)[1];
    const printed = parse(/^ {2}authentication:\n(?: {2}.*\n)+/m.exec(stdout)[0]);
    const apiServerFlags = Object.fromEntries(
      ['kubelet-client-certificate', 'kubelet-client-key'].map((name) => [name, flag(name)]),
    );
    const kubeletFlags = Object.fromEntries(
      ['anonymous-auth', 'client-ca-file', 'authorization-mode'].map((name) => [name, flag(name)]),
    );

    // The kubelet's settings are printed in two forms, and each must do alone.
    for (const form of [{ kubeletConfig: printed }, { kubeletConfig: {}, kubeletFlags }]) {
      await node.change({ apiServerFlags, ...form });
      expect(succeeded(await logs()).stdout).toContain('hello from demo');
      expect(succeeded(await node.kubectl(words(`exec ${node.podName} -- echo hi`))).stdout).toBe('hi\n');
      const { body } = await node.request('GET', `/api/v1/nodes/${node.nodeName}/proxy/configz`);
      expect(body.kubeletconfig).toMatchObject({
        authorization: { mode: 'Webhook' },
        authentication: { anonymous: { enabled: false } },
      });
    }
    expect(new Set((await kubeletFindings()).map(({ status }) => status))).toEqual(new Set(['pass']));
  }, 180_000);
});
