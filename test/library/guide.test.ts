import { expect, test } from 'vitest';
import { examples, readerScratch, runShellExample } from '../support/examples.js';
import { useCluster } from '../support/fixtures.js';

const PAGE = 'docs/operator.md';
const cluster = useCluster();

test('the guide to writing an operator runs from top to bottom', async () => {
  const scratch = await readerScratch();
  await scratch.write('operator.mjs', examples(PAGE, 'js').join('\n'));
  // The operator's own exit status comes last.
  const script = `trap 'kill $! 2>&- || true' EXIT\n${examples(PAGE, 'sh').join('')}wait $!`;
  const result = await runShellExample(scratch, script, {
    env: { KUBECONFIG: cluster.kubeconfig },
    timeoutMs: 100_000,
  });
  expect(result.code, result.stderr).toBe(0);
  const { body } = await cluster.request('GET', '/api/v1/namespaces/default/secrets/greeting');
  expect(body).toMatchObject({ data: { text: btoa('hello') }, metadata: { ownerReferences: [{ name: 'greeting' }] } });
}, 120_000);
