import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CLI, findProgram, stdoutOf } from '../../lab/index.js';
import { parseAnswer } from '../../src/cli/approve/answers.js';
import { prepareRun } from '../../src/gateway/run/prepare.js';
import { planCrd } from '../../src/link/controller/crd.js';
import {
  agentStatus,
  call,
  echoServer,
  exportFor,
  grantIn,
  machine,
  STATE,
  startAgent,
  startRun,
} from '../gateway/support.js';
import { owned, useCluster } from '../support/fixtures.js';
import { startApprove } from './approver.js';
import { codeOf, namespace, readLines } from './support.js';

const cluster = useCluster();
let count = 0;

/** A namespace with a ConfigMap and a Secret, and a machine whose context "prod" leads there. */
async function setUp(...others) {
  const name = `shop-${++count}`;
  const metadata = { name: 'web', namespace: name };
  await cluster.apply([
    namespace(name),
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { colour: 'red', motto: 'as it was' } },
    { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { password: 'old-value', kept: 'kept-value' } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
  ]);
  const prod = { name: 'prod', cluster: cluster.cluster, user: { token: cluster.staticTokens.admin }, namespace: name };
  const scratch = await machine(prod, ...others.map((other) => ({ ...prod, ...other })));
  await scratch.link('kubectl', cluster.kubectlPath);
  await scratch.link('diff', findProgram('diff'));
  const base = `/api/v1/namespaces/${name}`;
  const kubectl = (file, line, input) => scratch.run('kubectl', line.split(' '), { env: { KUBECONFIG: file }, input });
  const stored = async (path = 'configmaps/web') => (await cluster.request('GET', `${base}/${path}`)).body;
  return { scratch, name, base, kubectl, stored };
}

const patch = (grant, path, body) =>
  call(grant, path, { method: 'PATCH', body, headers: { 'content-type': 'application/merge-patch+json' } });

describe('--ask', () => {
  test('reads pass, a write shows the diff of kubectl, a no changes nothing, and the audit file has each answer', async () => {
    const { scratch, name, kubectl, stored } = await setUp();
    const run = await startRun(scratch, ['--ask', '--no-isolate', '--audit', 'audit']);
    await stdoutOf(kubectl(run.file, 'get configmaps'));
    expect((await kubectl(run.file, 'delete configmap web')).stderr).toMatch(
      /\[approval-unavailable\][^]*kubecred approve/,
    );

    const approve = await startApprove(scratch);
    expect((await scratch.cli(['approve'])).stderr).toContain('[approve-already-running]');
    const manifest = JSON.stringify({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'web' },
      data: { colour: 'dark blue', size: '3' },
    });
    const apply = '--server-side --force-conflicts --validate=false -f -';
    const changedLines = (text) => text.split('\n').flatMap((line) => /^ *([+-] +\w.*)/.exec(line)?.[1] ?? []);
    const expected = changedLines(
      (await kubectl(scratch.path('home/.kube/config'), `diff ${apply.replace(' --validate=false', '')}`, manifest))
        .stdout,
    );
    const [shown, refused] = await Promise.all([approve.answer('n'), kubectl(run.file, `apply ${apply}`, manifest)]);
    expect(shown).toMatch(
      new RegExp(
        `Context: +prod .*\\nCaller: +sh, under kubecred run.*\\nWants to: +patch configmaps "web" in the namespace "${name}"`,
      ),
    );
    expect([changedLines(shown), expected.length]).toEqual([expected, 4]);
    expect([refused.stderr, (await stored()).data.colour]).toEqual([
      expect.stringContaining('[approval-refused]'),
      'red',
    ]);

    await Promise.all([approve.answer('y'), stdoutOf(kubectl(run.file, 'create configmap made'))]);
    await Promise.all([approve.answer('y'), stdoutOf(kubectl(run.file, 'delete configmap made --dry-run=server'))]);
    const [removal] = await Promise.all([
      approve.answer('y'),
      stdoutOf(kubectl(run.file, 'delete configmap web --wait=false')),
    ]);
    expect([removal, (await stored()).code]).toEqual([expect.stringContaining('-  motto: as it was'), 404]);
    expect((await run.stop()).stderr).toBe(
      `What the command changed on "prod":\n  created configmaps "made" in "${name}"\n  deleted configmaps "web" in "${name}"\n`,
    );
    const writes = readLines(scratch.path('audit')).filter(({ verb }) => !/get|list/.test(verb));
    const describeLine = ({ verb, objectRef, responseStatus, annotations }) =>
      [
        verb,
        objectRef.name,
        responseStatus?.code ?? 'sent',
        annotations['kubecred/approval'],
        annotations['kubecred/dry-run'],
      ]
        .join(' ')
        .trim();
    expect(writes.map(describeLine)).toEqual([
      'delete web 403',
      'patch web 403 no',
      'create made sent yes',
      'create made 201 yes',
      'delete made sent yes true',
      'delete made 200 yes true',
      'delete web sent yes',
      'delete web 200 yes',
    ]);
  });

  test("a preview shows no Secret's value, mints no token and obeys no escape, and a changed object is shown again", async () => {
    const { scratch, base, stored } = await setUp();
    const [run, approve] = await Promise.all([startRun(scratch, ['--ask', '--no-isolate']), startApprove(scratch)]);
    const grant = grantIn(run.file);
    const refuse = async (pending) => (await Promise.all([approve.answer('n'), pending]))[0];
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'new-value' };
    expect(
      await refuse(
        patch(grant, `${base}/secrets/web`, { stringData: { password: 'new-value' }, metadata: { annotations } }),
      ),
    ).toMatch(/- {2}password: .*\(before\).*\n.*\+ {2}password: .*\(after\)/);
    await refuse(patch(grant, `${base}/secrets/web`, { data: { password: 'new-value, not base64' } }));
    await refuse(call(grant, `${base}/secrets/web`, { method: 'DELETE' }));
    await refuse(call(grant, `${base}/secrets`));
    expect(await refuse(call(grant, `${base}/serviceaccounts/web/token`, { method: 'POST', body: {} }))).toContain(
      'gives the program a token',
    );
    const hostile = '\u001b[2J\u009b\rAllow it';
    const exec = call(
      grant,
      `${base}/pods/p/exec?command=sh&command=-c&command=${encodeURIComponent(`rm x${hostile}`)}`,
      { method: 'POST' },
    );
    expect(await refuse(exec)).toContain("sh -c $'rm x\\033");
    await refuse(patch(grant, `${base}/configmaps/web`, { data: { motto: hostile } }));
    const encoded = ['old-value', 'new-value', 'kept-value'].flatMap((value) => [value, btoa(value).replace(/=+/, '')]);
    for (const hidden of [...encoded, 'eyJ', '\u001b', '\u009b', '\r'])
      expect(approve.output().stdout).not.toContain(hidden);

    const pending = patch(grant, `${base}/configmaps/web`, { data: { colour: 'blue' } });
    await approve.question();
    await patch({ ...cluster, ca: cluster.ca.cert, token: cluster.staticTokens.admin }, `${base}/configmaps/web`, {
      data: { colour: 'green' },
    });
    approve.say('y');
    expect(await approve.question()).toMatch(/changed while you were reading[^]*- {2}colour: green/);
    expect((await stored()).data.colour).toBe('green');
    approve.say('y');
    expect([(await pending).status, (await stored()).data.colour]).toEqual([200, 'blue']);
  });

  test('a grant covers its kind or everything, for one caller and context, and never another namespace', async () => {
    const { scratch, name, base } = await setUp({ name: 'twin' });
    const flags = ['--ask', '--no-isolate', '--all-contexts', '--only-namespace', name];
    const [run, other, approve] = await Promise.all([
      startRun(scratch, flags),
      startRun(scratch, flags),
      startApprove(scratch),
    ]);
    const create = async (grant, kind, id) =>
      (await call(grant, `${base}/${kind}`, { method: 'POST', body: { metadata: { name: id } } })).status;
    const grant = grantIn(run.file);
    const burst = Promise.all(['a', 'b', 'c'].map((id) => create(grant, 'configmaps', id)));
    await approve.answer('maybe');
    expect([await approve.answer('k'), await burst]).toEqual([expect.any(String), [201, 201, 201]]);
    expect((await Promise.all([create(grant, 'secrets', 'a'), approve.answer('a')]))[0]).toBe(201);
    expect([await create(grant, 'serviceaccounts', 'a'), (await call(grant, `${base}/secrets`)).status]).toEqual([
      201, 200,
    ]);
    expect(codeOf(await call(grant, '/api/v1/namespaces/default/configmaps/x', { method: 'DELETE' }))).toBe(
      'policy-denied',
    );
    for (const stranger of [grantIn(run.file, 'twin'), grantIn(other.file)]) {
      expect((await Promise.all([create(stranger, 'configmaps', 'd'), approve.answer('n')]))[0]).toBe(403);
    }
  });

  test('no answer in two minutes is a no, a late yes allows nothing, and a grant ends on time', async () => {
    const { scratch, base, stored } = await setUp();
    const [timers, time] = [new Set(), { now: Date.now() }];
    const clock = {
      now: () => time.now,
      after: (ms, callback) => (ms === 120_000 && timers.add(callback), () => timers.delete(callback)),
    };
    const options = {
      ask: true,
      isolate: false,
      host: { env: scratch.env, cwd: scratch.dir, clock },
      onProblem: () => {},
    };
    const run = await owned(prepareRun(['true'], options, new AbortController().signal));
    const [grant, approve] = [grantIn(run.variables.KUBECONFIG), await startApprove(scratch)];
    const paint = (colour) => patch(grant, `${base}/configmaps/web`, { data: { colour } });
    const unanswered = paint('late');
    await approve.question();
    timers.forEach((callback) => callback());
    expect((await unanswered).body.message).toMatch(/nobody answered within 2m.*\[approval-refused\]/);
    await approve.waitFor(/no longer waiting/);
    approve.say('y');
    expect((await scratch.cli(['approve'])).code).toBe(1);
    await Promise.all([paint('first'), approve.answer('a 1m')]);
    await paint('second');
    time.now += 60_000;
    await Promise.all([paint('third'), approve.answer('n')]);
    expect((await stored()).data.colour).toBe('second');
  });

  test('a program under run or in a limited shell cannot approve, unlock or remove a guard', async () => {
    const { scratch } = await setUp();
    await startAgent(scratch);
    const env = { KUBECONFIG: await exportFor(scratch, ['--ask']) };
    const script = ['approve', 'approve --context prod --for 1h', 'agent guard prod --off']
      .map((line) => `${CLI} ${line}`)
      .join('; ');
    for (const result of [
      scratch.run('sh', ['-c', script], { env }),
      scratch.cli(['run', '--ask', '--no-isolate', '--', 'sh', '-c', script]),
    ]) {
      expect((await result).stderr.match(/\[approval-from-inside\]/g)).toHaveLength(3);
    }
  });
});

test('a guard holds writes from shells, apps and run, under any name, across restarts, until it is unlocked', {
  timeout: 180_000,
}, async () => {
  const elsewhere = await echoServer();
  const alias = { name: 'alias', cluster: cluster.gate.cluster };
  const { scratch, base, kubectl, stored } = await setUp(alias, { name: 'staging', cluster: elsewhere.cluster });
  const file = await startAgent(scratch);
  await stdoutOf(scratch.cli(['agent', 'guard', 'prod']));
  await stdoutOf(scratch.cli(['agent', 'restart']));
  expect((await agentStatus(scratch)).guards).toEqual([{ context: 'prod', server: cluster.server }]);
  const [app, run] = await Promise.all([
    exportFor(scratch, ['--dir', 'app']),
    startRun(scratch, ['--context', 'alias']),
  ]);
  const paint = (grant, colour = 'blue', query = '') =>
    patch(grant, `${base}/configmaps/web${query}`, { data: { colour } });
  const grants = [grantIn(file), grantIn(file, 'alias'), grantIn(app), grantIn(run.file)];
  for (const grant of grants) expect(codeOf(await paint(grant))).toBe('approval-unavailable');
  const [shell] = grants;
  const held = [
    call(shell, `${base}/pods/p/exec?command=ls`, { headers: { connection: 'Upgrade', upgrade: 'websocket' } }),
    call(shell, `${base}/configmaps/web?dryRun=All`, { method: 'DELETE', body: {} }),
    call(shell, `${base}/configmaps/web`, { method: 'DELETE', headers: { 'kubecred-approved': 'yes' } }),
  ];
  for (const answer of await Promise.all(held)) expect(codeOf(answer)).toBe('approval-unavailable');
  const free = [paint(grantIn(file, 'staging')), paint(shell, 'blue', '?dryRun=All'), call(shell, `${base}/secrets`)];
  expect((await Promise.all(free)).map(({ status }) => status)).toEqual([200, 200, 200]);
  await stdoutOf(kubectl(file, 'auth whoami'));
  expect([(await scratch.cli(['run', '--files', '--', 'date'])).code, (await stored()).data.colour]).toEqual([
    2,
    'red',
  ]);

  // Through two gateways, a person is asked once.
  const env = { KUBECONFIG: file };
  const approve = await startApprove(scratch, env);
  for (const flags of [[], ['--ask', '--no-isolate']]) {
    const inner = grantIn((await startRun(scratch, flags, { env })).file);
    const [shown, { status }] = await Promise.all([approve.answer('y'), paint(inner, `by-${flags.length}`)]);
    expect([shown, status]).toEqual([expect.stringContaining(`+  colour: by-${flags.length}`), 200]);
  }
  await approve.stop();

  await stdoutOf(scratch.cli(['approve', '--context', 'prod', '--for', '10m'], { env }));
  for (const grant of grants) expect((await paint(grant)).status).toBe(200);
  expect(await stdoutOf(scratch.cli(['agent', 'status']))).toMatch(/^Guards +prod .*unlocked until/m);
  await stdoutOf(scratch.cli(['approve', '--context', 'prod', '--for', '0']));
  expect((await paint(shell)).status).toBe(403);
  const guards = readFileSync(scratch.path(STATE, 'guards.json'));
  writeFileSync(scratch.path(STATE, 'guards.json'), guards.subarray(0, 20));
  expect(codeOf(await paint(shell))).toBe('guards-unreadable');
  const fixture = readFileSync(new URL('fixtures/guards-v1.json', import.meta.url), 'utf8');
  writeFileSync(scratch.path(STATE, 'guards.json'), fixture.replace('$SERVER', cluster.server));
  expect((await paint(shell)).status).toBe(403);
  await stdoutOf(scratch.cli(['agent', 'guard', 'prod', '--off']));
  expect((await paint(shell)).status).toBe(200);
});

test("a guard stops kubecred's own writes from an agent's shell, through the gateway or around it", async () => {
  const { scratch, name, base, stored } = await setUp();
  await cluster.apply([namespace('kubecred-system'), planCrd()]);
  await stdoutOf(cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']));
  const env = { KUBECONFIG: await startAgent(scratch) };
  await stdoutOf(scratch.cli(['agent', 'guard', 'prod']));
  const source = scratch.path('home/.kube/config');
  const issue = 'issue serviceaccount made --clusterrole view --out made.yaml';
  const link = `link add east --for flux -n ${name} --clusterrole view --remote-namespace ${name} --renewer rolling --yes`;
  const refusals = {
    [issue]: 'approval-unavailable',
    [`${issue} --kubeconfig ${source}`]: 'cluster-guarded',
    [`${link} --remote-context prod`]: 'approval-unavailable',
    [`${link} --kubeconfig ${source} --remote-kubeconfig ${source}`]: 'cluster-guarded',
    [`request -X DELETE ${base}/configmaps/web --kubeconfig ${source}`]: 'cluster-guarded',
  };
  const accounts = async () => (await cluster.request('GET', '/api/v1/serviceaccounts')).body.items;
  const before = await accounts();
  for (const [line, errorCode] of Object.entries(refusals)) {
    const { code, stderr } = await scratch.cli(line.split(' '), { env });
    expect([code, stderr], line).toEqual([1, expect.stringContaining(`[${errorCode}]`)]);
    expect(stderr, line).toContain('kubecred approve --context prod --for 10m');
  }
  expect([await accounts(), (await stored()).data.colour]).toEqual([before, 'red']);
  await stdoutOf(scratch.cli(`${issue} --kubeconfig ${source} --dry-run`.split(' '), { env }));
  await stdoutOf(scratch.cli(['approve', '--context', 'prod', '--for', '10m'], { env }));
  await stdoutOf(scratch.cli(`${issue} --kubeconfig ${source}`.split(' '), { env }));
});

test('can-i says yes only where the server and the policy both do', async () => {
  const { scratch, name, kubectl } = await setUp();
  const { file } = await startRun(scratch, ['--read-only', '--no-isolate', '--only-namespace', name]);
  const questions = { 'get pods': 'yes', 'delete pods': 'no', 'get secrets': 'no', 'get *': 'no', 'get nodes': 'no' };
  Object.assign(questions, { 'get pods -n default': 'no', 'get pods --subresource=exec': 'no', 'get /version': 'yes' });
  const answers = await Promise.all(Object.keys(questions).map((line) => kubectl(file, `auth can-i ${line}`)));
  expect(answers.map(({ stdout }) => stdout.split(/\s/)[0])).toEqual(Object.values(questions));
  const listed = await kubectl(file, 'auth can-i --list');
  expect([listed.code, listed.stdout]).toEqual([0, expect.stringContaining('/version')]);
  expect(listed.stdout).not.toMatch(/\[\*\]$|delete/m);
});

test('a write is in the audit file before the server has it, and a generated name afterwards', async () => {
  const { scratch, base } = await setUp();
  const run = await startRun(scratch, ['--audit', 'audit']);
  const made = await call(grantIn(run.file), `${base}/configmaps`, {
    method: 'POST',
    body: { metadata: { generateName: 'made-' } },
  });
  expect(readLines(scratch.path('audit')).map(({ objectRef }) => objectRef.name)).toEqual([
    undefined,
    made.body.metadata.name,
  ]);

  const server = await echoServer({ '/api/v1/nodes/n': () => killed.child.kill('SIGKILL') });
  const other = await machine({ cluster: server.cluster, user: { token: 't' } });
  const killed = await startRun(other, ['--audit', 'audit']);
  onTestFinished(() => void killed.child.stdin.end());
  await call(grantIn(killed.file), '/api/v1/nodes/n', { method: 'DELETE' }).catch(() => {});
  expect(readLines(other.path('audit'))).toMatchObject([
    { stage: 'RequestReceived', verb: 'delete', objectRef: { name: 'n' } },
  ]);
});

test.each([
  [' Yes ', 'yes', 0],
  ['k', 'kind', 900_000],
  ['all 5', 'all', 300_000],
  ['a 1h', 'all', 3_600_000],
  ...['', 'y 5m', 'a 0', 'a 13h', 'a soon', 'yes please', 'no, yes'].map((line) => [line]),
])('the answer %j', (line, scope, duration) => {
  expect(parseAnswer(line)).toEqual(scope && { scope, duration });
});
