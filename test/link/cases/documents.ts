import { afterAll, expect, it } from 'vitest';
import { examples, readerScratch, runShellExample } from '../../support/examples.js';
import type { Pair } from '../pair.js';

const PAGES = ['docs/remote-clusters.md', 'docs/controller.md', 'docs/federated-links.md'];

export function documentCases(pair: Pair) {
  afterAll(async () => {
    for (const name of ['east', 'west']) await pair.cli(['link', 'remove', name, '--yes']);
  });

  it('has a guide that runs from top to bottom', { timeout: 120_000 }, async () => {
    const scratch = await readerScratch();
    const [link] = examples('docs/fleet.md', 'yaml');
    await scratch.write('fleet/shop-east.yaml', link.replace('https://east.example.com:6443', pair.east.server));
    const script = examples('docs/fleet.md', 'sh').join('');
    const { code, stdout, stderr } = await runShellExample(scratch, script, { env: { KUBECONFIG: pair.kubeconfig } });
    expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/^shop-east .*healthy/m)]);
  });

  it('has examples that run, in order', { timeout: 120_000 }, async () => {
    const scratch = await readerScratch();
    for (const text of [PAGES[0], PAGES[2]].map((page) => examples(page, 'yaml')[0])) {
      const link = text
        .replace('https://east.example.com:6443', pair.east.server)
        .replace('LS0t...', btoa(pair.east.ca.cert));
      await scratch.write(/^# (.*)/.exec(text)[1], link);
    }
    const [deploying, ...operating] = examples(PAGES[1], 'sh');
    for (const code of [deploying, ...examples(PAGES[0], 'sh'), ...operating, ...examples(PAGES[2], 'sh')]) {
      const { stderr, ...result } = await runShellExample(scratch, code, { env: { KUBECONFIG: pair.kubeconfig } });
      expect(result.code, `${code}\n${stderr}`).toBe(0);
    }
  });
}
