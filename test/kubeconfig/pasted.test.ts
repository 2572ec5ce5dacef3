import { expect, test } from 'vitest';
import { kubeconfigText, startFakeServer } from '../../lab/index.js';
import { owned, testScratch } from '../support/fixtures.js';

const PASTED = [
  ['```yaml\nkind: A\nmetadata:\n  name: a\n```\n', 'Line 1 is a Markdown code fence'],
  ['apiVersion:\u00a0v1\nkind: A\n', 'Line 1 holds a non-breaking space'],
];

test.each([
  ['request / --kubeconfig pasted.yaml', 'kubeconfig-syntax'],
  ['run --rules pasted.yaml -- true', 'rules-invalid'],
  ['link manifests --side hub -f pasted.yaml', 'link-invalid'],
])('kubecred %s names what pasting did to the file', async (command, code) => {
  const scratch = await testScratch();
  const { cluster } = await owned(startFakeServer((_request, response) => response.end()));
  await scratch.write('home/.kube/config', kubeconfigText({ cluster, user: { token: 'any' } }));
  for (const [text, cause] of PASTED) {
    await scratch.write('pasted.yaml', text);
    const { stderr } = await scratch.cli(command.split(' '));
    expect(stderr).toContain(`[${code}]`);
    expect(stderr).toContain(cause);
  }
});
