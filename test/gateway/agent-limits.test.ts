import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import * as net from 'node:net';
import * as tls from 'node:tls';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { CLI, fetchBinaries, kubeconfigText, stdoutOf, until } from '../../lab/index.js';
import { createHost } from '../../src/core/host.js';
import { createLoopbackCertificate } from '../../src/gateway/certificate.js';
import { createGateway } from '../../src/gateway/server.js';
import { createUpstreams } from '../../src/gateway/upstreams.js';
import { loadKubeconfig } from '../../src/kubeconfig/load.js';
import { loadClusterName, loadUpstream } from '../../src/kubeconfig/marker.js';
import { resolveTarget } from '../../src/kubeconfig/resolve.js';
import { owned } from '../support/fixtures.js';
import {
  agentStatus,
  call,
  echoServer,
  exportFor,
  grantIn,
  machine,
  readYaml,
  STATE,
  startAgent,
  stream,
} from './support.js';

async function targetIn(scratch, options = {}) {
  const host = createHost({ env: scratch.env });
  return resolveTarget(await loadKubeconfig(options, host), options, host);
}

describe('a caller with no secret', () => {
  async function gatewayTo(routes) {
    const server = await echoServer(routes);
    const scratch = await machine({ cluster: server.cluster, user: { token: 'real' } });
    const [target, certificate] = await Promise.all([targetIn(scratch), createLoopbackCertificate()]);
    const upstreams = await owned(createUpstreams(createHost({ env: scratch.env })));
    const host = createHost({ env: scratch.env });
    const gateway = await owned(createGateway({ certificate, host, upstreams, terminalFix: () => '' }));
    const { port } = await gateway.listen([], async (given) =>
      given === 'right' ? { holder: { kind: 'run' }, context: 'lab', target } : undefined,
    );
    const open = new Set();
    const track = (socket) =>
      open.add(socket.on('error', () => {}).on('close', () => open.delete(socket))) && socket.resume();
    onTestFinished(() => open.forEach((socket) => socket.destroy()));
    const silent = () => once(track(net.connect(port, '127.0.0.1')), 'connect');
    const sending = async (text) => {
      const socket = track(tls.connect({ host: '127.0.0.1', port, ca: certificate.ca }));
      await once(socket, 'secureConnect');
      socket.write(text);
    };
    return {
      open,
      silent,
      sending,
      grant: { server: `https://127.0.0.1:${port}`, ca: certificate.ca, token: 'right' },
    };
  }
  // With the timers held, no connection is closed for its age by accident.
  const holdTimers = () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
  };

  test('is closed after 15 s whatever it has sent, and a caller with one is not', async () => {
    let upstream;
    const { open, silent, sending, grant } = await gatewayTo({
      '/watch': (_, response) => (upstream = response).flushHeaders(),
    });
    holdTimers();
    await Promise.all([silent(), sending(''), sending('GET / HTTP/1.1\r\nX: y')]);
    await sending('POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer wrong\r\nContent-Length: 9\r\n\r\n');
    const watch = await stream(grant, '/watch');
    expect(open.size).toBe(4);
    vi.advanceTimersByTime(15_000);
    await until(() => open.size === 0);
    upstream.end('still open');
    expect(String(await once(watch, 'data'))).toBe('still open');
  });

  test('can hold only 8 large heads, cannot pipeline, and keeps nobody else out', async () => {
    const { open, sending, grant } = await gatewayTo();
    holdTimers();
    for (let count = 0; count < 20; count++) await sending(`GET / HTTP/1.1\r\nX: ${'x'.repeat(200_000)}`);
    await sending('GET / HTTP/1.1\r\nHost: x\r\n\r\n'.repeat(100));
    await until(() => open.size === 8);
    expect((await call(grant, '/', { method: 'POST', body: 'x'.repeat(200_000) })).status).toBe(200);
  });

  test('can hold only 1,024 connections, and the oldest gives way', async () => {
    const { open, silent, grant } = await gatewayTo();
    holdTimers();
    for (let count = 0; count < 1030; count++) await silent();
    expect((await call(grant)).status).toBe(200);
    await until(() => open.size === 1023);
  });
});

describe('many contexts', () => {
  const manyContexts = (count, cluster) =>
    JSON.stringify({
      clusters: [{ name: 'shared', cluster }],
      users: Array.from({ length: count }, (_, index) => ({ name: `u${index}`, user: { token: `t${index}` } })),
      contexts: Array.from({ length: count }, (_, index) => ({
        name: `c${index}`,
        context: { cluster: 'shared', user: `u${index}` },
      })),
    });

  test('those past 200 share a port and keep their addresses, and past 10,000 the edit is refused by name', async () => {
    const [server, scratch, { kubectl }] = await Promise.all([echoServer(), machine(), fetchBinaries()]);
    const source = await scratch.write('home/.kube/config', manyContexts(205, server.cluster));
    const file = await startAgent(scratch);
    const servers = () =>
      readYaml(file).clusters.flatMap(({ name, cluster }) => (name === 'shared' ? [] : cluster.server));
    const before = servers();
    expect([new Set(before).size, new Set(before.map((url) => new URL(url).port)).size]).toEqual([205, 201]);
    const [first, shared] = [grantIn(file, 'c0'), grantIn(file, 'c204')];
    expect((await call(shared, '/api?x=1')).body).toMatchObject({ url: '/api?x=1', user: 't204' });
    expect((await call({ ...first, token: shared.token })).status).toBe(401);
    // This leaves out the server's path.
    const raw = await stdoutOf(scratch.run(kubectl, ['--kubeconfig', file, '--context', 'c203', 'get', '--raw', '/a']));
    expect(JSON.parse(raw)).toMatchObject({ url: '/a', user: 't203' });
    const target = await targetIn(scratch, { kubeconfig: file, context: 'c204' });
    expect([(await loadUpstream(target)).server, await loadClusterName(target)]).toEqual([server.url, 'shared']);

    await stdoutOf(scratch.cli(['agent', 'restart']));
    expect(servers()).toEqual(before);
    writeFileSync(
      source,
      JSON.stringify({ contexts: Array.from({ length: 10_001 }, (_, index) => ({ name: `c${index}` })) }),
    );
    expect((await agentStatus(scratch)).warnings).toMatchObject([{ code: 'agent-too-many-contexts' }]);
    expect((await call(shared)).body.user).toBe('t204');
  });
});

describe('a policy given to agent env', () => {
  const PODS = '/api/v1/namespaces/shop/pods';
  const statusOf = async (grant, method = 'GET', path = PODS) => (await call(grant, path, { method })).status;

  async function agent(routes) {
    const server = await echoServer(routes);
    const scratch = await machine({ cluster: server.cluster, user: { token: 'real' } });
    return { server, scratch, file: await startAgent(scratch) };
  }

  test("applies to an app's old secret, cuts its streams, and outlasts its edits and a restart", async () => {
    const { scratch, file, server } = await agent({ '/watch': (_, response) => response.flushHeaders() });
    const exported = await exportFor(scratch, ['--dir', 'app']);
    const [unlimited, grant] = [readFileSync(exported), grantIn(exported)];
    const cut = once((await stream(grant, '/watch')).resume(), 'error');
    const rules = await scratch.write(
      'rules.yaml',
      '{ apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: { name: r }, rules: [{ apiGroups: [""], resources: [pods], verbs: [create] }] }',
    );
    await exportFor(scratch, ['--dir', 'app', '--read-only', '--rules', rules, '-n', 'shop', '--audit', 'audit.log']);
    await cut;
    writeFileSync(exported, unlimited);
    writeFileSync(rules, readFileSync(rules, 'utf8').replace('create', '"*"'));
    await stdoutOf(scratch.cli(['agent', 'restart']));
    const results = [await statusOf(grant), await statusOf(grant, 'POST'), await statusOf(grant, 'DELETE')];
    expect([results, server.seen]).toEqual([
      [200, 200, 403],
      ['/watch', PODS, PODS],
    ]);
    const lines = readFileSync(scratch.path('audit.log'), 'utf8').trim().split('\n');
    expect(lines.map((line) => JSON.parse(line).verb)).toEqual(['list', 'create', 'create', 'deletecollection']);
    expect(await statusOf(grantIn(file), 'DELETE')).toBe(200);
    expect((await agentStatus(scratch)).limits).toEqual([
      { file: exported, flags: expect.stringMatching(/^--read-only --rules/) },
    ]);
    expect((await scratch.cli(['agent', 'env', '--dir', 'app', '--audit', 'app/audit.log'])).code).toBe(2);
    const toStream = await scratch.run('bash', [
      '-c',
      '"$0" "$1" agent env --audit /dev/fd/3 3> audit.log',
      process.execPath,
      CLI,
    ]);
    expect(toStream.stderr).toContain("the agent cannot write to this shell's /dev/fd/3");
  });

  test('leaves a shell with no login, and not with all of it, if the limits cannot be set', async () => {
    const [server, { kubectl }] = await Promise.all([echoServer(), fetchBinaries()]);
    const scratch = await machine({ cluster: server.cluster, user: { token: 'real' } });
    for (const flag of ['--read-only', '--readonly']) {
      const script = `eval "$(${CLI} agent env ${flag})" || ${kubectl} get --raw /`;
      expect((await scratch.run('bash', ['-c', script])).stderr).toMatch(/gets no login[^]*kubecred-agent-env-failed/);
    }
    expect(server.seen).toEqual([]);
    const env = { KUBECONFIG: /'(.*)'/.exec((await scratch.cli(['agent', 'env', '--read-only'])).stdout)[1] };
    await startAgent(scratch, { env });
    expect(await agentStatus(scratch, { env })).toMatchObject({ contexts: [{ name: 'lab' }], warnings: [] });
  });

  test('keeps a shell, as it does a run, from adding a context or ending every login', async () => {
    const { scratch, server } = await agent();
    const source = scratch.path('home/.kube/config');
    await scratch.write('team.yaml', kubeconfigText({ name: 'team', cluster: server.cluster, user: { token: 't' } }));
    const kept = await scratch.write(`${STATE}/doks/token`, 'stored');
    const before = readFileSync(source, 'utf8');
    const script = [
      'logout --all',
      'login --from team.yaml --yes',
      `login --from team.yaml --yes --kubeconfig ${source}`,
      `login new --server ${server.url} --oidc-issuer-url ${server.url} --oidc-client-id c`,
    ]
      .map((line) => `${CLI} ${line}`)
      .join('; ');
    const env = { KUBECONFIG: await exportFor(scratch, ['--read-only']) };
    const inRun = (prefix) => scratch.cli(['run', '--read-only', '--no-isolate', '--', 'sh', '-c', prefix + script]);
    for (const result of [scratch.run('sh', ['-c', script], { env }), inRun(''), inRun('unset KUBECONFIG; ')]) {
      expect((await result).stderr.match(/\[policy-denied\]/g)).toHaveLength(4);
    }
    expect([readFileSync(source, 'utf8'), readFileSync(kept, 'utf8'), server.seen]).toEqual([before, 'stored', []]);
    await stdoutOf(scratch.cli(['run', '--', CLI, 'login', '--from', 'team.yaml', '--yes']));
    expect(readFileSync(source, 'utf8')).toContain('team');
  });

  test('limits one shell, which neither a start-up file nor run --files undoes', async () => {
    const { scratch, file } = await agent();
    const limited = await exportFor(scratch, ['--only-namespace', 'shop']);
    const [grant, env] = [grantIn(limited), { KUBECONFIG: limited }];
    expect([await statusOf(grant, 'DELETE'), await statusOf(grant, 'GET', '/api/v1/pods')]).toEqual([200, 403]);
    expect(await statusOf(grantIn(file), 'GET', '/api/v1/pods')).toBe(200);
    const [again, app, files, inRun, unset] = await Promise.all([
      exportFor(scratch, [], { env }),
      scratch.cli(['agent', 'env', '--dir', 'app'], { env }),
      scratch.cli(['run', '--files', '--', 'sh', '-c', ':'], { env }),
      scratch.cli(['run', '--read-only', '--', CLI, 'agent', 'env']),
      scratch.cli(['agent', 'env', '--unset', '--shell', 'sh'], { env }),
    ]);
    expect([again, app.code, files.code, unset.stdout]).toEqual([limited, 2, 1, 'unset KUBECONFIG\n']);
    expect(inRun.stderr).toContain('this shell is limited');
  });
});
