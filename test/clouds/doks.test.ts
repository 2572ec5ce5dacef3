import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { kubeconfigText, sendJson, startFakeServer, stdoutOf } from '../../lab/index.js';
import { connectTo, createTestClock, echoLogin, failureOf } from '../support/client.js';
import { owned } from '../support/fixtures.js';
import { setUp, stanza } from './support.js';

const DOCTL = 'doctl kubernetes cluster kubeconfig exec-credential --version=v1beta1';
const STORE = 'home/.local/state/kubecred/doks';
const CONFIG = 'access-token: of-default\nauth-contexts:\n  Team: of-team\ncontext: team\n';

async function setUpAccounts() {
  const world = await setUp();
  await world.scratch.write('home/.config/doctl/config.yaml', CONFIG);
  const env = { ...world.trust, DIGITALOCEAN_API_URL: world.clouds.url };
  const user = stanza(`${DOCTL} --context=default c0ffee`);
  return { ...world, env, user, token: (more = {}, host = {}) => world.sent(user, { ...env, ...more }, host) };
}

test.each([
  ['--context=default', {}, 'of-default'],
  ['--context=default', { DIGITALOCEAN_ACCESS_TOKEN: 'of-variable' }, 'of-variable'],
  ['--context=TEAM', { DIGITALOCEAN_ACCESS_TOKEN: 'of-variable', DIGITALOCEAN_CONTEXT: 'default' }, 'of-team'],
  ['--verbose', {}, 'of-team'],
  ['--verbose', { DIGITALOCEAN_CONTEXT: 'default' }, 'of-default'],
])("doctl's stanza with %s and %j uses the account %s", async (flag, more, account) => {
  const { clouds, env, sent } = await setUpAccounts();
  expect(await sent(stanza(`${DOCTL} ${flag} c0ffee`), { ...env, ...more })).toBe(clouds.tokens[0]);
  const to = `GET ${new URL(clouds.url).host}/v2/kubernetes/clusters/c0ffee/credentials`;
  expect(clouds.calls).toEqual([{ to, headers: { authorization: `Bearer ${account}` }, fields: {} }]);
});

test('an unknown account, single sign-on and damaged settings never become another account', async () => {
  const { scratch, clouds, env, sent, token } = await setUpAccounts();
  const variable = { DIGITALOCEAN_ACCESS_TOKEN: 'of-variable' };
  for (const flag of ['--context=other', '--sso-issuer-url=https://sso.test --sso-client-id=x']) {
    expect((await failureOf(sent(stanza(`${DOCTL} ${flag} c0ffee`), { ...env, ...variable }))).code).toBe(
      'exec-not-found',
    );
  }
  await scratch.write('home/.config/doctl/config.yaml', 'access-token: "opaque-value\n');
  const error = await failureOf(token(variable));
  expect([error.code, JSON.stringify(error).includes('opaque'), clouds.calls]).toEqual([
    'cloud-credentials-invalid',
    false,
    [],
  ]);
});

test('processes share one token for each account, until logout', async () => {
  const { scratch, clouds, server, env, user, token } = await setUpAccounts();
  const getToken = async () =>
    JSON.parse(await stdoutOf(scratch.cli(['get-token', '--doks-cluster', 'c0ffee', '--context', 'default'], { env })))
      .status.token;
  const tokens = await Promise.all([getToken(), getToken(), getToken(), token()]);
  expect([...new Set(tokens)]).toEqual(clouds.tokens);
  const file = scratch.path(STORE, readdirSync(scratch.path(STORE))[0]);
  expect([statSync(file).mode & 0o777, readFileSync(file, 'utf8').includes('of-default')]).toEqual([0o600, false]);
  expect(await token({ DIGITALOCEAN_ACCESS_TOKEN: 'of-variable' })).toBe(clouds.tokens[1]);
  await scratch.write(file, '{"version":1,"tok');
  expect(await token()).toBe(clouds.tokens[2]);
  await scratch.write('home/.kube/config', kubeconfigText({ cluster: server.cluster, user }));
  await stdoutOf(scratch.cli(['logout'], { env }));
  expect(await token()).toBe(clouds.tokens[3]);
});

test('a token of format 1 is used, kept through an outage, and replaced near its end', async () => {
  const { scratch, clouds, token } = await setUpAccounts();
  const name = createHash('sha256')
    .update(JSON.stringify([clouds.url, 'c0ffee', 'of-default']))
    .digest('hex');
  await scratch.write(`${STORE}/${name}.json`, readFileSync(new URL('fixtures/doks-token-1.json', import.meta.url)));
  const at = (time) => token({}, { clock: createTestClock(Date.parse(time)) });
  expect([await at('2026-12-05T00:00:00Z'), clouds.calls]).toEqual(['stored-by-format-1', []]);
  clouds.controls.intercept = (_request, response) => response.writeHead(503).end();
  expect(await at('2026-12-07T23:58:00Z')).toBe('stored-by-format-1');
  clouds.controls.intercept = undefined;
  expect(await at('2026-12-07T23:58:00Z')).toBe(clouds.tokens[0]);
});

test('a token that the cluster refuses is replaced, but not at each request', async () => {
  const { scratch, clouds, env, user, host } = await setUpAccounts();
  const refusing = (request, response) =>
    request.headers.authorization === `Bearer ${clouds.tokens[0]}`
      ? sendJson(response, 401, {})
      : echoLogin(request, response);
  const { cluster } = await owned(startFakeServer(refusing));
  const statusAfter = async (ms) => {
    const kube = await connectTo(
      scratch,
      { cluster, user },
      { host: host(env, { clock: createTestClock(Date.now() + ms) }) },
    );
    return (await kube.fetch('/')).status;
  };
  expect([await statusAfter(0), await statusAfter(0), clouds.tokens.length]).toEqual([401, 401, 1]);
  expect([await statusAfter(600_000), clouds.tokens.length]).toEqual([200, 2]);
});

test('a token that cannot be stored is asked for with a short life', async () => {
  const { scratch, clouds, token } = await setUpAccounts();
  expect(await token({ XDG_STATE_HOME: await scratch.write('not-a-folder', '') })).toBe(clouds.tokens[0]);
  expect(clouds.calls.map(({ fields }) => fields)).toEqual([{ expiry_seconds: '3600' }]);
});
