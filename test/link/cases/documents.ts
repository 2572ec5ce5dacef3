import { expect, it } from 'vitest';
import { examples, readerScratch, runShellExample } from '../../support/examples.js';
import type { Pair } from '../pair.js';

export function documentCases(pair: Pair) {
  const env = () => ({ KUBECONFIG: pair.kubeconfig });

  it('has a guide that runs from top to bottom', { timeout: 120_000 }, async () => {
    const scratch = await readerScratch();
    const [link] = examples('docs/fleet.md', 'yaml');
    await scratch.write('fleet/shop-east.yaml', link.replace('https://east.example.com:6443', pair.east.server));
    const script = examples('docs/fleet.md', 'sh').join('');
    const { code, stdout, stderr } = await runShellExample(scratch, script, { env: env() });
    expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/^shop-east .*healthy/m)]);
  });

  it('has examples that run, in order', { timeout: 120_000 }, async () => {
    const scratch = await readerScratch();
    const flux = { for: 'flux', namespace: 'flux-system', rights: [{ clusterRole: 'admin', namespaces: ['shop'] }] };
    const spec = { renewer: 'federated', certificateAuthorityData: btoa(pair.east.ca.cert) };
    await scratch.write('west.yaml', JSON.stringify(pair.manifest('kubecred-system', 'west', [flux], spec)));
    await pair.deploy('kubecred-system');
    for (const page of ['remote-clusters', 'controller', 'federated-links']) {
      for (const code of examples(`docs/${page}.md`, 'sh')) {
        const { stderr, ...result } = await runShellExample(scratch, code, { env: env() });
        expect(result.code, `${code}\n${stderr}`).toBe(0);
      }
    }
  });
}
