// In each of these, plain kubectl would be one user or on one cluster, and a careless gateway another.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CLI, kubeconfigText, stdoutOf, unsignedJwt, until } from '../../lab/index.js';
import { signCertificate } from '../../src/pki/create.js';
import { codeOf } from '../support/raised.js';
import { agentFor, namespaces } from './agent-support.js';
import { agentStatus, call, exportFor, grantIn, STATE, shellPlugin } from './support.js';

const PODS = '/api/v1/namespaces/shop/pods';
const bash = (scratch, script, env) => scratch.run('bash', ['-c', script], { env });
const WHO = `{ said=$(kubectl get --raw /version); said=\${said#*'"user":"'}; echo "\${said%%'"'*}"; }`;

describe('what chooses the account', () => {
  test("any variable and the folder count for a plugin that kubecred does not know, in whoami and an app's restart too", async () => {
    const { scratch, file, named, edit } = await agentFor(['a']);
    await edit(named('a', { user: await shellPlugin(scratch, '"$CORP_ROLE$(cat .role 2>/dev/null)"') }));
    await stdoutOf(scratch.cli(['agent', 'restart'], { env: { CORP_ROLE: 'admin' } }));
    const env = { KUBECONFIG: file, CORP_ROLE: 'viewer' };
    await scratch.write('project/.role', '-of-project');
    expect(await stdoutOf(bash(scratch, `${WHO}; cd project; ${WHO}`, env))).toBe('viewer\nviewer-of-project\n');
    expect(await stdoutOf(scratch.cli(['whoami'], { env }))).toMatch(/^User: +user-viewer\n[^]*Method: +exec/);

    const app = grantIn(await exportFor(scratch, ['--dir', 'app'], { env }));
    expect((await call(app)).body.user).toBe('viewer');
    expect(readFileSync(scratch.path(STATE, 'agent/state.json'), 'utf8')).not.toContain('viewer');
    await stdoutOf(scratch.cli(['agent', 'restart'], { env: { CORP_ROLE: 'admin' } }));
    expect((await call(app)).body.message).toMatch(/"CORP_ROLE".*\[agent-environment-differs\]/);
  });

  test('ten terminals cause one run of a known plugin, and a change of its settings another', async () => {
    const { scratch, file, named, edit } = await agentFor(['a']);
    const { exec } = await shellPlugin(scratch, '"$(cat ~/.aws/credentials)$CORP_ROLE"', 'echo >> "$HOME/runs"');
    const command = await scratch.write('bin/aws', readFileSync(exec.command), 0o700);
    await edit(
      named('a', { user: { exec: { ...exec, command, args: ['eks', 'get-token', '--cluster-name', 'shop'] } } }),
    );
    await scratch.write('home/.aws/credentials', 'first');
    const userOf = async (variables) => (await call(grantIn(file, 'a', variables))).body.user;
    for (let terminal = 0; terminal < 10; terminal++)
      expect(await userOf({ SOME_SESSION: `${terminal}` })).toBe('first');
    expect(readFileSync(`${scratch.home}/runs`).length).toBe(1);
    await scratch.write('home/.aws/credentials', 'second');
    expect(await userOf()).toBe('second');
    // Such a program can read anything.
    await scratch.write('home/.aws/config', '[default]\ncredential_process = corp-login\n');
    expect([await userOf({ CORP_ROLE: '-a' }), await userOf({ CORP_ROLE: '-b' })]).toEqual(['second-a', 'second-b']);
  });

  test('the variable of --job-token-env is that of the caller', async () => {
    const { scratch, file, named, edit } = await agentFor(['a']);
    const args = ['get-token', '--job-token-env=JOB_JWT'];
    await edit(
      named('a', { user: { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'kubecred', args } } }),
    );
    const [admin, viewer] = ['admin', 'viewer'].map((sub) => unsignedJwt({ sub }, 600));
    await stdoutOf(scratch.cli(['agent', 'restart'], { env: { JOB_JWT: admin } }));
    for (const JOB_JWT of [viewer, admin])
      expect((await call(grantIn(file, 'a', { JOB_JWT }))).body.user).toBe(JOB_JWT);
    expect((await call(grantIn(file))).status).toBe(502);
  });

  test('a token file is followed at once, and its removal too', async () => {
    const { scratch, file, named, edit } = await agentFor(['a']);
    const tokenFile = await scratch.write('token', 'admin');
    await edit(named('a', { user: { tokenFile } }));
    expect((await call(grantIn(file))).body.user).toBe('admin');
    writeFileSync(tokenFile, 'viewer');
    expect((await call(grantIn(file))).body.user).toBe('viewer');
    rmSync(tokenFile);
    expect(codeOf(await call(grantIn(file)))).toBe('token-file-unreadable');
  });
});

test('a source that stays empty is served for a short time only', async () => {
  const { scratch, file, source, named, edit } = await agentFor(['a']);
  writeFileSync(source, '');
  await until(async () => codeOf(await call(grantIn(file))) === 'kubeconfig-empty', { intervalMs: 250 });
  await edit(named('a'));
  expect([(await call(grantIn(file))).body.user, (await agentStatus(scratch)).warnings]).toEqual(['a', []]);
});

test('a caller with a client certificate of its own is refused, by the agent and by run', async () => {
  const { scratch, file, server } = await agentFor(['admin']);
  const { cert, key } = await signCertificate(server.authority, { commonName: 'alice', usage: 'client' });
  const flags = `--client-certificate ${await scratch.write('alice.crt', cert)} --client-key ${await scratch.write('alice.key', key.reveal())}`;
  for (const prefix of [`KUBECONFIG=${file}`, `${CLI} run --`]) {
    const { code, stderr } = await bash(scratch, `${prefix} kubectl ${flags} get --raw /version`);
    expect([code, stderr]).toEqual([1, expect.stringContaining('[gateway-credential-refused]')]);
  }
  expect((await bash(scratch, 'kubectl --user admin get --raw /version', { KUBECONFIG: file })).stderr).toContain(
    '[gateway-secret-invalid]',
  );
  expect(server.seen).toEqual([]);
});

describe('agent env', () => {
  test('never leaves a run, whatever a start-up file does', async () => {
    const { scratch, source } = await agentFor(['prod', 'staging']);
    const startUp = `export KUBECONFIG=${source}; ${CLI} agent start; eval "$(${CLI} agent env)"`;
    const script = `${startUp}; ${WHO}; eval "$(${CLI} agent env --unset)"; ${WHO}; ${CLI} agent env --dir app; echo $?`;
    for (const flags of [[], ['--files']]) {
      const run = scratch.cli(['run', '--context', 'staging', ...flags, '--', 'bash', '-c', script]);
      expect(await stdoutOf(run)).toBe('staging\nstaging\n2\n');
    }
  });

  test("leaves a shell that names other files than the agent's where it is", async () => {
    const { scratch, named } = await agentFor(['prod']);
    const KUBECONFIG = await scratch.write('staging.yaml', kubeconfigText(named('staging')));
    const { stdout, stderr } = await bash(scratch, `eval "$(${CLI} agent env)"; ${WHO}`, { KUBECONFIG });
    expect([stdout, stderr]).toEqual(['staging\n', expect.stringContaining('[agent-sources-differ]')]);
  });

  test('gives the agent to no shell or app whose own kubeconfig is another, or is missing', async () => {
    const { scratch, named } = await agentFor(['prod']);
    const staging = await scratch.write('staging.yaml', kubeconfigText(named('staging')));
    const [missing, app] = await Promise.all([
      scratch.cli(['agent', 'env'], { env: { KUBECONFIG: scratch.path('stagng.yaml') } }),
      scratch.cli(['agent', 'env', '--dir', 'app'], { env: { KUBECONFIG: staging } }),
    ]);
    expect([missing.stdout, app.stdout, app.code]).toEqual(['', '', 1]);
    for (const { stderr } of [missing, app]) expect(stderr).toContain('[agent-sources-differ]');
  });

  test('after a failure, goes on from the kubeconfig and the limits that the shell had', async () => {
    const { scratch, named } = await agentFor(['prod', 'dev']);
    const KUBECONFIG = await scratch.write('staging.yaml', kubeconfigText(named('staging')));
    const env = (flags) => `eval "$(${CLI} agent env ${flags})"`;
    const refused = [env('--read-only'), env('--read-only'), env(''), WHO, `${CLI} whoami`, env('--unset'), WHO];
    const blocked = await bash(scratch, refused.join('; '), { KUBECONFIG });
    expect([blocked.stdout, blocked.stderr.match(/\[agent-shell-blocked\]/g).length]).toEqual(['\nstaging\n', 2]);

    const start = [env('--read-only'), 'kubectl config use-context dev >&2', env('--only-namespace=Bad!')];
    const { stdout, stderr } = await bash(scratch, [...start, env('--context dev --context prod'), WHO].join('; '));
    expect([stdout, stderr]).toEqual(['dev\n', expect.stringContaining('has the limits --read-only --context dev')]);
  });

  test('refuses the requests of a limited shell whose edit was discarded, until it is applied again', async () => {
    const { scratch } = await agentFor(['prod']);
    const env = `eval "$(${CLI} agent env --read-only)"`;
    const edit = 'kubectl config set-credentials prod --token=bob >&2';
    const { stdout, stderr } = await bash(scratch, [env, edit, WHO, WHO, env, WHO].join('; '));
    expect(readFileSync(/they are in (\S+)\. /.exec(stderr)[1], 'utf8')).toContain('token: bob');
    expect([stdout, stderr.match(/Conflict.*\[agent-changes-discarded\]/g)?.length]).toEqual(['\n\nprod\n', 2]);
  });

  test('carries the context and the namespace into a limited shell and out of it', async () => {
    const { scratch, source } = await agentFor(['prod', 'staging', 'dev']);
    const env = (flags) => `eval "$(${CLI} agent env ${flags})"`;
    const where = `kubectl config view --minify -o 'jsonpath={.current-context}/{..namespace} '`;
    // Another shell with the same limits is on prod, and has to stay there.
    const other = await exportFor(scratch, ['--read-only']);
    await stdoutOf(scratch.run('kubectl', ['config', 'use-context', 'dev'], { env: { KUBECONFIG: other } }));
    const steps = [
      `${env('')}; kubectl config use-context staging >&2; kubectl config set-context --current --namespace one >&2`,
      env('--read-only'),
      `kubectl config use-context dev >&2; kubectl config set-context --current --namespace two >&2; ${env('--only-namespace two')}`,
      env('--unset'),
      `${env('--context prod')}`,
      env('--no-limits'),
    ];
    const { stdout, stderr } = await bash(scratch, steps.map((step) => `${step}; ${where}`).join('; '));
    expect(stdout, stderr).toBe('staging/one staging/one dev/two dev/two prod/ dev/two ');
    expect(stderr).toContain('This shell has the limits --read-only --only-namespace two');
    expect(namespaces(source)).toEqual({ prod: undefined, staging: 'one', dev: 'two' });
  });

  test("keeps an app's limits and contexts until --no-limits, even if the app deletes its file", async () => {
    const { scratch, file } = await agentFor(['prod', 'staging']);
    const app = await exportFor(scratch, ['--dir', 'app', '--read-only', '--context', 'staging']);
    const check = async () => [
      Object.keys(namespaces(app)),
      (await call(grantIn(app), PODS, { method: 'DELETE' })).status,
    ];
    await exportFor(scratch, ['--dir', 'app']);
    expect(await check()).toEqual([['staging'], 403]);
    const old = grantIn(app);
    expect((await call({ ...grantIn(file, 'prod'), token: old.token })).status).toBe(401);
    rmSync(app);
    await until(async () => (await call(old, PODS)).status === 401);
    await stdoutOf(scratch.cli(['agent', 'restart']));
    await exportFor(scratch, ['--dir', 'app', '--audit', 'audit']);
    expect(await check()).toEqual([['staging'], 403]);
    await exportFor(scratch, ['--dir', 'app', '--no-limits']);
    expect(await check()).toEqual([['prod', 'staging'], 200]);
    expect((await scratch.cli(['agent', 'env', '--dir', 'app', '--context', 'absent'])).stderr).toContain(
      '[context-not-found]',
    );
  });

  test("a shell's secret gives no context that --context left out", async () => {
    const { scratch, file, named, edit } = await agentFor(['prod']);
    const user = await shellPlugin(scratch, 'token');
    await edit(named('prod', { user }), named('staging', { user }));
    const limited = grantIn(await exportFor(scratch, ['--context', 'staging']));
    const prod = grantIn(file, 'prod');
    const token = limited.token.replace(limited.token.split('.')[2], prod.token.split('.')[2]);
    expect([(await call(limited)).status, (await call({ ...prod, token })).status]).toEqual([200, 401]);
  });
});

test('whoami, login and logout ask the gateway, with limits too', { timeout: 180_000 }, async () => {
  const { scratch, server, named, edit } = await agentFor(['a']);
  await edit(
    named('a', {
      user: await shellPlugin(scratch, '"run-${#runs}"', 'printf . >> "$HOME/runs"; runs=$(cat "$HOME/runs")'),
    }),
  );
  const KUBECONFIG = await exportFor(scratch, ['--read-only']);
  const script = `${CLI} whoami; ${CLI} login a; ${WHO}; ${CLI} logout a; ${WHO}`;
  const inShell = await bash(scratch, script, { KUBECONFIG });
  expect(inShell.stdout).toMatch(
    new RegExp(`^User: +user-run-1\\n[^]*${server.url}\\n[^]*Limits: +--read-only\\nrun-2\\nrun-3\\n$`),
  );
  for (const env of [{}, { KUBECONFIG }]) {
    const { stdout, stderr } = await scratch.cli(['run', '--ask', '--no-isolate', '--', 'bash', '-c', script], { env });
    const [first, second, third] = [...stdout.matchAll(/run-(\d+)/g)].map(([, count]) => Number(count));
    expect([second > first, third, stderr]).toEqual([
      true,
      second + 1,
      expect.stringContaining(`as "user-run-${second}"`),
    ]);
    expect(stdout).toContain(server.url);
  }
  const app = await exportFor(scratch, ['--dir', 'app']);
  expect((await scratch.cli(['logout', '--kubeconfig', app])).stderr).toContain('[policy-denied]');
});

test('run --files refuses to impersonate', async () => {
  const { scratch, named, edit } = await agentFor(['a']);
  await edit(named('a'), named('b', { user: { token: 'admin', as: 'nobody' } }));
  for (const flags of [
    ['--as', 'nobody'],
    ['--context', 'b'],
  ]) {
    expect(await scratch.cli(['run', '--files', ...flags, '--', 'date'])).toMatchObject({ code: 2, stdout: '' });
  }
});
