import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { sendJson, startHttpProxy } from '../../lab/index.js';
import { gke } from '../../src/gke/index.js';
import { failureOf } from '../support/client.js';
import { owned } from '../support/fixtures.js';
import { KEY, SIGNAL, serviceAccount, setUp, stanza } from './support.js';

const PLUGIN = 'gke-gcloud-auth-plugin';
const DEFAULT = '--use_application_default_credentials';

async function setUpKey() {
  const world = await setUp();
  const account = serviceAccount('deployer', `${world.clouds.url}/token`);
  const env = { GOOGLE_APPLICATION_CREDENTIALS: await world.json('key.json', account) };
  const token = (options = {}, more = {}) => gke({ ...options, host: world.host({ ...env, ...more }) })(SIGNAL);
  return { ...world, account, env, token };
}

test('the token variable comes first, but for a named file and for a stanza that asks for default credentials', async () => {
  const { clouds, env, token, sent } = await setUpKey();
  const ofKey = await token();
  expect(clouds.calls[0].fields.assertion).toMatchObject({
    iss: 'deployer@shop.iam.gserviceaccount.com',
    isSigned: true,
  });
  expect(Math.round((ofKey.expiresAt - Date.now()) / 60_000)).toBe(60);
  const both = { ...env, CLOUDSDK_AUTH_ACCESS_TOKEN: 'ya29.given' };
  expect((await token({}, both)).token).toBe('ya29.given');
  expect((await token({ credentialsFile: 'key.json' }, both)).token).toBe(ofKey.token);
  expect(await sent(stanza(PLUGIN), both)).toBe('ya29.given');
  expect(await sent(stanza(`${PLUGIN} ${DEFAULT}`), both)).toBe(ofKey.token);
  expect(await sent(stanza('kubecred get-token --gke', env))).toBe(ofKey.token);
  expect(() => gke({ keyFile: 'key.json' })).toThrow('keyFile');
});

test.each([
  [PLUGIN, "gcloud's own login"],
  [`${PLUGIN} --account=ada@example.com`, "gcloud's own login"],
  [`${PLUGIN} ${DEFAULT} --use_edge_cloud`, 'is unknown'],
])('%s stays exec-not-found, though a key is at hand', async (line, reason) => {
  const { clouds, env, sent } = await setUpKey();
  const { code, evidence } = await failureOf(sent(stanza(line), env));
  expect([code, evidence.at(-1), clouds.calls]).toEqual(['exec-not-found', expect.stringContaining(reason), []]);
});

test('a key file that Windows saved is the same key, and a damaged one is named without its content', async () => {
  const { scratch, clouds, account, token } = await setUpKey();
  const whole = JSON.stringify(account, null, 2);
  const expected = (await token()).token;
  for (const encoding of ['utf8', 'utf16le']) {
    await scratch.write('key.json', Buffer.from(`\ufeff${whole.replaceAll('\n', '\r\n')}`, encoding));
    expect((await token()).token).toBe(expected);
  }
  // A fallback to the metadata server would be another identity.
  const instance = { GCE_METADATA_HOST: new URL(clouds.plainUrl).host };
  const changed = (fields) => JSON.stringify({ ...account, ...fields });
  const expectInvalid = async (more, problem) => {
    const error = await failureOf(token({}, { ...instance, ...more }));
    expect([error.code, error.message]).toEqual(['cloud-credentials-invalid', expect.stringContaining(problem)]);
    expect(JSON.stringify([error, error.message])).not.toContain(KEY.split('\n')[2]);
  };
  for (const [content, problem] of [
    ['', 'is empty'],
    [whole.slice(0, 900), 'not a JSON object'],
    [btoa(whole), 'base64'],
    [changed({ type: 'api_key' }), '"type"'],
    [changed({ client_email: undefined }), '"client_email"'],
    [changed({ private_key: KEY.slice(0, 600) }), 'not an RSA key'],
    [changed({ private_key: KEY.replaceAll('\n', '\\n') }), 'escaped twice'],
    [changed({ token_uri: 'oauth2' }), 'not a URL'],
    [' '.repeat(2 ** 21), 'size limit'],
  ]) {
    await scratch.write('key.json', content);
    await expectInvalid({}, problem);
  }
  await expectInvalid({ GOOGLE_APPLICATION_CREDENTIALS: 'absent.json' }, 'no such file');
  await expectInvalid({ GOOGLE_APPLICATION_CREDENTIALS: whole }, 'content of a file');
  await expectInvalid({ GOOGLE_APPLICATION_CREDENTIALS: btoa(whole) }, 'content of a file');
  await expectInvalid({ CLOUDSDK_AUTH_ACCESS_TOKEN: 'two\nlines' }, 'not a token');
});

test('a refusal, a web page and an outage each have a code, and what the service quotes is masked', async () => {
  const { clouds, json, token } = await setUpKey();
  const secrets = { client_secret: 'opaque secret', refresh_token: '1//opaque-refresh' };
  await json('key.json', {
    type: 'authorized_user',
    client_id: 'gcloud',
    ...secrets,
    token_uri: `${clouds.url}/token`,
  });
  const quoting = async (request, response) => {
    const body = await text(request);
    sendJson(response, 400, {
      error: 'invalid_grant',
      error_description: `${secrets.refresh_token} in ${body.replaceAll('=', ' ')}`,
    });
  };
  clouds.controls.intercept = quoting;
  const refusal = await failureOf(token());
  expect(refusal).toMatchObject({ code: 'cloud-login-refused', details: { status: 400, reason: 'invalid_grant' } });
  expect(JSON.stringify(refusal)).not.toContain('opaque');
  for (const [status, body] of [
    [200, '<html>Sign in'],
    [403, '<!DOCTYPE html>'],
    [200, ''],
    [200, '{"access_token":"a\\nb"}'],
    [302, ''],
    [503, ''],
  ]) {
    clouds.controls.intercept = (_request, response) => response.writeHead(status).end(body);
    expect((await failureOf(token())).code).toBe('cloud-unreachable');
  }
  clouds.controls.intercept = (_request, response) => {
    clouds.controls.intercept = undefined;
    response.writeHead(429).end();
  };
  expect((await token()).token).toMatch(/^token-/);
});

test('the token service is reached through the proxy, and the metadata server never is', async () => {
  const { clouds, json, token } = await setUpKey();
  const proxy = await owned(startHttpProxy({ targets: [clouds.url, clouds.plainUrl] }));
  const [port, plainPort] = [clouds.url, clouds.plainUrl].map((url) => new URL(url).port);
  await json('key.json', serviceAccount('deployer', `https://oauth2.googleapis.com:${port}/token`));
  const proxies = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };
  const lookup = (_name, _options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]);
  await token({}, proxies);
  const env = { ...proxies, HOME: '/nonexistent', GCE_METADATA_HOST: `metadata.test:${plainPort}` };
  await gke({ host: { env, lookup } })(SIGNAL);
  expect(proxy.tunnels.map(({ target }) => target)).toEqual([`oauth2.googleapis.com:${port}`]);
  expect(clouds.calls.at(-1).headers).toEqual({ 'metadata-flavor': 'Google' });
  expect((await failureOf(token({}, { GOOGLE_APPLICATION_CREDENTIALS: '' }))).code).toBe('cloud-credentials-missing');
});
