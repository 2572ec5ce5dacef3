import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { kubeconfigText, stdoutOf, until } from '../../lab/index.js';
import { createHost } from '../../src/core/host.js';
import { createEditions } from '../../src/gateway/agent/editions.js';
import { loadState, locateAgent } from '../../src/gateway/agent/state.js';
import { writeThrough } from '../../src/gateway/agent/write-through.js';
import { loadKubeconfigFile } from '../../src/kubeconfig/load.js';
import { codeOf } from '../support/raised.js';
import { agentFor, namespaces } from './agent-support.js';
import {
  agentPid,
  agentStatus,
  call,
  echoServer,
  exportFor,
  grantIn,
  readYaml,
  STATE,
  setContexts,
  shellPlugin,
  startAgent,
} from './support.js';

const userIn = (file, name) => readYaml(file).users.find((entry) => entry.name === name)?.user;

/** The agent sees both edits only after both were made. */
async function atOnce(scratch, edits) {
  process.kill(agentPid(scratch), 'SIGSTOP');
  await edits().finally(() => process.kill(agentPid(scratch), 'SIGCONT'));
  return agentStatus(scratch);
}

describe("what a tool writes to the shells' kubeconfig", () => {
  test('reaches the source with no further command, and applies to the next request', async () => {
    const names = ['kept', 'deleted', 'renamed', 'by-name', 'by-entry', 'moved', 'replaced'];
    const { scratch, file, source, config } = await agentFor(names);
    const other = await echoServer();
    writeFileSync(source, `# Mine\n${readFileSync(source, 'utf8')}`);
    const before = grantIn(file, 'by-name');
    await config('set-credentials', 'by-name', '--token', 'new-1');
    expect((await call(before)).body.user).toBe('new-1');
    await config('use-context', 'renamed');
    await config('set-context', '--current', '--namespace', 'mine');
    await config('delete-context', 'deleted');
    await config('delete-user', 'deleted');
    await config('rename-context', 'renamed', 'short');
    await config('set-credentials', 'kubecred:by-entry', '--token', 'new-2');
    const ca = await scratch.write('ca.pem', other.authority.cert);
    await config('set-cluster', 'kubecred:moved', '--server', other.url, '--certificate-authority', ca);
    expect((await agentStatus(scratch)).warnings).toEqual([]);
    // As aws eks update-kubeconfig does, for a cluster that is known and one that is not.
    const written = readYaml(file);
    for (const name of ['replaced', 'added']) {
      const put = (kind, fields) => {
        written[`${kind}s`] = [...written[`${kind}s`].filter((each) => each.name !== name), { name, [kind]: fields }];
      };
      put('context', { cluster: name, user: name });
      put('cluster', other.cluster);
      put('user', { tokenFile: await scratch.write(`${name}.token`, `new-${name}`) });
    }
    writeFileSync(file, stringify(written));
    await until(() => userIn(source, 'added'));

    expect((await agentStatus(scratch)).warnings).toEqual([]);
    const users = { kept: 'kept', short: 'renamed', 'by-name': 'new-1', 'by-entry': 'new-2', moved: 'moved' };
    Object.assign(users, { replaced: 'new-replaced', added: 'new-added' });
    expect(Object.keys(namespaces(source)).sort()).toEqual(Object.keys(users).sort());
    for (const [name, user] of Object.entries(users))
      expect((await call(grantIn(file, name), `/${name}`)).body.user).toBe(user);
    expect(other.seen).toEqual(['/moved', '/replaced', '/added']);
    expect([readYaml(source)['current-context'], namespaces(source).short]).toEqual(['short', 'mine']);
    expect([userIn(source, 'deleted'), Object.keys(userIn(source, 'replaced'))]).toEqual([undefined, ['tokenFile']]);
    expect(readFileSync(source, 'utf8')).toMatch(/^# Mine\n/);
    expect(readFileSync(source, 'utf8')).not.toMatch(/kubecred[:_ /]/);
    const state = readdirSync(scratch.path(STATE), { recursive: true, withFileTypes: true }).filter((each) =>
      each.isFile(),
    );
    expect(state.filter((each) => /new-[12]/.test(readFileSync(`${each.parentPath}/${each.name}`, 'utf8')))).toEqual(
      [],
    );
  });

  test('changes one field and keeps the others, and a flattened copy changes nothing', async () => {
    const { scratch, file, source, config, named, edit } = await agentFor(['a']);
    const env = [{ name: 'A', value: 'secret-1' }];
    const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: './plugin', args: ['secret-2'], env };
    const files = { 'client-certificate': 'b.crt', 'client-key': 'b.key', token: 'secret-3', as: 'bob' };
    await edit(named('a', { user: { exec } }), named('b', { user: files }));
    const untouched = readFileSync(source, 'utf8');
    writeFileSync(file, await config('view', '--flatten'));
    expect([(await agentStatus(scratch)).warnings, readFileSync(source, 'utf8')]).toEqual([[], untouched]);
    expect(readFileSync(file, 'utf8')).not.toContain('secret-');
    await config('set-credentials', 'a', '--exec-env', 'B=2');
    await config('unset', 'users.b.token');
    await agentStatus(scratch);
    expect(userIn(source, 'a')).toEqual({ exec: { ...exec, env: [...env, { name: 'B', value: '2' }] } });
    expect(userIn(source, 'b')).toEqual({ ...files, token: undefined });
  });

  test('goes to the file that kubectl would choose', async () => {
    const { scratch, source, named } = await agentFor(['a']);
    const second = await scratch.write('second.yaml', kubeconfigText(named('b')));
    const env = { KUBECONFIG: `${scratch.path('absent')}:${source}:${second}` };
    await stdoutOf(scratch.cli(['agent', 'restart'], { env }));
    const file = await exportFor(scratch, [], { env });
    const config = (...args) => stdoutOf(scratch.run('kubectl', ['config', ...args], { env: { KUBECONFIG: file } }));
    await config('rename-context', 'b', 'c');
    await config('set-credentials', 'new', '--token', 'new');
    await config('use-context', 'c');
    await until(() => readYaml(source)['current-context'] === 'c');
    expect([namespaces(second), userIn(source, 'new')]).toEqual([{ c: undefined }, { token: 'new' }]);
    expect((await call(grantIn(file))).body.user).toBe('b');
  });

  test.each([
    ['a kubectl that had not seen it', { locks: true }, ['from-shell', 'mine']],
    ['a program that takes no lock, such as cp', { locks: false }, ['a', undefined]],
    ['a kubectl that keeps a part of it', { locks: true, namespace: 'mine' }, ['a', 'mine']],
  ])('when the source is then overwritten by %s', async (_writer, { locks, namespace }, expected) => {
    const { scratch, file, source, config, named } = await agentFor(['a', 'b']);
    await stdoutOf(scratch.cli(['agent', 'stop']));
    await config('set-credentials', 'a', '--token', 'from-shell');
    await config('set-context', 'a', '--namespace', 'mine');
    const paths = locateAgent(createHost({ env: scratch.env }));
    const { seed } = loadState(paths).exports.find((each) => each.file === file);
    const { rewrite } = await writeThrough(await loadKubeconfigFile(file), { paths, sources: [source], seed });
    // The times of files are as coarse as the kernel's tick.
    await sleep(30);
    if (locks) writeFileSync(`${source}.lock`, '');
    await setContexts(scratch, named('a', { namespace }), named('b', { namespace: 'theirs' }));
    rmSync(`${source}.lock`, { force: true });
    await rewrite();
    expect([userIn(source, 'a').token, namespaces(source).a, namespaces(source).b]).toEqual([...expected, 'theirs']);
  });

  test('is not lost when the source is edited at once, or the agent is stopped, or the tool read an older version', async () => {
    const { scratch, file, source, config, named, edit } = await agentFor(['a', 'b']);
    const { warnings } = await atOnce(scratch, async () => {
      await config('set-credentials', 'a', '--token', 'from-shell');
      await setContexts(scratch, named('a', { namespace: 'theirs' }), named('b'), named('c'));
    });
    expect([warnings, userIn(source, 'a').token, namespaces(file)]).toEqual([
      [],
      'from-shell',
      { a: 'theirs', b: undefined, c: undefined },
    ]);

    const older = readYaml(file);
    await edit(named('a'), named('b'), named('c'), named('d'));
    writeFileSync(file, stringify({ ...older, 'current-context': 'b' }));
    await until(() => readYaml(source)['current-context'] === 'b');
    expect(namespaces(source)).toEqual({ a: undefined, b: undefined, c: undefined, d: undefined });

    // Two edits in a row, where the second was made before the agent wrote the file again.
    await agentStatus(scratch);
    const renamed = readYaml(file);
    renamed.contexts.find(({ name }) => name === 'd').name = 'e';
    for (const current of ['e', 'b']) {
      writeFileSync(file, stringify({ ...renamed, 'current-context': current }));
      expect([(await agentStatus(scratch)).warnings, readYaml(source)['current-context']]).toEqual([[], current]);
    }

    await stdoutOf(scratch.cli(['agent', 'stop']));
    await config('delete-context', 'c');
    await startAgent(scratch);
    expect(Object.keys(namespaces(source))).toEqual(['a', 'b', 'e']);
  });

  test('of two changes to one value the later is used, and both are kept', async () => {
    const { scratch, source, config, named } = await agentFor(['a']);
    const { warnings } = await atOnce(scratch, async () => {
      await setContexts(scratch, named('a', { user: { token: 'earlier' } }));
      await config('set-credentials', 'a', '--token', 'later');
    });
    expect([warnings, userIn(source, 'a')]).toMatchObject([[{ code: 'agent-edits-conflict' }], { token: 'later' }]);
    expect(readFileSync(`${/files in (\S+)\./.exec(warnings[0].fix)[1]}/source-1`, 'utf8')).toContain('earlier');
  });

  test('refuses its context for as long as it cannot be written, and no other', async () => {
    const { scratch, file, source, config } = await agentFor(['a', 'b']);
    const [a, b] = [grantIn(file, 'a'), grantIn(file, 'b')];
    writeFileSync(`${source}.lock`, '');
    await config('set-credentials', 'a', '--token', 'weaker');
    expect([codeOf(await call(a)), (await call(b)).body.user]).toEqual(['agent-write-failed', 'b']);
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'agent-write-failed' }]);
    expect((await scratch.cli(['agent', 'env', '--unset'], { env: { KUBECONFIG: file } })).stdout).toBe('');
    rmSync(`${source}.lock`);
    await until(async () => (await call(a)).body.user === 'weaker');
  });

  test("never takes a gateway's entry, a placeholder or half a file to the source", async () => {
    const { scratch, file, source } = await agentFor(['a', 'b']);
    const [untouched, text, written] = [readFileSync(source, 'utf8'), readFileSync(file, 'utf8'), readYaml(file)];
    writeFileSync(file, text.slice(0, text.indexOf('- name: b\n  user:')));
    expect([(await agentStatus(scratch)).warnings, readFileSync(source, 'utf8')]).toEqual([[], untouched]);
    written.clusters.push({ ...written.clusters[0], name: 'copy' });
    written.users.push({ ...written.users[0], name: 'copy' });
    written.contexts.push({ name: 'copy', context: { cluster: 'copy', user: 'copy' } });
    writeFileSync(file, stringify(written));
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'agent-write-failed' }]);
    rmSync(file);
    expect([(await agentStatus(scratch)).warnings, readFileSync(source, 'utf8')]).toEqual([[], untouched]);
  });
});

test('a command that read the old context just before the source changed it is refused', async () => {
  const { scratch, file, named } = await agentFor(['prod', 'staging']);
  const stale = grantIn(file);
  process.kill(agentPid(scratch), 'SIGSTOP');
  await setContexts(scratch, named('staging'), named('prod'));
  const answer = call(stale);
  process.kill(agentPid(scratch), 'SIGCONT');
  expect(codeOf(await answer)).toBe('agent-kubeconfig-outdated');
  expect([(await call(grantIn(file))).body.user, (await call(grantIn(file, 'prod'))).body.user]).toEqual([
    'staging',
    'prod',
  ]);
  // A program that has been running since before stays where it is, as it does with no agent.
  await until(async () => (await call(stale)).body.user === 'prod');
});

test('a second change does not hide the first from such a command', () => {
  const editions = createEditions();
  const now = Date.now();
  for (const context of ['prod', 'staging']) {
    editions.outdate(new Set([context]), now);
    editions.publish();
  }
  expect([0, 1, 2].map((edition) => editions.isOutdated('prod', edition, now))).toEqual([true, false, false]);
});

test("a command that read a token's secret does not get a plugin with the agent's own variables", async () => {
  const { scratch, file, named, edit } = await agentFor(['prod']);
  const stale = grantIn(file);
  await edit(named('prod', { user: await shellPlugin(scratch, '"${CORP_ROLE-admin}"') }));
  expect(codeOf(await call(stale))).toBe('agent-kubeconfig-outdated');
  expect((await call(grantIn(file, 'prod', { CORP_ROLE: 'viewer' }))).body.user).toBe('viewer');
});

test("kubecred's commands never take the context of a file that is behind the source", async () => {
  const { scratch, file, named } = await agentFor(['prod', 'staging']);
  const current = () =>
    scratch.cli(['run', '--files', '--', 'kubectl', 'config', 'current-context'], { env: { KUBECONFIG: file } });
  process.kill(agentPid(scratch), 'SIGSTOP');
  await setContexts(scratch, named('staging'), named('prod'));
  const late = current();
  await Promise.race([late, sleep(1500)]);
  process.kill(agentPid(scratch), 'SIGCONT');
  expect(await stdoutOf(late)).toBe('staging\n');

  await stdoutOf(scratch.cli(['agent', 'stop']));
  expect(await stdoutOf(current())).toBe('staging\n');
  await setContexts(scratch, named('prod'), named('staging'));
  expect((await current()).stderr).toContain('[agent-not-running]');
});
