import { expect, test } from 'vitest';
import { certificateUser } from '../../lab/index.js';
import { furnish, stopAgentAfterwards } from '../gateway/support.js';
import { examples, readerScratch, runShellExample } from '../support/examples.js';
import { owned, useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { namespace, readLines } from './support.js';

const cluster = useCluster();

/** Runs a page in one shell, from top to bottom. */
async function follow(page, prepare) {
  const scratch = await readerScratch();
  const user = certificateUser(
    await cluster.issueCertificate('root', { groups: ['system:masters'], notAfter: new Date(Date.now() + 3e10) }),
  );
  await furnish(scratch, ...['staging', 'prod'].map((name) => ({ name, cluster: cluster.cluster, user })));
  await scratch.write('work/.keep', '');
  await prepare(scratch);
  const result = await runShellExample(scratch, examples(page, 'sh').join('\n'), { cwd: 'work' });
  expect(result.code, result.stderr).toBe(0);
  return { scratch, ...result };
}

test('the guide for a laptop works', async () => {
  const { stdout, stderr } = await follow('docs/laptop.md', stopAgentAfterwards);
  expect(stderr).toContain('[approval-unavailable]');
  expect(stdout).toMatch(/That needs approval\nnamespace\/trial created\n[^]*Guards +prod/);
});

describeNeeding(['bubblewrap'], 'the guide for an AI agent', () => {
  test('works', async () => {
    await cluster.apply([namespace('shop')]);
    let approve;
    const { scratch, stderr } = await follow('docs/ai-agent.md', async (own) => {
      approve = await owned(own.startCli(['approve']));
      approve.child.stdin.write('y\n');
      await approve.waitFor(/Waiting/);
    });
    const shown = examples('docs/ai-agent.md', 'text')[0]
      .split('\n')
      .filter((line) => /^(?:Wants|The server|Allow| {2}\+)/.test(line));
    for (const line of shown) expect(approve.output().stdout).toContain(line);
    expect(stderr).toContain('created configmaps "theme" in "shop"');
    expect(readLines(scratch.path('work/audit.jsonl')).at(-1).annotations['kubecred/approval']).toBe('yes');
  });
});
