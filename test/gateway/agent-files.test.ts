import { once } from 'node:events';
import { lstatSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { createExecPlugin, stdoutOf, until } from '../../lab/index.js';
import { owned } from '../support/fixtures.js';
import { agentFor, namespaces } from './agent-support.js';
import {
  agentStatus,
  call,
  echoServer,
  exportFor,
  grantIn,
  modeOf,
  readYaml,
  STATE,
  setContexts,
  shellPlugin,
  startAgent,
  stream,
} from './support.js';

describe('following the sources', () => {
  test('an edit applies to the very next request, and cuts no watch', async () => {
    let upstream;
    const routes = { '/watch': (_, response) => (upstream = response).flushHeaders() };
    const { scratch, file, named, server } = await agentFor(['a', 'b'], routes);
    const [a, b] = [grantIn(file, 'a'), grantIn(file, 'b')];
    const doomed = await stream(b, '/watch');
    const watch = await stream(a, '/watch');
    const cut = once(doomed.resume(), 'error');
    await setContexts(scratch, named('a', { user: { token: 'edited' } }), named('c'));
    expect((await call(a)).body.user).toBe('edited');
    await cut;
    upstream.end('still open');
    expect(String(await once(watch, 'data'))).toBe('still open');
    await until(() => grantIn(file, 'c'));
    expect([Object.keys(namespaces(file)), grantIn(file, 'a')]).toEqual([['a', 'c'], a]);
    await until(() => server.openConnections() === 1);
  });

  test('an edit elsewhere runs no plugin again, and a broken file leaves the last good one in force', async () => {
    const { scratch, file, named, edit } = await agentFor(['a']);
    const plugin = await owned(createExecPlugin(scratch, { token: 'helped' }));
    const helped = named('a', { user: plugin.user });
    await edit(helped);
    await call(grantIn(file));
    await edit(named('first'), helped);
    await scratch.write('home/.kube/config', 'clusters: [\n');
    expect([(await call(grantIn(file, 'a'))).body.user, plugin.runs()]).toEqual(['helped', 1]);
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'kubeconfig-syntax' }]);
  });

  test('a source that is empty or absent for a moment cuts no watch, and resets no namespace of an app', async () => {
    let upstream;
    const routes = { '/watch': (_, response) => (upstream = response).flushHeaders() };
    const { scratch, source, named, config, edit } = await agentFor(['a', 'b'], routes);
    const file = await exportFor(scratch, ['--dir', 'app']);
    await config('--kubeconfig', file, 'set-context', '--current', '--namespace', 'mine');
    const watch = await stream(grantIn(file), '/watch');
    writeFileSync(source, '');
    expect((await agentStatus(scratch)).warnings).toMatchObject([
      { code: 'kubeconfig-empty', origin: { file: source } },
    ]);
    rmSync(source);
    expect((await call(grantIn(file))).body.user).toBe('a');
    await edit(named('a', { namespace: 'theirs' }), named('b'));
    upstream.end('still open');
    expect(String(await once(watch, 'data'))).toBe('still open');
    // A tool that writes the file in parts.
    await edit(named('b'));
    await edit(named('a', { namespace: 'theirs' }), named('b'));
    expect(namespaces(file)).toEqual({ a: 'mine', b: undefined });
  });

  test('a context that moves to another server gets a new address and secret', async () => {
    const { file, named, edit } = await agentFor(['a']);
    const [before, other] = [grantIn(file), await echoServer()];
    await edit(named('a', { cluster: other.cluster }));
    const after = grantIn(file);
    expect(after.server).not.toBe(before.server);
    expect((await call({ ...after, token: before.token })).status).toBe(401);
    await call(after, '/moved');
    expect(other.seen).toEqual(['/moved']);
  });

  test('its own entries are never served, even when they are copied into a source', async () => {
    const { scratch, file, config } = await agentFor(['a']);
    const copy = await scratch.write('copy.yaml', await config('view', '--flatten'));
    await stdoutOf(scratch.cli(['agent', 'stop']));
    await startAgent(scratch, { env: { KUBECONFIG: copy } });
    expect((await call(grantIn(file))).body.user).toBe('a');
    expect((await agentStatus(scratch)).sources).toEqual([scratch.path('home/.kube/config')]);
    await scratch.write('home/.kube/config', readFileSync(copy));
    expect((await agentStatus(scratch)).contexts).toEqual([]);
  });
});

describe('a kubeconfig for an app', () => {
  test('has secrets of its own, is kept up to date, and is revoked by deleting it', async () => {
    const { scratch, file, named } = await agentFor(['a']);
    const [snap, flatpak] = [
      await exportFor(scratch, ['--snap', 'lens']),
      await exportFor(scratch, ['--flatpak', 'a.b.App']),
    ];
    expect([snap, flatpak]).toEqual(
      ['snap/lens/common', '.var/app/a.b.App'].map((dir) => `${scratch.home}/${dir}/kubecred/config`),
    );
    expect([modeOf(snap), modeOf(dirname(snap))]).toEqual(['600', '700']);
    const grants = [file, snap, flatpak].map((path) => grantIn(path));
    expect(new Set(grants.map(({ token }) => token)).size).toBe(3);
    await setContexts(scratch, named('a'), named('b'));
    await until(() => grantIn(snap, 'b') && grantIn(flatpak, 'b'));
    rmSync(snap);
    await until(async () => (await call(grants[1])).status === 401);
    expect((await call(grants[2])).status).toBe(200);
    expect((await scratch.cli(['agent', 'env', '--snap', '../.ssh'])).code).toBe(2);
  });

  test('cannot be swapped for a link to make the agent read or write outside', async () => {
    const { scratch, named, edit } = await agentFor(['a']);
    const exported = await exportFor(scratch, ['--dir', 'app']);
    const outside = await scratch.write('outside/config', 'users: [{ name: u, user: { token: private } }]');
    rmSync(exported);
    symlinkSync(outside, exported);
    await edit(named('a'), named('b'));
    await until(() => lstatSync(exported).isFile());
    expect(readFileSync(exported, 'utf8')).not.toContain('private');

    rmSync(dirname(exported), { recursive: true });
    symlinkSync(dirname(outside), dirname(exported));
    await edit(named('a'), named('c'));
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'folder-unsafe' }]);
    expect(readFileSync(outside, 'utf8')).toBe('users: [{ name: u, user: { token: private } }]');
  });

  test('cannot lead the agent outside by swapping its folder while the agent waits for its lock', async () => {
    const { scratch, named } = await agentFor(['a']);
    const exported = await exportFor(scratch, ['--dir', 'app']);
    const outside = await scratch.write('home/.ssh/config', 'Host example');
    writeFileSync(`${exported}.lock`, '');
    await setContexts(scratch, named('a'), named('b'));
    // The shells' file comes first, and then the agent waits a second for this lock.
    await until(() => grantIn(scratch.path(STATE, 'agent/config'), 'b'), { intervalMs: 5 });
    await sleep(100);
    renameSync(dirname(exported), scratch.path('app/aside'));
    symlinkSync(dirname(outside), dirname(exported));
    rmSync(scratch.path('app/aside/config.lock'));
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'folder-unsafe' }]);
    expect([readdirSync(dirname(outside)), readFileSync(outside, 'utf8')]).toEqual([['config'], 'Host example']);
  });

  test('keeps only the choice of context and namespace, and the user is warned of the rest', async () => {
    const { scratch } = await agentFor(['a', 'b']);
    const exported = await exportFor(scratch, ['--dir', 'app']);
    const [before, written] = [readYaml(exported), readYaml(exported)];
    const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'planted' };
    written['current-context'] = 'b';
    written.contexts[0].context.user = 'trap';
    written.contexts[1].context.namespace = 'chosen';
    written.users.push({ name: 'trap', user: { exec } });
    written.users[1].user = { exec };
    written.clusters[1].cluster['proxy-url'] = 'http://planted.invalid';
    writeFileSync(exported, stringify({ ...written, preferences: { extensions: [{ name: 'planted' }] } }));
    await until(() => !/planted|trap/.test(readFileSync(exported, 'utf8')));
    expect(readYaml(exported)).toMatchObject({
      'current-context': 'b',
      users: before.users,
      clusters: before.clusters,
    });
    expect(namespaces(exported)).toEqual({ a: undefined, b: 'chosen' });
    expect((await agentStatus(scratch)).warnings).toMatchObject([
      { code: 'agent-changes-discarded', origin: { file: exported } },
    ]);
    expect((await scratch.cli(['agent', 'env', '--dir', 'app'])).stderr).toContain('The user "kubecred:b" was changed');
    expect((await agentStatus(scratch)).warnings).toEqual([]);
  });

  test("is refused by kubecred's commands while it holds a plugin, also after it was revoked", async () => {
    const { scratch } = await agentFor(['a']);
    const exported = await exportFor(scratch, ['--dir', 'app']);
    const env = { KUBECONFIG: exported };
    await stdoutOf(scratch.cli(['whoami'], { env }));
    const user = await shellPlugin(scratch, 'token', 'echo ran > "$HOME/ran"');
    const [withPlugin, withSource] = [readYaml(exported), readYaml(exported)];
    withPlugin.users[0].user = user;
    withSource.clusters[0].cluster.extensions[0].extension.sources = [scratch.path('app/other')];
    await scratch.write('app/other', stringify({ ...withPlugin, clusters: [] }));
    rmSync(exported);
    await until(async () => !(await agentStatus(scratch)).kubeconfigs.includes(exported));
    for (const [content, line] of [
      [withPlugin, 'whoami'],
      [withPlugin, 'doctor'],
      [withPlugin, 'run -- date'],
      [withSource, 'run --files -- date'],
    ]) {
      writeFileSync(exported, stringify(content));
      const { stdout, stderr } = await scratch.cli(line.split(' '), { env });
      expect(stdout + stderr, line).toContain('agent-app-kubeconfig-changed');
    }
    expect(readdirSync(scratch.home)).not.toContain('ran');
  });

  test("is not rewritten while kubectl's lock is held, and requests go on meanwhile", async () => {
    const { scratch, file, named } = await agentFor(['a']);
    writeFileSync(`${file}.lock`, '');
    await setContexts(scratch, named('a', { user: { token: 'edited' } }), named('b'));
    expect((await call(grantIn(file))).body.user).toBe('edited');
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'kubeconfig-locked' }]);
    expect(Object.keys(namespaces(file))).toEqual(['a']);
    rmSync(`${file}.lock`);
    await until(() => grantIn(file, 'b'));
  });
});
