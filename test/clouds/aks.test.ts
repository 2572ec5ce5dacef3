import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sendJson } from '../../lab/index.js';
import { aks } from '../../src/aks/index.js';
import { failureOf } from '../support/client.js';
import { KEY, SERVER_ID, SIGNAL, setUp, stanza, writeAzureCertificates } from './support.js';

async function setUpEntra() {
  const world = await setUp();
  const { clouds, host } = world;
  const platform = { IDENTITY_ENDPOINT: `${clouds.plainUrl}/msi`, IDENTITY_HEADER: 'of-the-app' };
  const usual = { ...platform, AZURE_AUTHORITY_HOST: clouds.url, AZURE_CLIENT_ID: 'app', AZURE_TENANT_ID: 'shop' };
  /** What it sent for its token. */
  const ask = async (options = {}, env = {}) => {
    await aks({ ...options, host: host({ ...usual, ...env }) })(SIGNAL);
    return clouds.calls.at(-1).fields;
  };
  return { ...world, usual, ask };
}

test('aks() takes its method from what is set, and an option wins over a variable', async () => {
  const { scratch, clouds, ask } = await setUpEntra();
  const secret = { AZURE_CLIENT_SECRET: 'of-variable' };
  const job = { ACTIONS_ID_TOKEN_REQUEST_URL: `${clouds.url}/job-token`, ACTIONS_ID_TOKEN_REQUEST_TOKEN: 'of-the-job' };
  const file = await scratch.write('federated', 'pod.token.one\n');
  expect(await ask({}, secret)).toMatchObject({
    client_id: 'app',
    client_secret: 'of-variable',
    scope: expect.stringContaining(SERVER_ID),
  });
  expect(await ask({ clientId: 'other', clientSecret: 'of-option' }, secret)).toMatchObject({
    client_id: 'other',
    client_secret: 'of-option',
  });
  expect((await ask({}, { AZURE_FEDERATED_TOKEN_FILE: file })).client_assertion).toBe('pod.token.one');
  expect((await ask({ federatedTokenFile: file }, { ...secret, ...job })).client_assertion).toBe('pod.token.one');
  expect((await ask({}, job)).client_assertion).toBe(clouds.tokens.at(-2));
  expect(await ask({}, { AZURE_TENANT_ID: undefined })).toMatchObject({ client_id: 'app', resource: SERVER_ID });
  expect(() => aks({ tenant: 'shop' })).toThrow('tenant');
});

test('an application whose secret is missing does not become the managed identity', async () => {
  const { clouds, ask } = await setUpEntra();
  for (const env of [
    {},
    { AZURE_CLIENT_SECRET: '' },
    { AZURE_TENANT_ID: '' },
    { AZURE_TENANT_ID: undefined, AZURE_CLIENT_SECRET: '' },
  ]) {
    expect((await failureOf(ask({}, env))).code).toBe('cloud-credentials-missing');
  }
  expect(clouds.calls).toEqual([]);
  expect((await failureOf(ask({ login: 'msi' }, { IDENTITY_SERVER_THUMBPRINT: 'ab' }))).code).toBe('cloud-unsupported');
});

test('a certificate is the same as PEM and as PFX, and a damaged one is named', async () => {
  const { scratch, ask } = await setUpEntra();
  const { pem, pfx, aesPfx } = await writeAzureCertificates(scratch);
  const text = readFileSync(pem, 'utf8');
  const fromWindows = await scratch.write(
    'windows.pem',
    Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  );
  const { client_assertion: expected } = await ask({ clientCertificate: pem });
  expect(expected).toMatchObject({ alg: 'PS256', iss: 'app', isSigned: true, minutes: 10 });
  for (const clientCertificate of [pfx, aesPfx, fromWindows]) {
    expect((await ask({ clientCertificate, clientCertificatePassword: 'pfx-password' })).client_assertion).toEqual(
      expected,
    );
  }
  for (const [content, problem] of [
    [readFileSync(pfx), 'with this password'],
    ['', 'neither PEM'],
    [KEY, 'no certificate'],
    [text.replace(KEY, ''), 'no RSA key'],
    [text.slice(0, 300) + text.slice(400), 'no RSA key'],
  ]) {
    const { code, message } = await failureOf(ask({ clientCertificate: await scratch.write('damaged', content) }));
    expect([code, message]).toEqual(['cloud-credentials-invalid', expect.stringContaining(problem)]);
  }
});

test("Entra's reason is shown, and the secret goes to no address but an https one", async () => {
  const { clouds, ask } = await setUpEntra();
  const secret = { clientSecret: 'opaque~value' };
  clouds.controls.intercept = ({ method }, response) =>
    method === 'GET'
      ? sendJson(response, 200, { token_endpoint: `${clouds.url}/token` })
      : sendJson(response, 401, {
          error: 'invalid_client',
          error_description: 'AADSTS7000222: opaque~value has expired.\r\nTrace ID: 1',
        });
  expect(await failureOf(ask(secret))).toMatchObject({
    code: 'cloud-login-refused',
    evidence: ['It answered: HTTP 401: invalid_client: AADSTS7000222: [secret] has expired.'],
  });
  for (const options of [{ authorityHost: 'login.test' }, { tenantId: '../other' }]) {
    expect((await failureOf(ask({ ...secret, ...options }))).code).toBe('cloud-credentials-invalid');
  }
});

test("a stanza of kubelogin is served for a program's login, and never for a person's", async () => {
  const { clouds, usual, sent } = await setUpEntra();
  const line = `kubelogin get-token --server-id ${SERVER_ID} --authority-host ${clouds.url}/ --client-id of-flag`;
  const env = { ...usual, AZURE_CLIENT_SECRET: 'of-variable' };
  for (const flags of ['', ' --login azurecli', ' -l devicecode', ' -l spn --legacy', ' -l spn --pop-enabled']) {
    expect((await failureOf(sent(stanza(line + flags), env))).code).toBe('exec-not-found');
  }
  expect((await failureOf(sent(stanza(`${line} -l spn`), { ...env, AAD_LOGIN_METHOD: 'azurecli' }))).code).toBe(
    'exec-not-found',
  );
  expect(clouds.calls).toEqual([]);
  expect(await sent(stanza(`${line} -l spn`), env)).toBe(clouds.tokens.at(-1));
  expect(clouds.calls.at(-1).fields.client_id).toBe('app');
});

test('the discovery and the request for a token share one connection, which is then closed', async () => {
  const { clouds, host, usual } = await setUpEntra();
  const sockets = new Set();
  let requests = 0;
  clouds.controls.intercept = (request, response) => {
    sockets.add(request.socket);
    requests++;
    sendJson(response, 200, { token_endpoint: `${clouds.url}/token`, access_token: 'given' });
  };
  expect(await aks({ clientSecret: 'made-up', host: host(usual) })(SIGNAL)).toMatchObject({ token: 'given' });
  expect([requests, sockets.size]).toEqual([2, 1]);
  await expect.poll(() => [...sockets][0].destroyed).toBe(true);
});
