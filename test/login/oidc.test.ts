import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { CLI, findProgram, kubeconfigText, sendJson, startHttpServer, unsignedJwt, until } from '../../lab/index.js';
import { ROBOT_SECRET } from '../../lab/oidc-provider.js';
import { splitCommand } from '../../src/credentials/plugin-flags.js';
import { prepareRun } from '../../src/gateway/run/prepare.js';
import { parseJwt } from '../../src/pki/jwt.js';
import { call, echoServer, grantIn } from '../gateway/support.js';
import { failureOf } from '../support/client.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { ANY_PORT, claimsOf, editLogins, ended, HOUR, machine, SCOPES, storeOf, useProvider } from './support.js';

const provider = useProvider();
const answering = (path, status, body) => (request, response, next) =>
  request.url.startsWith(path) ? sendJson(response, status, body) : next();
const page = (body) => (request, response, next) => (request.url === '/token' ? response.end(body) : next());
const redirectOf = (tab) => new URL(tab).searchParams.get('redirect_uri').replace('localhost', '127.0.0.1');

describe('grants', () => {
  test('the browser logs in with PKCE, and the login is stored privately and used again', async () => {
    const me = await machine(provider);
    const first = await me.fetch();
    expect(claimsOf(first)).toMatchObject({ email: 'ada@example.com', groups: ['developers'] });
    expect(new URL(me.tabs[0]).searchParams.get('code_challenge_method')).toBe('S256');
    expect((await me.pages[0]).text).toContain('You are logged in');
    const { file, folder } = storeOf(me.scratch);
    expect([statSync(file).mode & 0o777, statSync(folder).mode & 0o777]).toEqual([0o600, 0o700]);
    const connections = provider.connections();
    expect((await me.fetch()).token.reveal()).toBe(first.token.reveal());
    expect([me.tabs.length, provider.connections()]).toEqual([1, connections]);
  });

  test('a discovery document is followed through a redirect', async () => {
    provider.controls.intercept = (request, response, next) =>
      request.url.endsWith('configuration') ? response.writeHead(301, { location: '?moved' }).end() : next();
    expect(claimsOf(await (await machine(provider)).fetch()).sub).toBe('ada');
  });

  test("with a display and no $BROWSER, the system's browser is opened", async () => {
    const { scratch, args } = await machine(provider);
    await scratch.link('xdg-open', (await owned(provider.startBrowser(scratch, 'ada'))).path);
    const { stdout } = await scratch.cli(['get-token', ...args], { env: { DISPLAY: ':99' } });
    expect(parseJwt(JSON.parse(stdout).status.token).sub).toBe('ada');
  });

  test.each([
    ['linux', `'/opt/my browser' --profile="a b" c\\ d`, ['/opt/my browser', '--profile=a b', 'c d']],
    ['win32', `"C:\\My Apps\\b.exe" C:\\O'Brien\\ "\\\\host\\"`, ['C:\\My Apps\\b.exe', "C:\\O'Brien\\", '\\\\host\\']],
    ['linux', 'browser "unclosed', []],
  ])("a browser's command is split as on %s: %s", (platform, line, words) => {
    expect(splitCommand(line, { platform })).toEqual(words);
  });

  test('the device code slows down when told to', async () => {
    const me = await machine(provider, [...provider.args(), ...SCOPES, '--grant-type=device-code']);
    const polls = [];
    provider.controls.intercept = (request, response, next) =>
      request.url === '/token' && polls.push(me.clock.now()) === 1
        ? sendJson(response, 400, { error: 'slow_down' })
        : next();
    let prompt;
    const login = me.fetch({ openUrl: undefined, showCode: (shown) => (prompt = shown) });
    const ticking = setInterval(() => me.clock.advance(250), 10);
    await until(() => polls.length > 1);
    await provider.signIn(prompt.url, 'grace');
    expect(claimsOf(await login.finally(() => clearInterval(ticking))).sub).toBe('grace');
    expect(prompt.code).toMatch(/^\w{4}-\w{4}$/);
    expect(polls[1] - polls[0]).toBeGreaterThanOrEqual(5250);
  });

  test('a client without the device grant is told so', async () => {
    const other = await machine(provider, [...provider.args('another-app'), '--grant-type=device-code']);
    expect((await failureOf(other.fetch())).code).toBe('oidc-grant-unsupported');
  });

  test('client credentials work from a file as Notepad saves it, and where nothing can be stored', async () => {
    const me = await machine(provider, [
      ...provider.args('robot'),
      '--grant-type',
      'client-credentials',
      '--oidc-client-secret-file=~/secret',
    ]);
    expect((await failureOf(me.fetch())).code).toBe('oidc-secret-unreadable');
    await me.scratch.write('home/secret', 'not the secret');
    expect((await failureOf(me.fetch())).code).toBe('oidc-client-rejected');
    await me.scratch.write('home/secret', Buffer.from(`\ufeff${ROBOT_SECRET}\r\n`, 'utf16le'));
    await me.scratch.write('home/.local', 'a file, where the store wants a folder');
    expect(claimsOf(await me.fetch())).toMatchObject({ aud: 'kubernetes', client_id: 'robot' });
  });

  test("the password grant takes kubelogin's flags, and a secret that the issuer wants in the form", async () => {
    provider.controls.intercept = async (request, response, next) => {
      if (request.url !== '/token') return next();
      const form = new URLSearchParams(await text(request));
      if (form.get('client_secret') !== 'a&b') return sendJson(response, 401, { error: 'invalid_client' });
      if (form.get('password') !== 'open sesame')
        return sendJson(response, 400, { error: 'invalid_grant', error_description: form.get('password') });
      sendJson(response, 200, { id_token: provider.sign({ sub: form.get('username') }) });
    };
    const args = [...provider.args(), '--oidc-client-secret=a&b', '--username=ada'];
    const me = await machine(provider);
    expect((await failureOf(me.fetch({ args }))).code).toBe('login-required');
    const denied = await failureOf(me.fetch({ args: [...args, '--password=wrong-password'] }));
    expect([denied.code, JSON.stringify(denied).includes('wrong-password')]).toEqual(['oidc-login-denied', false]);
    expect(claimsOf(await me.fetch({ args: [...args, '--password', 'open sesame'] })).sub).toBe('ada');
  });

  test('a code or a password can be typed', async () => {
    const { scratch } = await machine(provider);
    const env = { KUBERNETES_EXEC_INFO: '{"spec":{"interactive":true}}' };
    const start = (...args) =>
      scratch.startCli(['get-token', ...provider.args(), '--token-cache-storage=none', ...args], { env });
    const page = await owned(
      startHttpServer((request, response) => response.end(new URL(request.url, 'http://x').searchParams.get('code'))),
    );
    const keyboard = start('--grant-type=authcode-keyboard', `--oidc-redirect-url=http://localhost:${page.port}`);
    const [, url] = await keyboard.waitFor(/open (\S+)\n/);
    keyboard.child.stdin.write(`${(await provider.signIn(url, 'ada')).text}\n`);
    expect((await keyboard.result).stdout).toContain('"token":"eyJ');

    provider.controls.intercept = async (request, response, next) =>
      request.url === '/token'
        ? sendJson(response, 200, {
            id_token: provider.sign({ sub: new URLSearchParams(await text(request)).get('password') }),
          })
        : next();
    const password = start('--username=ada');
    await password.waitFor(/Password: /);
    password.child.stdin.write('typed\n');
    expect(parseJwt(JSON.parse((await password.result).stdout).status.token).sub).toBe('typed');
  });

  test("a job's token comes from GitHub Actions, a variable or a file, directly or by exchange", async () => {
    const github = await owned(
      startHttpServer((request, response) => {
        const aud = new URL(request.url, 'http://x').searchParams.get('audience');
        sendJson(response, request.headers.authorization === 'Bearer runner' ? 200 : 403, {
          value: unsignedJwt({ sub: 'job', aud }, 300),
        });
      }),
    );
    const me = await machine(provider);
    const job = provider.sign({ sub: 'pipeline' });
    const env = {
      ACTIONS_ID_TOKEN_REQUEST_URL: `${github.url}/?api-version=2.0`,
      ACTIONS_ID_TOKEN_REQUEST_TOKEN: 'runner',
      JOB: job,
      OLD: unsignedJwt({}, -5),
    };
    const fetch = (...args) => me.fetch({ args, env });
    await me.scratch.write('job', `${job}\r\n`);
    expect(claimsOf(await fetch('--grant-type=job-token', '--job-token-audience=a b&c')).aud).toBe('a b&c');
    expect((await fetch('--job-token-env=JOB')).token.reveal()).toBe(job);
    expect((await fetch('--job-token-file=job')).token.reveal()).toBe(job);
    expect(claimsOf(await fetch(...provider.args(), '--grant-type=token-exchange'))).toMatchObject({
      iss: provider.url,
      sub: 'job',
    });
    expect(existsSync(me.scratch.path('home/.local'))).toBe(false);
    for (const args of [
      ['--job-token-env=UNSET'],
      ['--job-token-env=OLD'],
      ['--job-token-file=absent'],
      ['--grant-type=job-token', ...provider.args()],
    ]) {
      expect((await failureOf(fetch(...args))).code).toBe('job-token-unavailable');
    }
    expect((await failureOf(me.fetch({ args: ['--grant-type=job-token'] }))).fix).toContain('id-token: write');
  });
});

describe('refresh', () => {
  async function expired() {
    const me = await machine(provider);
    await me.fetch();
    me.clock.advance(2 * HOUR);
    return me;
  }

  test('concurrent callers share one refresh, although this clock is two hours ahead', async () => {
    const me = await expired();
    const all = await Promise.all(Array.from({ length: 8 }, () => me.fetch()));
    expect([
      new Set(all.map(({ token }) => token.reveal())).size,
      provider.refreshTokens.length,
      me.tabs.length,
    ]).toEqual([1, 1, 1]);
    expect(all[0].expiresAt - me.clock.now()).toBeGreaterThan(0.9 * HOUR);
  });

  test.each([
    ['a 503 of discovery', answering('/.well-known', 503, {})],
    ['a 503 of the token endpoint', answering('/token', 503, { error: 'invalid_grant' })],
    ["a proxy's 403", answering('/token', 403, 'blocked')],
    [
      'a dropped connection',
      (request, _response, next) => (request.url === '/token' ? request.socket.destroy() : next()),
    ],
    ["a proxy's 403 in JSON", answering('/token', 403, { error: 'blocked_by_policy' })],
    ["a proxy's page with a 200", page('<html>Sign in to the network</html>')],
    ['an empty 200', page('')],
    ['a 200 with other JSON', answering('/token', 200, { status: 'ok' })],
    ['signing keys that fail after the rotation', answering('/jwks', 500, {})],
  ])('%s opens no browser and loses no login', async (_name, outage) => {
    const me = await expired();
    provider.controls.intercept = outage;
    expect((await failureOf(me.fetch({ interactive: true }))).code).toBe('oidc-issuer-unreachable');
    provider.controls.intercept = undefined;
    expect(claimsOf(await me.fetch()).sub).toBe('ada');
    expect([me.tabs.length, new Set(provider.refreshTokens).size]).toEqual([1, provider.refreshTokens.length]);
  });

  test.each([
    ['an outage', () => (provider.controls.intercept = answering('/', 503, {}))],
    ['a 404 of discovery', () => (provider.controls.intercept = answering('/', 404, {}))],
    ['a refused refresh', () => (provider.controls.intercept = answering('/token', 400, { error: 'invalid_grant' }))],
    ['a refused client', () => (provider.controls.intercept = answering('/token', 401, { error: 'invalid_client' }))],
    ['a store that cannot be written', (me) => chmodSync(storeOf(me.scratch).folder, 0o777)],
  ])('after %s a valid token is used to its end, with no browser', async (_name, fail) => {
    const me = await machine(provider);
    const { token, expiresAt } = await me.fetch();
    fail(me);
    me.clock.advance(expiresAt - me.clock.now() - 55_000);
    for (const _process of [1, 2]) expect((await me.fetch({ interactive: true })).token.reveal()).toBe(token.reveal());
    expect(me.tabs).toHaveLength(1);
  });

  test('a clock that is set back gives no token a longer life', async () => {
    const me = await machine(provider);
    await me.fetch();
    me.clock.advance(-2 * HOUR);
    expect((await me.fetch()).expiresAt - me.clock.now()).toBeLessThan(1.01 * HOUR);
    expect(provider.refreshTokens).toHaveLength(1);

    // Two hours pass, and the clock is set back by as much. Only the uptime shows it.
    const other = await machine(provider);
    await other.fetch();
    const { file, read } = storeOf(other.scratch);
    const record = read();
    record.token.uptime.ms -= 2 * HOUR;
    writeFileSync(file, JSON.stringify(record));
    provider.controls.intercept = answering('/', 503, {});
    expect(await other.scratch.cli(['get-token', ...other.args])).toMatchObject({ code: 1, stdout: '' });
    provider.controls.intercept = undefined;
    expect((await other.scratch.cli(['get-token', ...other.args])).code).toBe(0);
    expect(provider.refreshTokens).toHaveLength(2);
  });

  test('a refresh with no new refresh token keeps the old one, and one with no ID token ends the login', async () => {
    const me = await expired();
    const { refreshToken } = storeOf(me.scratch).read();
    provider.controls.intercept = answering('/token', 200, { id_token: provider.sign({ sub: 'ada' }) });
    await me.fetch();
    expect(storeOf(me.scratch).read().refreshToken).toBe(refreshToken);
    me.clock.advance(2 * HOUR);
    provider.controls.intercept = answering('/token', 200, { id_token: provider.sign({ sub: 'eve' }) });
    expect((await failureOf(me.fetch())).code).toBe('oidc-token-invalid');
    provider.controls.intercept = answering('/token', 200, { access_token: 'opaque' });
    expect((await failureOf(me.fetch({ context: { background: true } }))).code).toBe('login-ended');
  });

  test('a token that the cluster refuses is refreshed, and never a reason for a tab', async () => {
    const me = await machine(provider);
    await me.fetch({ context: { replacing: await me.fetch(), refused: true } });
    expect(provider.refreshTokens).toHaveLength(1);
    const bare = await machine(provider, [...provider.args(), ANY_PORT]);
    await bare.fetch({ context: { replacing: await bare.fetch(), refused: true } });
    expect(bare.tabs).toHaveLength(1);
  });

  test('logout revokes: a copy of the store is worth nothing after it', async () => {
    const me = await expired();
    const { file } = storeOf(me.scratch);
    const copy = readFileSync(file);
    const logOut = () => me.method().logOut(new AbortController().signal);
    const holdsToken = () => /token/i.test(readFileSync(file, 'utf8').replace(/-----BEGIN[^"]*/, ''));
    expect([await logOut(), await logOut(), holdsToken()]).toEqual([true, false, false]);
    writeFileSync(file, copy);
    expect(await failureOf(me.fetch({ context: { background: true } }))).toMatchObject({
      code: 'login-ended',
      evidence: [expect.stringContaining('invalid_grant')],
    });
    await me.fetch();
    provider.controls.intercept = answering('/token/revocation', 503, {});
    expect([(await failureOf(logOut())).code, holdsToken()]).toEqual(['oidc-revoke-failed', false]);
  });
});

test('a login of the first release keeps its account, and logout --all revokes it with no context', async () => {
  const [me, issued] = [await machine(provider), provider.watchRefreshTokens()];
  await me.fetch();
  const asReleased = ({ version, issuer, clientId, token: { uptime: _uptime, ...token }, refreshToken }) => ({
    version,
    issuer,
    clientId,
    token,
    refreshToken,
  });
  editLogins(me.scratch, asReleased);
  const { file } = storeOf(me.scratch);
  const released = readFileSync(file);
  editLogins(me.scratch, ended);
  me.user = 'grace';
  expect((await failureOf(me.fetch({ context: { requested: true } }))).code).toBe('login-account-changed');
  writeFileSync(file, released);
  const env = { SSL_CERT_FILE: await me.scratch.write('issuer.crt', provider.authority.cert) };
  expect((await me.scratch.cli(['logout', '--all'], { env })).code).toBe(0);
  expect(await issued.live()).toEqual([false, false]);
});

describeNeeding(['mounts'], 'a token in its last minute is still given', () => {
  test.each([
    ['on a full disk', 'cat /dev/zero > logins/filler 2> /dev/null'],
    ['on a read-only disk', `${findProgram('mount')} -o remount,ro logins`],
  ])('%s', async (_name, fault) => {
    const { scratch, args, fetch } = await machine(provider);
    const { token } = await fetch();
    editLogins(scratch, (login) => ({
      ...login,
      token: { ...login.token, uptime: undefined, receivedAt: Date.now() - HOUR, expiresAt: Date.now() + 55_000 },
    }));
    const script = `cd home/.local/state/kubecred; cp -r logins copy; ${findProgram('mount')} -t tmpfs -o size=64k,mode=700 none logins; cp copy/* logins; ${fault}; "$@"`;
    const { stdout, stderr } = await scratch.run(findProgram('unshare'), [
      '--mount',
      'sh',
      '-c',
      script,
      'sh',
      CLI,
      'get-token',
      '-v',
      ...args,
    ]);
    expect([stdout, stderr]).toEqual([
      expect.stringContaining(token.reveal()),
      expect.stringContaining('since cannot write'),
    ]);
    expect(provider.refreshTokens).toEqual([]);
  });
});

describe('one login, one tab', () => {
  test('callers at once share one tab', async () => {
    const me = await machine(provider);
    me.user = undefined;
    const all = Promise.all(Array.from({ length: 5 }, (_, index) => me.fetch({ interactive: index % 2 === 0 })));
    await until(() => me.tabs.length > 0 && me.said.match(/Waiting for the login/g)?.length === 4);
    await provider.signIn(me.tabs[0], 'ada');
    expect([new Set((await all).map(({ token }) => token.reveal())).size, me.tabs.length]).toEqual([1, 1]);
  });

  test('in CI with no terminal, a login fails at once, and a stored one still works', async () => {
    const [me, env] = [await machine(provider), { CI: 'true' }];
    const connections = provider.connections();
    for (const context of [{}, { requested: true }]) {
      expect(await failureOf(me.fetch({ env, context }))).toMatchObject({
        code: 'login-required',
        fix: expect.stringContaining('job-token'),
      });
    }
    expect([me.tabs, provider.connections()]).toEqual([[], connections]);
    await me.fetch({ env: { CI: 'false' } });
    me.clock.advance(2 * HOUR);
    expect(claimsOf(await me.fetch({ env })).sub).toBe('ada');
  });

  test('a night of polling opens one tab, and a terminal can log in the next morning', async () => {
    const me = await machine(provider);
    me.user = undefined;
    const first = failureOf(me.fetch());
    await until(() => me.tabs.length > 0);
    me.clock.advance(180_000);
    expect((await first).code).toBe('login-timeout');
    const connections = provider.connections();
    for (let minute = 0; minute < 12 * 60; minute++) {
      me.clock.advance(60_000);
      expect(await failureOf(me.fetch())).toMatchObject({
        code: 'login-required',
        fix: expect.stringContaining('kubecred login'),
      });
    }
    expect([me.tabs.length, provider.connections()]).toEqual([1, connections]);
    me.user = 'ada';
    await me.fetch({ interactive: true });
    expect(claimsOf(await me.fetch()).sub).toBe('ada');
  });

  test('under run, the login has no terminal once the command has started', async () => {
    const [me, { cluster }] = [await machine(provider), await echoServer()];
    const args = ['get-token', ...me.args];
    const user = { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'kubecred', args } };
    await me.scratch.write('home/.kube/config', kubeconfigText({ cluster, user }));
    const openUrl = (url) => me.tabs.push(url) && me.clock.advance(180_000);
    const options = { host: me.host({ interactive: true, openUrl }), dir: 'runs', onProblem: () => {} };
    const run = await owned(prepareRun(['k9s'], options, new AbortController().signal));
    me.clock.advance(HOUR);
    const { body } = await call(grantIn(run.variables.KUBECONFIG));
    expect([body.details.causes[0].reason, me.tabs.length]).toEqual(['login-required', 1]);
  });

  test('a requested login takes over the port of a waiting one, which gets its token', async () => {
    const free = await startHttpServer(() => {});
    await free.close();
    const me = await machine(provider, [...provider.args(), `--listen-address=${free.address}`]);
    me.user = undefined;
    const waiting = me.fetch();
    await until(() => me.tabs.length > 0);
    me.user = 'ada';
    const taken = await me.fetch({ context: { requested: true } });
    expect((await waiting).token.reveal()).toBe(taken.token.reveal());
  });

  test('a busy port gives way to the next, and a failure before any tab does not count as unanswered', async () => {
    const busy = await owned(startHttpServer(() => {}));
    const args = [...provider.args(), `--listen-address=${busy.address}`];
    const me = await machine(provider, args);
    expect(await failureOf(me.fetch())).toMatchObject({
      code: 'oidc-port-unavailable',
      evidence: [`${busy.address} is in use`],
    });
    await me.fetch({ args: [...args, ANY_PORT] });
    expect(me.tabs).toHaveLength(1);
  });
});

describe('bad input', () => {
  test('a wrong state is refused, and the right one still works', async () => {
    const me = await machine(provider);
    me.user = undefined;
    for (const finishes of [false, true]) {
      const login = me.fetch({ interactive: true });
      await until(() => me.tabs.length > 0);
      const tab = me.tabs.pop();
      expect((await fetch(`${redirectOf(tab)}/?code=stolen&state=wrong`)).status).toBe(400);
      if (finishes) await Promise.all([provider.signIn(tab, 'ada'), login]);
      else expect((await failureOf((me.clock.advance(180_000), login))).code).toBe('oidc-state-mismatch');
    }
  });

  const resign = (changes) => (token) => provider.sign({ ...parseJwt(token), ...changes });
  test.each([
    [
      'a changed claim',
      'oidc-token-invalid',
      (token) => `${resign({ sub: 'root' })(token).replace(/[^.]*$/, '')}${token.split('.')[2]}`,
    ],
    [
      'no signature',
      'oidc-token-invalid',
      (token) => `${btoa('{"alg":"none"}').replaceAll('=', '')}.${token.split('.')[1]}.`,
    ],
    ['another issuer', 'oidc-token-invalid', resign({ iss: 'https://other.example.com' })],
    ['another audience', 'oidc-token-invalid', resign({ aud: 'another-app' })],
    ['another nonce', 'oidc-token-invalid', resign({ nonce: 'replayed' })],
    ['a line break', 'oidc-token-invalid', (token) => `${token}\nx: y`],
    ['no JWT', 'oidc-token-invalid', () => 'opaque'],
    ['an expiry in the past', 'oidc-clock-skew', resign({ exp: 1_000_000 })],
    ['a start in the future', 'oidc-clock-skew', resign({ nbf: 4e9, exp: 5e9 })],
  ])('an ID token with %s is refused and not stored', async (_name, code, forge) => {
    provider.controls.alterTokens = (answer) => (answer.id_token = forge(answer.id_token));
    const me = await machine(provider);
    expect((await failureOf(me.fetch())).code).toBe(code);
    expect((await me.pages[0]).text).toContain(code);
    expect(Object.keys(storeOf(me.scratch).read())).toEqual([
      'version',
      'issuer',
      'clientId',
      'certificateAuthorities',
      'insecure',
      'attempt',
    ]);
  });

  test('an access token whose life is too long for a date can still be used', async () => {
    provider.controls.intercept = answering('/token', 200, { access_token: 'opaque', expires_in: 2 ** 63 });
    const flags = ['--grant-type=client-credentials', '--oidc-use-access-token'];
    const { scratch } = await machine(provider);
    const { stdout, stderr } = await scratch.cli(['get-token', ...provider.args('robot'), ...flags]);
    expect([stderr, stdout]).toEqual(['', expect.stringContaining('"token":"opaque"')]);
  });

  test("the issuer's text stays text, in the error and on the page", async () => {
    const me = await machine(provider);
    me.user = undefined;
    const login = failureOf(me.fetch());
    await until(() => me.tabs.length > 0);
    const state = new URL(me.tabs[0]).searchParams.get('state');
    const page = await fetch(
      `${redirectOf(me.tabs[0])}/?${new URLSearchParams({ state, error: 'access_denied', error_description: '<script>\x1b[2J' })}`,
    );
    expect([page.headers.get('content-type'), (await page.text()).includes('<')]).toEqual([
      'text/plain; charset=utf-8',
      false,
    ]);
    expect(await login).toMatchObject({
      code: 'oidc-login-denied',
      evidence: ['It answered: access_denied: <script>\\x1b[2J'],
      details: { reason: 'access_denied' },
    });
  });

  test.each([
    ['oidc-issuer-insecure', () => ['--oidc-issuer-url=http://127.0.0.1:1']],
    ['oidc-issuer-invalid', () => [`--oidc-issuer-url=${provider.url}/`]],
    ['oidc-issuer-invalid', () => [`--oidc-issuer-url=${provider.url}/realm`]],
    ['oidc-client-rejected', () => ['--oidc-client-id=misspelt']],
    ['oidc-redirect-rejected', () => ['--oidc-redirect-url=http://localhost:1/other']],
    ['usage', () => ['--token-cache-storage=keyring']],
    ['usage', () => ['--grant-type=implicit']],
    ['usage', () => ['--oidc-client-id=']],
    ['usage', () => ['--skip-open-browser=perhaps']],
    ['usage', () => ['--oidc-request-header=a b=c']],
  ])('%s comes before any tab', async (code, more) => {
    const me = await machine(provider);
    expect((await failureOf((async () => me.fetch({ args: [...me.args, ...more()] }))())).code).toBe(code);
    expect(me.tabs).toEqual([]);
  });

  test('an issuer that is not trusted, or whose endpoint is plain http, gets nothing', async () => {
    const me = await machine(provider);
    expect((await failureOf(me.fetch({ args: provider.args().slice(0, 2) }))).code).toBe('oidc-issuer-untrusted');
    provider.controls.intercept = answering('/.well-known', 200, {
      issuer: provider.url,
      token_endpoint: 'http://127.0.0.1:1/token',
    });
    expect((await failureOf(me.fetch())).code).toBe('oidc-issuer-insecure');
  });

  test.each(['', '{"version":1,"token":{"value":"a', '{"version":1,"token":7}', '\0\0\0', '[]'])(
    'a store of %j is named, and a login replaces it',
    async (content) => {
      const me = await machine(provider);
      await me.fetch();
      writeFileSync(storeOf(me.scratch).file, content);
      expect((await failureOf(me.fetch({ context: { background: true } }))).evidence[0]).toContain('is damaged');
      expect(claimsOf(await me.fetch()).sub).toBe('ada');
    },
  );
});

test.each(['login-v1', 'login-v1-account'])('%s opens under its name, and a newer one is left alone', async (name) => {
  const args = [
    '--oidc-issuer-url=https://localhost:1/staff',
    '--oidc-client-id=kubernetes',
    '--oidc-extra-scope=groups,email',
  ];
  const me = await machine(provider, args);
  const folder = me.scratch.path('home/.local/state/kubecred/logins');
  const file = `${folder}/034a0427fc8d828828e68423b76bca4c.json`;
  mkdirSync(folder, { recursive: true });
  copyFileSync(new URL(`fixtures/${name}.json`, import.meta.url), file);
  expect((await me.fetch()).token.reveal()).toBe('header.payload.signature');
  expect((await me.scratch.cli(['get-token', ...args])).stdout).toContain(
    '"expirationTimestamp":"2100-01-01T00:00:00Z"',
  );
  writeFileSync(file, '{"version":2}');
  expect([(await failureOf(me.fetch())).code, readFileSync(file, 'utf8')]).toEqual([
    'token-store-version',
    '{"version":2}',
  ]);
});
