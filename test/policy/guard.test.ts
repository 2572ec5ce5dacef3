import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CLI, createExecPlugin, until } from '../../lab/index.js';
import { call, echoServer, grantIn, machine, modeOf, open, raw, setContexts, startRun } from '../gateway/support.js';
import { owned } from '../support/fixtures.js';
import { codeOf, readLines, role, yamlOf } from './support.js';

const SHOP = '/api/v1/namespaces/shop';
const UPGRADE = { connection: 'Upgrade', upgrade: 'websocket' };

async function limited(flags, { roles = [], routes = {} } = {}) {
  const server = await echoServer(routes);
  const scratch = await machine({ cluster: server.cluster, user: { token: 'real-token' } });
  await scratch.write('rules.yaml', yamlOf(...roles));
  const run = await startRun(scratch, flags);
  const grant = grantIn(run.file);
  const send = (line, options) => call(grant, line.split(' ')[1], { method: line.split(' ')[0], ...options });
  /** Each line gets this status, and reaches the server only if that is 200. */
  const expectStatus = async (status, lines, options) => {
    for (const line of lines) {
      const before = server.seen.length;
      const answer = await send(line, options);
      expect([answer.status, server.seen.length - before], line).toEqual([status, status === 200 ? 1 : 0]);
    }
  };
  return { server, scratch, run, grant, send, expectStatus };
}

describe('limits', () => {
  test('rules add to --read-only, and a refusal shows a rule that works when it is pasted', async () => {
    const roles = [role('shop', { resources: ['secrets'], resourceNames: ['db'], verbs: ['get', 'list'] })];
    const { send, expectStatus, scratch } = await limited(['--read-only', '--rules', 'rules.yaml'], { roles });
    await expectStatus(200, [
      'GET /api/v1/pods',
      `GET ${SHOP}/secrets/db`,
      `GET ${SHOP}/secrets?fieldSelector=metadata.name%3Ddb`,
    ]);
    await expectStatus(403, [`GET ${SHOP}/secrets`, 'GET /api/v1/namespaces/billing/secrets/db', 'GET /metrics']);

    const line = 'PATCH /apis/apps/v1/namespaces/shop/deployments/web/scale';
    const refused = await send(line);
    expect(refused.body).toMatchObject({ kind: 'Status', reason: 'Forbidden', code: 403 });
    expect(refused.body.message).toContain('(--read-only --rules) does not allow you to patch deployments.apps/scale');
    const pasted = /^ *(- \{.*)$/m.exec(refused.body.message)[1];
    await scratch.write('more.yaml', `${yamlOf({ ...role('shop'), rules: undefined })}rules:\n  ${pasted}\n`);
    const grant = grantIn((await startRun(scratch, ['--rules', 'more.yaml'])).file);
    expect((await call(grant, line.slice(6), { method: 'PATCH' })).status).toBe(200);
  });

  test('--only-namespace narrows the whole identity', async () => {
    const { send, expectStatus } = await limited(['--only-namespace', 'shop', '--only-namespace', 'a,b']);
    await expectStatus(200, [`DELETE ${SHOP}/secrets/x`, `GET ${SHOP}`, 'GET /api/v1/namespaces/b/pods', 'GET /apis']);
    await expectStatus(403, [
      'POST /api/v1/namespaces/billing/pods',
      'GET /api/v1/pods?fieldSelector=metadata.namespace%3Dshop',
      'GET /api/v1/nodes/n/proxy/pods',
      'GET /logs/',
      `DELETE ${SHOP}`,
      `PUT ${SHOP}/finalize`,
      `POST ${SHOP}/serviceaccounts/default/token`,
    ]);
    await expectStatus(403, [`GET ${SHOP}/pods`], { headers: { 'impersonate-user': 'root' } });
    expect((await send('GET /api/v1/namespaces/billing/pods')).body.message).toContain('--only-namespace billing');
  });

  test('--only-namespace narrows a ClusterRole, and a Role with no namespace takes that of the context', async () => {
    const roles = [
      role(undefined, { resources: ['pods', 'nodes'], verbs: ['list'] }),
      { ...role('x', { resources: ['services'], verbs: ['list'] }), metadata: { name: 'here' } },
    ];
    const flags = ['-n', 'shop', '--rules', 'rules.yaml', '--only-namespace', 'shop,a'];
    const { expectStatus } = await limited(flags, { roles });
    await expectStatus(200, [`GET ${SHOP}/pods`, `GET ${SHOP}/services`, 'GET /api/v1/namespaces/a/pods']);
    await expectStatus(403, ['GET /api/v1/nodes', 'GET /api/v1/namespaces/a/services', `GET ${SHOP}/pods/x`]);
  });

  test('streams, applies and impersonation need the rights that their request lines do not show', async () => {
    const roles = [
      role(undefined, { resources: ['*'], verbs: ['get', 'patch'] }),
      role(undefined, { resources: ['users'], resourceNames: ['bob'], verbs: ['impersonate'] }),
    ];
    const { expectStatus, scratch } = await limited(['--rules', 'rules.yaml'], { roles });
    // The rules were read once.
    await scratch.write('rules.yaml', yamlOf(role(undefined, { resources: ['*'], verbs: ['*'] })));
    await expectStatus(200, [`PATCH ${SHOP}/pods/x`, 'GET /api/v1/nodes/n/proxy/a%2Fb//c']);
    await expectStatus(200, [`GET ${SHOP}/pods/x/log`], { headers: UPGRADE });
    await expectStatus(403, [`GET ${SHOP}/pods/x/exec`, `GET ${SHOP}/pods/x/attach`]);
    await expectStatus(403, ['GET /api/v1/nodes/n/proxy/exec/a/b/c', 'GET /version'], { headers: UPGRADE });
    await expectStatus(403, [`PATCH ${SHOP}/pods/x`], { headers: { 'content-type': 'Application/Apply-Patch+yaml' } });
    const bob = { 'impersonate-user': 'bob' };
    await expectStatus(200, [`GET ${SHOP}/pods/x`], { headers: bob });
    await expectStatus(403, [`DELETE ${SHOP}/pods/x`], { headers: bob });
    for (const name of ['group', 'uid', 'extra-scopes', 'other']) {
      await expectStatus(403, [`GET ${SHOP}/pods/x`], { headers: { ...bob, [`impersonate-${name}`]: 'x' } });
    }
  });

  test('what cannot be classified is refused, whatever the rules allow', async () => {
    const roles = [role(undefined, { resources: ['*'], verbs: ['*'] }, { nonResourceURLs: ['*'], verbs: ['*'] })];
    const { grant, server } = await limited(['--rules', 'rules.yaml'], { roles });
    const paths = [
      '//pods',
      '/./pods',
      '/pods%2Fx',
      '/pods;x',
      '/Pods',
      '/pods/%2561',
      '/pods/%zz',
      '/pods#',
      '/watch',
    ];
    for (const [line, ...headers] of [
      ...paths.map((path) => [`GET /api/v1${path}`]),
      ['GET /api/v1/pods?watch=0&watch=1'],
      ['GET /api/v1/pods?a=b;watch=1'],
      ['GET /%25%32%65%25%32%65/a'],
      ['POST /api/v1/watch/pods'],
      ['OPTIONS /api/v1/pods'],
      ['GET /api/v1/pods', 'X-HTTP-Method-Override: DELETE'],
      ['GET /api/v1/pods', 'X-Remote-User: root'],
    ]) {
      expect(await raw(grant, line, ...headers), line).toMatch(/^HTTP\/1.1 403[^]*policy-request-unclear/);
    }
    expect(server.connections()).toBe(0);
  });

  test('a limited command runs no plugin for a refusal, and does not see why a login failed', async () => {
    const [server, scratch] = await Promise.all([echoServer(), machine()]);
    const plugin = await owned(createExecPlugin(scratch, { stderr: 'profile of carol expired', exitCode: 3 }));
    await setContexts(scratch, { cluster: server.cluster, user: plugin.user });
    const run = await startRun(scratch, ['--read-only', '--audit', 'audit']);
    expect(codeOf(await call(grantIn(run.file), '/api/v1/secrets'))).toBe('policy-denied');
    expect(plugin.runs()).toBe(0);
    const failed = await call(grantIn(run.file), '/api/v1/pods');
    expect([failed.status, codeOf(failed)]).toEqual([502, 'exec-failed']);
    for (const hidden of ['carol', scratch.dir]) expect(failed.text).not.toContain(hidden);
    await run.waitFor(/warning: .*\[exec-failed\][^]*carol expired/);
    expect(readLines(scratch.path('audit')).map(({ responseStatus }) => responseStatus.code)).toEqual([403, 502]);
  });

  test('run --files inside a limited run does not go back to the original login', async () => {
    const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 'real-token' } });
    const { stderr } = await scratch.cli(['run', '--read-only', '--', CLI, 'run', '--files', '--', 'ls']);
    expect(stderr).toContain('[gateway-marker-invalid]');
  });
});

describe('--audit', () => {
  test('each answer has one line, with no body and no credential', async () => {
    const routes = { [`${SHOP}/pods/stuck`]: () => {}, [`${SHOP}/pods?watch=1`]: (_, out) => out.flushHeaders() };
    const { send, grant, scratch, server, run } = await limited(['--only-namespace', 'shop', '--audit', 'a'], {
      routes,
    });
    await send(`POST ${SHOP}/secrets`, { body: { data: 'planted-body' } });
    await send('DELETE /apis/apps/v1/namespaces/billing/deployments/web');
    await send(`POST ${SHOP}/pods/p/exec?command=db&command=--password&command=planted&command=a%0Ab%C2%9B`);
    await send(`GET ${SHOP}/services/s/proxy/?key=planted`, { headers: { 'user-agent': grant.token } });
    await raw(grant, 'GET /api/v1//pods');
    await once(open(grant, `${SHOP}/pods?watch=1`).end(), 'response');
    open(grant, `${SHOP}/pods/stuck`).end();
    await until(() => server.seen.includes(`${SHOP}/pods/stuck`));
    await run.stop();

    const lines = readLines(scratch.path('a')).filter(({ stage }) => stage !== 'RequestReceived');
    const decision = 'authorization.k8s.io/decision';
    expect(lines.map((line) => `${line.verb} ${line.responseStatus.code} ${line.annotations[decision]}`)).toEqual([
      'create 200 allow',
      'delete 403 forbid',
      'create 200 allow',
      'get 200 allow',
      'get 403 forbid',
      'watch 200 allow',
      'get 499 allow',
    ]);
    const objectRef = {
      apiGroup: 'apps',
      apiVersion: 'v1',
      resource: 'deployments',
      namespace: 'billing',
      name: 'web',
    };
    expect(lines[1].objectRef).toEqual(objectRef);
    expect(Date.now() - Date.parse(lines[1].requestReceivedTimestamp)).toBeLessThan(600_000);
    expect(lines[2].command).toEqual(['db', '--password', '[secret]', 'a\nb\x9b']);
    expect(readFileSync(scratch.path('a'), 'utf8')).not.toMatch(/planted|real-token|kubecred_|\x9b/);
    expect(modeOf(scratch.path('a'))).toBe('600');
  });

  test('requests stop when the file is deleted', async () => {
    const { send, expectStatus, scratch, run } = await limited(['--audit', 'audit']);
    await expectStatus(200, ['GET /api']);
    rmSync(scratch.path('audit'));
    await expectStatus(503, ['GET /api', `DELETE ${SHOP}/pods/x`]);
    expect(codeOf(await send('GET /api'))).toBe('audit-unwritable');
    await run.waitFor(/warning: the audit file cannot be written/);
  });

  test('when the file cannot grow, the answer without a line is withheld, and no further request is sent', async () => {
    const server = await echoServer();
    const scratch = await machine({ cluster: server.cluster, user: { token: 't' } });
    await scratch.write('audit', '\n'.repeat(16 * 1024 - 10));
    const script = 'trap "" XFSZ; ulimit -f 16; exec "$0" run --audit audit -- sh -c \'echo "at $KUBECONFIG"; cat\'';
    const run = await owned(scratch.start('bash', ['-c', script, CLI]));
    const grant = grantIn((await run.waitFor(/^at (.*)\n/m))[1]);
    for (const path of ['/api', '/apis', '/version']) expect((await call(grant, path)).status).toBe(503);
    expect(server.seen).toEqual(['/api']);
    run.child.stdin.end();
  });
});

describe('bad input stops the run before the command starts', () => {
  const withFiles = ['--read-only', '--only-namespace a', '--rules r', '--audit a', '--learn l', '--isolate'];
  test.each([
    ...withFiles.map((flags) => [`${flags} --files`, 'usage']),
    ['--only-namespace Shop', 'usage'],
    ['--only-namespace=', 'usage'],
    ['--rules=', 'usage'],
    ['--rules a --rules b', 'usage'],
    ['--audit same --learn same', 'usage'],
    ['--allow-env X', 'usage'],
    ['--listen example.test', 'usage'],
    ['--rules absent', 'rules-unreadable'],
    ['--rules precious', 'rules-invalid'],
    ['--audit no/folder', 'audit-unwritable'],
    ['--audit link', 'audit-unwritable'],
    ...(existsSync('/dev/full') ? [['--audit /dev/full', 'audit-unwritable']] : []),
    ['--learn link', 'file-unwritable'],
  ])('%s', async (flags, errorCode) => {
    const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 't' } });
    symlinkSync(await scratch.write('precious', 'mine'), scratch.path('link'));
    const { code, stdout, stderr } = await scratch.cli(['run', ...flags.split(' '), '--', 'date']);
    expect(stderr).toContain(`[${errorCode}]`);
    expect([code, stdout]).toEqual([errorCode === 'usage' ? 2 : 1, '']);
    expect(readFileSync(scratch.path('precious'), 'utf8')).toBe('mine');
  });
});

test('--learn says in the file and in its output where the roles apply to every Secret', async () => {
  const { send, scratch, run } = await limited(['--learn', 'roles']);
  await send(`PUT ${SHOP}/secrets/sh.helm.release.v1.web.v2`);
  await send('GET /api/v1/namespaces/billing/secrets/db');
  const { stderr } = await run.stop();
  for (const text of [stderr, readFileSync(scratch.path('roles'), 'utf8')]) {
    expect(text.replace(/\s+/g, ' ').match(/These roles .*?\./g)).toEqual([
      'These roles allow their holder to delete, read the values of, and update every Secret in the namespace "shop".',
    ]);
    expect(text).toContain('HELM_DRIVER=configmap');
  }
});

test('--learn keeps an earlier file if the command sends no request, and leaves out what the server refused', async () => {
  const routes = { [`${SHOP}/secrets`]: (_, response) => response.writeHead(403).end() };
  const { send, scratch, run } = await limited(['--learn', 'roles'], { routes });
  for (const path of ['/version', `${SHOP}/secrets`, `${SHOP}/pods/a`, `${SHOP}/pods/b`]) await send(`GET ${path}`);
  expect((await run.stop()).stderr).toMatch(/Wrote 1 rule[^]*may be incomplete/);
  const learnt = readFileSync(scratch.path('roles'), 'utf8');
  expect(learnt).toMatch(/resourceNames:\n +- a\n +- b\n/);
  expect((await scratch.cli(['run', '--learn', 'roles', '--', 'date'])).stderr).toContain('was not changed');
  expect(readFileSync(scratch.path('roles'), 'utf8')).toBe(learnt);
});
