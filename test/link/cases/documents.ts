import { expect, it } from 'vitest';
import { examples, readerScratch, runShellExample } from '../../support/examples.js';
import type { Pair } from '../pair.js';

export function documentCases(pair: Pair) {
  it('has examples that run, in order', { timeout: 120_000 }, async () => {
    const scratch = await readerScratch();
    for (const code of ['docs/remote-clusters.md', 'docs/controller.md'].flatMap((page) => examples(page, 'sh'))) {
      const { stderr, ...result } = await runShellExample(scratch, code, { env: { KUBECONFIG: pair.kubeconfig } });
      expect(result.code, `${code}\n${stderr}`).toBe(0);
    }
  });
}
