import { describe, expect, test } from 'vitest';
import { stdoutOf, until } from '../../lab/index.js';
import { fetchNpmTool, fetchRecentNode } from '../../lab/npm-tools.js';
import { fetchTool } from '../../lab/tools.js';
import { furnish } from '../gateway/support.js';
import { startApprove } from '../policy/approver.js';
import { namespace, yamlOf } from '../policy/support.js';
import { readerScratch } from '../support/examples.js';
import { owned, useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

const configMap = (name, colour, rest) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...rest },
  data: { colour },
});

/** Speaks the Model Context Protocol to a server, one line of JSON at a time. Returns a function that calls a tool. */
async function connectMcp(running) {
  let id = 0;
  const send = (message) => running.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const ask = (method, params) => {
    send({ id: ++id, method, params });
    const lines = () => running.output().stdout.split('\n').slice(0, -1);
    return until(() => lines().find((line) => line.startsWith('{') && JSON.parse(line).id === id));
  };
  await ask('initialize', {
    protocolVersion: '2025-06-18',
    capabilities: {},
    clientInfo: { name: 'test', version: '1' },
  });
  send({ method: 'notifications/initialized' });
  return ([name, input]) => ask('tools/call', { name, arguments: input });
}

describeNeeding(['bubblewrap'], 'real tools', () => {
  const cluster = useCluster();
  let count = 0;

  async function setUp() {
    const name = `shop-${++count}`;
    await cluster.apply([namespace(name), configMap('keep', 'red', { namespace: name })]);
    const scratch = await readerScratch();
    await furnish(scratch, { cluster: cluster.cluster, user: { token: cluster.staticTokens.admin }, namespace: name });
    await scratch.write('work/.keep', '');
    const stored = async (path) => (await cluster.request('GET', `/api/v1/namespaces/${name}/${path}`)).body;
    return { scratch, name, stored };
  }

  describe.each(['--ask', '--ask --isolate'])('under %s', { timeout: 600_000 }, (flags) => {
    const run = ['run', ...flags.split(' '), '--'];

    test('a no leaves a Helm release as it was, and one answer carries a whole upgrade', async () => {
      const { scratch, stored } = await setUp();
      await scratch.link('helm', await fetchTool('helm'));
      await scratch.write('work/chart/Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n');
      const objects = ['a', 'b', 'c'].map((name) => configMap(name, '{{ .Values.colour }}'));
      await scratch.write('work/chart/templates/all.yaml', yamlOf(...objects));
      await stdoutOf(scratch.run('helm', 'install web ./chart --set colour=red'.split(' '), { cwd: 'work' }));
      const helm = (line) => scratch.cli([...run, 'helm', ...line.split(' ')], { cwd: 'work' });
      const state = async () => [(await stored('configmaps')).items, (await stored('secrets')).items];
      const [approve, before] = [await startApprove(scratch), await state()];

      const [, refused] = await Promise.all([approve.answer('n'), helm('upgrade web ./chart --set colour=blue')]);
      expect([refused.stderr, await state()]).toEqual([expect.stringContaining('approval-refused'), before]);
      await Promise.all([approve.answer('a'), stdoutOf(helm('upgrade web ./chart --set colour=blue'))]);
      expect((await state())[0].map(({ data }) => data.colour)).toEqual(['blue', 'blue', 'blue', 'red']);
      expect(approve.output().stdout.match(/Wants to/g)).toHaveLength(2);
    });

    const core = { apiVersion: 'v1', kind: 'ConfigMap' };
    test.each([
      ['kubernetes-mcp-server', 'resources_get', 'resources_delete', core],
      ['mcp-server-kubernetes', 'kubectl_get', 'kubectl_delete', { resourceType: 'configmaps' }],
    ])('%s reads freely, and deletes only after a yes', async (server, get, remove, kind) => {
      const { scratch, name, stored } = await setUp();
      await scratch.link(server, await fetchNpmTool(server));
      await scratch.link('node', await fetchRecentNode());
      const call = await connectMcp(await owned(scratch.startCli([...run, server], { cwd: 'work' })));
      const object = { ...kind, name: 'keep', namespace: name };
      expect(await call([get, object])).toMatch(/colour\W+red/);

      const approve = await startApprove(scratch);
      const [shown, refused] = await Promise.all([approve.answer('n'), call([remove, object])]);
      expect(shown).toContain('delete configmaps "keep"');
      expect([refused, (await stored('configmaps/keep')).kind]).toEqual([
        expect.stringContaining('approval-refused'),
        'ConfigMap',
      ]);
      await Promise.all([approve.answer('y'), call([remove, object])]);
      expect((await stored('configmaps/keep')).code).toBe(404);
    });
  });
});
