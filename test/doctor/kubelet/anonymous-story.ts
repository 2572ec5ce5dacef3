import { expect } from 'vitest';
import { parse } from 'yaml';
import { textOf } from './examine.js';

/** Logs fail, doctor explains, and its command and the settings that this prints make logs and exec work. */
export async function anonymousStory({ node, scratch, files, diagnose, paste, expectCure }) {
  await node.setFault('anonymous-caller', 'no-client-ca', 'no-rbac');
  expect((await node.kubectl(['logs', node.podName])).stderr).toContain('Forbidden (user=system:anonymous');
  await diagnose('fail kubelet-anonymous', { pod: 'demo' }, node.users.logs);
  await diagnose('fail kubelet-anonymous', { node: 'node1' }, node.users.proxy);
  const narrowed = await diagnose('fail kubelet-client-certificate-missing', files);
  expect(textOf(narrowed)).toMatch(/sets no --kubelet-client-certificate[^]*sets no clientCAFile/);

  const { stdout } = await scratch.cli(['doctor', '-o', 'json'], { env: { KUBECONFIG: node.kubeconfig } });
  const finding = JSON.parse(stdout).findings.at(-1);
  expect(finding).toMatchObject({ hop: 'kubelet', status: 'fail', code: 'kubelet-anonymous' });
  for (const { fix } of [finding, narrowed])
    expect(fix).toMatch(/system:kubelet-api-admin[^]*clientCAFile[^]*--kubelet-client-key/);

  const printed = await paste(finding, 'kubecred issue kubelet-client --out');
  const flags = (...names: string[]) =>
    Object.fromEntries(names.map((name) => [name, new RegExp(`^ {2}--${name}=(.*)`, 'm').exec(printed)[1]]));
  const apiServerFlags = flags('kubelet-client-certificate', 'kubelet-client-key');
  const kubeletConfig = parse(/^ {2}authentication:\n(?: {2}.*\n)+/m.exec(printed)[0]);
  const kubeletFlags = flags('anonymous-auth', 'client-ca-file', 'authorization-mode');
  for (const file of [...Object.values(apiServerFlags), kubeletFlags['client-ca-file']]) {
    expect(finding.fix).toContain(file.replace(/.*\//, '/path/to/'));
  }

  // The kubelet's settings are printed in two forms, and each must do alone.
  for (const form of [{ kubeletConfig }, { kubeletConfig: {}, kubeletFlags }]) {
    await node.change({ apiServerFlags, ...form });
    await expectCure();
    const { body } = await node.request('GET', `/api/v1/nodes/${node.nodeName}/proxy/configz`);
    expect(body.kubeletconfig).toMatchObject({
      authorization: { mode: 'Webhook' },
      authentication: { anonymous: { enabled: false } },
    });
  }
}
