import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  CLI,
  createExecPlugin,
  fetchBinaries,
  findProgram,
  sendJson,
  startOidcIssuer,
  stdoutOf,
  unsignedJwt,
  until,
} from '../../lab/index.js';
import { awkCaller, nodeCaller, parseCallerToken } from '../../src/gateway/agent/caller.js';
import { variablesOf } from '../../src/gateway/environment.js';
import { owned, testScratch } from '../support/fixtures.js';
import { fc } from '../support/property.js';
import {
  agentStatus,
  call,
  echoServer,
  exportFor,
  grantIn,
  isAlive,
  machine,
  readYaml,
  STATE,
  setContexts,
  shellPlugin,
  startAgent,
} from './support.js';

/** An agent that was started as the administrator, for a context that names no profile. */
async function adminAgent(token = '"${AWS_PROFILE-none}$AWS_SESSION_TOKEN"', script = 'echo >> "$HOME/runs"') {
  const [server, scratch, { kubectl }] = await Promise.all([echoServer(), machine(), fetchBinaries()]);
  const context = { cluster: server.cluster, user: await shellPlugin(scratch, token, script) };
  await setContexts(scratch, context);
  await scratch.link('kubectl', kubectl);
  const file = await startAgent(scratch, { env: { AWS_PROFILE: 'admin' } });
  const userOf = async (env, ...prefix) => {
    const [command, ...args] = [...prefix, 'kubectl', 'get', '--raw', '/'];
    return JSON.parse(await stdoutOf(scratch.run(command, args, { env: { KUBECONFIG: file, ...env } }))).user;
  };
  return { server, scratch, context, file, userOf, runs: () => readFileSync(`${scratch.home}/runs`).length };
}

describe("the caller's identity", () => {
  test('kubectl, run and run --files act as plain kubectl would, and each identity is cached apart', async () => {
    const { scratch, userOf, runs } = await adminAgent();
    for (const AWS_PROFILE of ['admin', 'readonly', undefined, 'readonly', 'admin']) {
      expect(await userOf({ AWS_PROFILE, WINDOWID: String(Math.random()) })).toBe(AWS_PROFILE ?? 'none');
    }
    expect(runs()).toBe(3);
    for (const flags of [[], ['--files']]) {
      expect(await userOf({ AWS_PROFILE: 'readonly' }, CLI, 'run', ...flags, '--')).toBe('readonly');
    }
    await userOf({ AWS_PROFILE: 'admin', AWS_SESSION_TOKEN: '-temporary' });
    const [status] = (await agentStatus(scratch, { env: { AWS_PROFILE: 'admin' } })).contexts;
    expect([status.identity, ...status.others.map(({ variables }) => variables.join())]).toEqual([
      'user-admin',
      'no AWS_PROFILE',
      'AWS_PROFILE=readonly',
      'AWS_SESSION_TOKEN',
    ]);
  });

  test("a relative path is the caller's, and a variable that the context sets splits no login", async () => {
    const { scratch, context, file, userOf, runs } = await adminAgent('"$(cat "$AWS_CONFIG_FILE")"');
    const exec = { ...context.user.exec, env: [{ name: 'AWS_PROFILE', value: 'fixed' }] };
    await setContexts(scratch, { ...context, user: { exec } });
    await scratch.write('aws.ini', 'of-the-agent');
    await scratch.write('project/aws.ini', 'of-the-project');
    for (const AWS_PROFILE of ['a', 'b']) {
      const env = { AWS_CONFIG_FILE: 'aws.ini', AWS_PROFILE };
      expect(await userOf(env, 'sh', '-c', 'cd project; exec "$@"', 'sh')).toBe('of-the-project');
    }
    expect(runs()).toBe(1);
    expect(readFileSync(file, 'utf8')).not.toContain('kubecred_');
  });

  test('a variable that the context sets splits no built-in login either', async () => {
    const { scratch, context, userOf } = await adminAgent();
    const env = [{ name: 'AWS_PROFILE', value: 'fixed' }];
    const exec = { ...context.user.exec, command: 'kubecred', args: ['get-token', '--eks-cluster=shop'], env };
    await setContexts(scratch, { ...context, user: { exec } });
    await scratch.write(
      'home/.aws/credentials',
      '[fixed]\naws_access_key_id = AKIA\naws_secret_access_key = made-up\n',
    );
    for (const AWS_PROFILE of ['a', 'b']) await userOf({ AWS_PROFILE });
    const [{ state, others }] = (await agentStatus(scratch)).contexts;
    expect([state, others]).toEqual(['ready', undefined]);
  });

  test("aws-iam-authenticator's own variables are the caller's", async () => {
    const { userOf } = await adminAgent('"$DEFAULT_ROLE@$KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID"');
    expect(await userOf({ DEFAULT_ROLE: 'viewer', KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID: 'shop' })).toBe(
      'viewer@shop',
    );
    expect(await userOf({})).toBe('@');
  });

  test('the variables go to no other server', async () => {
    const { scratch, file, server } = await adminAgent();
    const other = server.url.replace('127.0.0.1', 'localhost');
    const args = ['--kubeconfig', file, '--server', other, '--insecure-skip-tls-verify', 'get', '--raw', '/'];
    expect((await scratch.run('kubectl', args)).stderr).toContain('only with the server of its own context');
    expect(server.seen).toEqual([]);
  });

  test('an app acts as the shell that set it up, cannot choose variables, and its secrets are not stored', async () => {
    const { scratch, file } = await adminAgent();
    const env = { AWS_PROFILE: 'readonly', AWS_SESSION_TOKEN: '-temporary' };
    const app = grantIn(await exportFor(scratch, ['--dir', 'app'], { env }));
    expect((await call(app)).body.user).toBe('readonly-temporary');
    const [, , id] = grantIn(file).token.split('.');
    expect((await call({ ...app, token: `caller.${app.token}.${id}.AWS_PROFILE=admin` })).status).toBe(401);
    expect(readFileSync(scratch.path(STATE, 'agent/state.json'), 'utf8')).not.toContain('temporary');

    await stdoutOf(scratch.cli(['agent', 'restart'], { env: { AWS_PROFILE: 'admin', AWS_SESSION_TOKEN: '-other' } }));
    expect((await call(app)).body.message).toContain('[agent-environment-differs]');
    await stdoutOf(scratch.cli(['agent', 'restart'], { env: { ...env, AWS_PROFILE: 'admin' } }));
    expect((await call(app)).body.user).toBe('readonly-temporary');
  });

  test('each script passes any value exactly', async () => {
    const scratch = await testScratch();
    const busybox = findProgram('busybox');
    const scripts = [awkCaller(findProgram('awk')), nodeCaller()];
    if (busybox) scripts.push(awkCaller(await scratch.link('awk', busybox)));
    const value = fc.string({ unit: 'binary' }).map((text) => `${text.replaceAll('\0', '')}"\\%+&=. \n'`);
    const [values] = fc.sample(fc.array(value, { minLength: 50, maxLength: 50 }), 1);
    const env = Object.fromEntries(values.map((text, index) => [`AWS_V${index}`, text]));
    Object.assign(env, { AWS_EMPTY: '', AWS_CONFIG_FILE: 'relative', WINDOWID: 'not-sent', LC_ALL: 'C' });
    for (const script of scripts) {
      await scratch.write(script.name, script.text('secret'));
      const { command, args } = script.user(scratch.dir, 'id').exec;
      const { token } = JSON.parse(execFileSync(command, args, { env, cwd: scratch.dir })).status;
      expect(token).toMatch(/^[!-~]+$/);
      expect(parseCallerToken(token)).toMatchObject({ secret: 'secret', id: 'id' });
      expect(parseCallerToken(token).variables()).toEqual(variablesOf({ env, cwd: scratch.dir }));
    }
  });
});

describe('a login that waits for a person', () => {
  // Like kubelogin with its port, it fails while another instance is running.
  const WAITS = `
    if test -e "$HOME/pid" && kill -0 "$(cat "$HOME/pid")"; then echo 'address already in use' >&2; exit 1; fi 2>/dev/null
    echo $$ > "$HOME/pid"; echo >> "$HOME/runs"
    printf '\\033[2JOpen https://sso.example/device and enter ABCD-EFGH\\nclient_secret=sample-secret\\n' >&2
    test -t 0 || exec sleep 600
    read answer`;

  test('gives callers an error that names kubecred login, shows its prompt, and gives way to a login', async () => {
    const { scratch, file, userOf, runs } = await adminAgent('"$answer"', WAITS);
    const env = { KUBECONFIG: file };
    const { code, stderr } = await scratch.run('kubectl', ['get', 'pods'], { env });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/agent-login-waiting.*kubecred login --context lab/)]);
    expect(stderr).not.toContain('ABCD');
    const status = await stdoutOf(scratch.cli(['agent', 'status']));
    expect(status).toMatch(
      /^lab +logging-in.*\n\n.*\n {2}\| Open https:\/\/sso.example\/device and enter ABCD-EFGH\n.*=\[secret\]\n$/m,
    );

    const waiting = Number(readFileSync(`${scratch.home}/pid`));
    const args = ['-qec', `${CLI} agent login`, '/dev/null'];
    const terminal = await owned(scratch.start(findProgram('script'), args, { env }));
    await terminal.waitFor(/ABCD-EFGH/);
    // A poller such as k9s starts no rival meanwhile.
    expect([isAlive(waiting), (await call(grantIn(file))).status, runs()]).toEqual([false, 502, 2]);
    terminal.child.stdin.write('alice\n');
    expect((await terminal.result).code).toBe(0);
    expect([await userOf({}), runs()]).toEqual(['alice', 2]);
  });

  test('a login that is killed leaves the agent free', async () => {
    const { scratch, file, context } = await adminAgent();
    const plugin = await owned(createExecPlugin(scratch, () => new Promise(() => {})));
    await setContexts(scratch, { ...context, user: plugin.user });
    const login = scratch.startCli(['agent', 'login']);
    await until(() => plugin.runs() === 1);
    await login.stop('SIGKILL');
    plugin.set({ token: 'afterwards' });
    await until(async () => (await call(grantIn(file))).body.user === 'afterwards');
  });
});

test("an OIDC refresh, which rewrites the source, keeps the agent's connection and its back-off", async () => {
  const server = await echoServer({ '/refused': (_, response) => sendJson(response, 401, {}) });
  const [scratch, issuer] = [await machine(), await owned(startOidcIssuer())];
  const config = {
    'idp-issuer-url': issuer.url,
    'idp-certificate-authority-data': btoa(issuer.authority.cert),
    'client-id': 'kubectl',
    'id-token': unsignedJwt({ sub: 'developer' }, -60),
    'refresh-token': 'refresh-1',
  };
  const source = await setContexts(scratch, {
    cluster: server.cluster,
    user: { 'auth-provider': { name: 'oidc', config } },
  });
  const grant = grantIn(await startAgent(scratch));
  for (const _ of [1, 2]) expect((await call(grant)).status).toBe(200);
  expect(readYaml(source).users[0].user['auth-provider'].config['refresh-token']).toBe('refresh-2');
  expect([issuer.refreshes(), server.connections()]).toEqual([1, 1]);

  // The waits double from a second, so only a forgotten back-off gives a refresh for each request.
  for (let count = 0; count < 20; count++) expect((await call(grant, '/refused')).status).toBe(401);
  expect(issuer.refreshes()).toBeLessThan(9);
  expect([issuer.refusals(), server.connections()]).toEqual([0, 1]);
});
