import { readdirSync, renameSync } from 'node:fs';
import { AuthenticationV1Api, KubeConfig } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { certificateUser, createExecPlugin, stdoutOf, until } from '../../lab/index.js';
import { examples, readerScratch, runShellExample } from '../support/examples.js';
import { owned, useCluster } from '../support/fixtures.js';
import { agentStatus, furnish, startAgent, startRun, stopAgentAfterwards } from './support.js';

const cluster = useCluster();

async function developer(answer = () => cluster.tokens.mint({ lifeMs: 600_000 }), fields = cluster.gate.cluster) {
  const scratch = await readerScratch();
  const plugin = await owned(createExecPlugin(scratch, answer));
  const context = { cluster: fields, user: plugin.user };
  await furnish(scratch, context, { ...context, name: 'prod' });
  const kubectl = (file, ...args) => scratch.run('kubectl', args, { env: { KUBECONFIG: file } });
  return { scratch, plugin, kubectl };
}

test('50 kubectl processes started at once cause one plugin run', { timeout: 180_000 }, async () => {
  const { scratch, plugin, kubectl } = await developer(undefined, cluster.cluster);
  const file = await startAgent(scratch);
  // A raw path needs no discovery, fifty of which would only test the machine.
  const get = () => stdoutOf(kubectl(file, 'get', '--raw', '/api/v1/namespaces/default'));
  const results = await Promise.all(Array.from({ length: 50 }, get));
  expect(results.map((text) => JSON.parse(text).metadata.name)).toEqual(Array(50).fill('default'));
  expect(plugin.runs()).toBe(1);
  expect((await agentStatus(scratch)).contexts[0]).toMatchObject({ state: 'ready', identity: 'developer' });
});

test('kubectl never sees a revocation, and sees --as and its refusal as it would directly', async () => {
  const { scratch, plugin, kubectl } = await developer();
  const { file } = await startRun(scratch);
  await stdoutOf(kubectl(file, 'get', '--raw', '/version'));
  cluster.tokens.revokeAll();
  await stdoutOf(kubectl(file, 'create', 'configmap', 'after-revocation'));
  expect(plugin.runs()).toBe(2);
  const as = ['--as', 'bob', '--as-group', 'one', '--as-group', 'two'];
  expect(await stdoutOf(kubectl(file, 'auth', 'whoami', ...as))).toMatch(
    /bob\nGroups +\[one two system:authenticated\]/,
  );
  const refused = await kubectl(file, 'get', 'secrets', ...as);
  expect(refused.stderr).toContain('Forbidden');
  expect(refused).toEqual(await cluster.kubectl(['get', 'secrets', ...as]));
});

test('kubectl shows why a login failed, with or without a discovery cache', async () => {
  const failure = { stderr: 'The SSO session has expired', exitCode: 1 };
  const { scratch, plugin, kubectl } = await developer(failure);
  const file = await startAgent(scratch);
  const cold = await kubectl(file, 'get', 'pods');
  plugin.set(cluster.tokens.mint());
  await stdoutOf(scratch.cli(['agent', 'login']));
  await stdoutOf(kubectl(file, 'get', 'pods'));
  plugin.set(failure);
  await stdoutOf(scratch.cli(['agent', 'flush']));
  for (const { code, stderr } of [cold, await kubectl(file, 'get', 'pods')]) {
    expect([code, stderr]).toEqual([1, expect.stringMatching(/\[exec-failed\][^]*SSO session has expired[^]*fix: /)]);
  }
});

test('an outage of the API server is a Status, and the same run works once it is back', async () => {
  const { scratch, kubectl } = await developer({ token: cluster.staticTokens.admin }, cluster.cluster);
  const { file } = await startRun(scratch);
  await stdoutOf(kubectl(file, 'get', 'ns'));
  await cluster.stopApiServer();
  const during = await kubectl(file, 'get', 'ns').finally(() => cluster.restartApiServer());
  expect(during.stderr).toMatch(/Error from server \(BadGateway\): kubecred: .*refused/);
  await until(async () => (await kubectl(file, 'get', 'ns')).code === 0);
});

test.each(['token', 'certificate'])('kubectl uses the folder of --files from another path, with a %s', async (kind) => {
  const answer =
    kind === 'token'
      ? cluster.tokens.mint({ user: 'carol' })
      : { certificate: await cluster.issueCertificate('carol') };
  const { scratch, kubectl } = await developer(answer, cluster.cluster);
  const { dir } = await startRun(scratch, ['--files']);
  expect(readdirSync(dir).sort()).toEqual(kind === 'token' ? ['config', 'token'] : ['client.pem', 'config']);
  renameSync(dir, scratch.path('mounted'));
  expect(await stdoutOf(kubectl('mounted/config', 'auth', 'whoami'))).toMatch(/Username +carol/);
});

test('client-node, which ignores tokenFile, is the same user under --files, or fails where the folder is mounted', async () => {
  const { scratch } = await developer(cluster.tokens.mint({ user: 'carol' }), cluster.cluster);
  const { dir, file } = await startRun(scratch, ['--files']);
  const config = new KubeConfig();
  config.loadFromFile(file);
  const { status } = await config.makeApiClient(AuthenticationV1Api).createSelfSubjectReview({ body: {} });
  expect(status.userInfo.username).toBe('carol');
  renameSync(dir, scratch.path('mounted'));
  expect(() => config.loadFromFile(scratch.path('mounted/config'))).toThrow(/ENOENT/);
});

test.each(['docs/sandboxes.md', 'docs/agent.md'])('the examples of %s work', async (page) => {
  const { scratch } = await developer();
  stopAgentAfterwards(scratch);
  for (const code of examples(page, 'sh')) {
    const { code: exitCode, stderr } = await runShellExample(scratch, code);
    expect(exitCode, `${code}\n${stderr}`).toBe(0);
  }
});

test('a certificate near its end is named once a day by kubectl, and after its end by every command', async () => {
  const scratch = await readerScratch();
  const inDays = (days) => new Date(Date.now() + days * 86_400_000);
  const contextFor = async (name, days) => {
    const life = { groups: ['system:masters'], notBefore: inDays(-300), notAfter: inDays(days) };
    return { name, cluster: cluster.cluster, user: certificateUser(await cluster.issueCertificate('root', life)) };
  };
  await furnish(scratch, await contextFor('ending', 3), await contextFor('ended', -1));
  const env = { KUBECONFIG: await startAgent(scratch) };
  const said = async (line) => (await scratch.run('sh', ['-c', line], { env })).stderr;
  const warning = /the client certificate of "ending" expires .*kubecred renew ending/s;
  for (const line of ['kubecred agent status', 'kubectl get ns', 'kubecred whoami'])
    expect(await said(line), line).toMatch(warning);
  expect(await said('KUBECONFIG= kubecred run -- kubectl get ns')).toBe('');
  const commands = [
    'kubecred agent status',
    'kubectl get ns',
    'kubecred whoami',
    'kubecred login',
    'KUBECONFIG= kubecred whoami',
  ];
  for (const line of commands) {
    expect(await said(`${line} --context ended`), line).toMatch(
      /has expired: it was valid until \d{4}-.*\[client-certificate-expired\]/,
    );
  }
});
