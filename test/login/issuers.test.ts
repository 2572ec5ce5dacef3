// Habits of real issuers, each acted out in front of oidc-provider.
import { createHash } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { sendJson } from '../../lab/index.js';
import { failureOf } from '../support/client.js';
import { ANY_PORT, claimsOf, HOUR, machine, SCOPES, useProvider } from './support.js';

const provider = useProvider();

/** `answer` gets each form, and returns a status and a body. `metadata` is laid over the discovery document. */
function actOut({ metadata = {}, answer }) {
  const forms = [];
  provider.controls.intercept = async (request, response, next) => {
    if (request.url.endsWith('openid-configuration')) {
      const paths = {
        token_endpoint: 'token',
        authorization_endpoint: 'auth',
        jwks_uri: 'jwks',
        device_authorization_endpoint: 'device/auth',
      };
      const endpoints = Object.entries(paths).map(([name, path]) => [name, `${provider.url}/${path}`]);
      return sendJson(response, 200, { issuer: provider.url, ...Object.fromEntries(endpoints), ...metadata });
    }
    if (!answer || !['/token', '/device/auth'].includes(request.url)) return next();
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    forms.push({ ...form, path: request.url, authorization: request.headers.authorization });
    sendJson(response, ...answer(forms.at(-1)));
  };
  return forms;
}
const tokens = (more = {}) => [200, { id_token: provider.sign({ sub: 'ada' }), ...more }];
const code = () => [
  200,
  { device_code: 'device', user_code: 'ABCD', verification_uri: `${provider.url}/device`, interval: 0 },
];

async function logInWithCode(...flags) {
  const me = await machine(provider, [...provider.args(), '--grant-type=device-code', ...flags]);
  me.user = undefined;
  const ticking = setInterval(() => me.clock.advance(250), 10);
  return me.fetch().finally(() => clearInterval(ticking));
}

describe('Dex', () => {
  const failRefresh = () => {
    let isFirst = true;
    provider.controls.intercept = (request, response, next) =>
      request.url === '/token' && isFirst
        ? ((isFirst = false), sendJson(response, 500, { error: 'invalid_request' }))
        : next();
  };

  test('a refresh that its connector cannot do leads to a login, and until then is tried again', async () => {
    const me = await machine(provider);
    await me.fetch();
    me.clock.advance(2 * HOUR);
    failRefresh();
    expect((await failureOf(me.fetch({ context: { background: true } }))).code).toBe('login-ended');
    await me.fetch({ context: { background: true } });
    me.clock.advance(2 * HOUR);
    failRefresh();
    expect([claimsOf(await me.fetch()).sub, me.tabs.length]).toEqual(['ada', 2]);
  });

  test('a requested login replaces one whose refresh fails in any way', async () => {
    const me = await machine(provider);
    await me.fetch();
    provider.controls.intercept = (request, response, next) =>
      request.url === '/token' && me.tabs.length === 1 ? sendJson(response, 502, {}) : next();
    await me.fetch({ context: { requested: true } });
    expect(me.tabs).toHaveLength(2);
  });

  test('with no display, auto is the code flow although a device endpoint is listed', async () => {
    const me = await machine(provider);
    const shown = [];
    await me.fetch({
      openUrl: undefined,
      showCode: (prompt) => shown.push(prompt) && provider.signIn(prompt.url, 'ada'),
    });
    expect(shown).toEqual([{ url: expect.stringContaining('response_type=code') }]);
    expect(me.said).toMatch(/ssh -L.*--grant-type device-code/s);
  });

  test('the device endpoint gets the secret in the form', async () => {
    const forms = actOut({ answer: ({ path }) => (path === '/token' ? tokens() : code()) });
    await logInWithCode('--oidc-client-secret=secret');
    expect(forms[0]).toMatchObject({ client_id: 'kubernetes', client_secret: 'secret', authorization: undefined });
  });
});

describe('Entra', () => {
  test('a device login that is refused after its code fails at once, and names the other way', async () => {
    const refusal = { error: 'invalid_client', error_description: 'AADSTS7000218' };
    actOut({ answer: ({ path }) => (path === '/token' ? [401, refusal] : code()) });
    expect((await failureOf(logInWithCode())).fix).toContain('--grant-type authcode');
  });

  test('a refresh names the scope, which other issuers are left to remember', async () => {
    for (const scope of ['api://app/cluster', 'email']) {
      const me = await machine(provider, [
        ...provider.args(),
        '--username=a',
        '--password=b',
        `--oidc-extra-scope=${scope}`,
      ]);
      const forms = actOut({ answer: () => tokens({ refresh_token: 'refresh' }) });
      await me.fetch();
      me.clock.advance(2 * HOUR);
      await me.fetch();
      expect([forms[1].grant_type, forms[1].scope]).toEqual([
        'refresh_token',
        scope === 'email' ? undefined : `openid ${scope}`,
      ]);
    }
  });

  test("the common endpoint leads to advice to name one's tenant", async () => {
    actOut({ metadata: { issuer: `${provider.url}/{tenantid}/v2.0` } });
    const { fix } = await failureOf((await machine(provider)).fetch());
    expect([fix.includes('{tenantid}'), fix]).toEqual([false, expect.stringContaining('/TENANT_ID/v2.0')]);
  });

  test('no consent is asked for', async () => {
    actOut({
      metadata: { cloud_instance_name: 'microsoftonline.com', scopes_supported: ['openid', 'offline_access'] },
    });
    const me = await machine(provider);
    await me.fetch();
    expect(new URL(me.tabs[0]).searchParams.has('prompt')).toBe(false);
  });
});

describe('Keycloak', () => {
  test('the device grant has PKCE', async () => {
    const forms = actOut({ answer: ({ path }) => (path === '/token' ? tokens() : code()) });
    await logInWithCode();
    const challenge = createHash('sha256').update(forms[1].code_verifier).digest('base64url');
    expect(forms[0]).toMatchObject({ code_challenge: challenge, code_challenge_method: 'S256' });
  });

  test('client credentials ask for openid, and give the ID token', async () => {
    const access_token = provider.sign({ aud: 'account' });
    actOut({ answer: ({ scope }) => (scope?.includes('openid') ? tokens({ access_token }) : [200, { access_token }]) });
    const me = await machine(provider, [...provider.args(), '--grant-type=client-credentials']);
    expect(claimsOf(await me.fetch()).aud).toBe('kubernetes');
  });
});

test.each([[[]], [SCOPES], [['--oidc-extra-scope=offline_access']]])(
  'Google is asked for consent, and never for offline_access: %j',
  async (flags) => {
    actOut({ metadata: { scopes_supported: ['openid', 'email', 'profile'] } });
    const me = await machine(provider, [...provider.args(), ANY_PORT, ...flags]);
    await me.fetch();
    expect(Object.fromEntries(new URL(me.tabs[0]).searchParams)).toMatchObject({
      prompt: 'consent',
      access_type: 'offline',
      scope: expect.not.stringContaining('offline_access'),
    });
  },
);

describe('Okta', () => {
  const flags = ['--grant-type=client-credentials', '--oidc-client-secret=secret'];

  test('the client is named in the header or in the form, and never in both', async () => {
    const forms = actOut({ answer: () => tokens() });
    await (await machine(provider, [...provider.args(), ...flags])).fetch();
    expect(forms.map(({ authorization, client_id }) => [authorization, client_id])).toEqual([
      [`Basic ${btoa('kubernetes:secret')}`, undefined],
    ]);
  });

  test('client credentials work where openid is refused', async () => {
    const access_token = provider.sign({ sub: 'robot' });
    actOut({
      answer: ({ scope }) => (scope?.includes('openid') ? [400, { error: 'invalid_scope' }] : [200, { access_token }]),
    });
    expect(claimsOf(await (await machine(provider, [...provider.args(), ...flags])).fetch()).sub).toBe('robot');
  });
});

test('an ID token with several audiences and no azp is taken, as by kubelogin', async () => {
  actOut({ answer: () => [200, { id_token: provider.sign({ sub: 'ada', aud: ['other', 'kubernetes'] }) }] });
  const me = await machine(provider, [...provider.args(), '--username=a', '--password=b']);
  expect(claimsOf(await me.fetch()).sub).toBe('ada');
});
