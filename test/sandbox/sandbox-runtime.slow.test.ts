import { expect, test } from 'vitest';
import { findProgram, stdoutOf } from '../../lab/index.js';
import { fetchNpmTool, fetchRecentNode } from '../../lab/npm-tools.js';
import { furnish, stopAgentAfterwards } from '../gateway/support.js';
import { examples, readerScratch } from '../support/examples.js';
import { useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

describeNeeding(['bubblewrap', 'socat', 'rg'], "inside Anthropic's sandbox-runtime", () => {
  const cluster = useCluster();

  test.each([
    ['a limited run', 'kubecred run --read-only --'],
    ['the agent', 'kubecred agent start >&2; eval "$(kubecred agent env --shell bash)";'],
  ])("doctor gives the manual's line, and kubectl then reaches %s", { timeout: 600_000 }, async (_name, start) => {
    const scratch = await readerScratch();
    await furnish(scratch, { cluster: cluster.cluster, user: { token: cluster.staticTokens.admin } });
    stopAgentAfterwards(scratch);
    await scratch.link('srt', await fetchNpmTool('srt'));
    await scratch.link('node', await fetchRecentNode());
    for (const name of ['socat', 'rg', 'awk', 'mktemp', 'which']) await scratch.link(name, findProgram(name));
    const network = { allowedDomains: ['127.0.0.1'], deniedDomains: [] };
    const filesystem = { denyRead: [], allowWrite: [], denyWrite: [] };
    await scratch.write('home/.srt-settings.json', JSON.stringify({ network, filesystem }));
    const line = examples('docs/sandboxes.md', 'bash')[0].trim();
    await scratch.write(
      'work/job',
      `kubectl get namespace default 2>&1; kubecred doctor -o json >&2
      ${line}
      kubectl get namespace default -o name; kubecred doctor >/dev/null && echo healthy`,
    );
    const running = scratch.run('bash', ['-c', `${start} srt sh job`], { cwd: 'work' });
    expect(await stdoutOf(running)).toMatch(/was refused.*\nnamespace\/default\nhealthy\n$/);
    expect((await running).stderr).toContain(JSON.stringify(`\n  ${line}`).slice(1, -1));
  });
});
