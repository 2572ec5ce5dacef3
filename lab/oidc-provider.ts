// A real OpenID Connect issuer: npm's oidc-provider, with refresh tokens that work once. A second use ends the login.
import { generateKeyPairSync, sign } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
// oxlint-disable-next-line import/no-unassigned-import -- it must run before oidc-provider loads
import './quiet-oidc-provider.js';
import Provider, { type Configuration, errors } from 'oidc-provider';
import type { ClusterClient } from './cluster-client.js';
import type { Flags } from './daemon.js';
import { createUserAgent, type UserAgent } from './oidc-user-agent.js';
import type { Scratch } from './scratch.js';
import { type FakeServer, type Handler, startFakeServer } from './servers.js';
import { until } from './until.js';

/** What a test can change while the issuer runs. */
export interface ProviderControls {
  /** Seconds that new tokens live. */
  tokenLife: number;
  groups: readonly string[];
  /** Gets each request first. It calls `next` to pass one on. */
  intercept?: (request: IncomingMessage, response: ServerResponse, next: () => unknown) => unknown;
  /** Changes the body of each successful answer of the token endpoint. */
  alterTokens?: (answer: Record<string, string>) => unknown;
}

export interface OidcProvider extends FakeServer, UserAgent {
  readonly controls: ProviderControls;
  /** Every refresh token that the token endpoint has handled, in order. */
  readonly refreshTokens: readonly string[];
  /** Follows the refresh tokens that are issued from now on. `live` says for each whether it still works. */
  watchRefreshTokens(): { live(): Promise<boolean[]> };
  /** The flags of `get-token` for a client: `kubernetes` is public, and `robot` has the secret `ROBOT_SECRET`. */
  args(clientId?: string): string[];
  /** A JWT with this issuer's signature and name. */
  sign(claims: object): string;
  /** Makes an API server trust it, with the claims `email` and `groups`. */
  apiServerFlags(scratch: Scratch): Promise<Flags>;
  /** Resolves once such a server has fetched the signing keys, which it does after it has started. */
  trustedBy(cluster: ClusterClient): Promise<unknown>;
}

export const ROBOT_SECRET = 'robot secret+/&=';

const GRANTS = {
  device: 'urn:ietf:params:oauth:grant-type:device_code',
  exchange: 'urn:ietf:params:oauth:grant-type:token-exchange',
};

const LOGIN_PAGE =
  '<!doctype html><title>Sign in</title><form method="post"><label>User <input name="login"></label><button>Sign in</button></form>';

function configure(key: object, controls: ProviderControls): Configuration {
  const identity = (sub: string): { sub: string; [claim: string]: unknown } => ({
    sub,
    email: `${sub}@example.com`,
    email_verified: true,
    groups: controls.groups,
  });
  // A native client's loopback redirect may have any port.
  const person = {
    application_type: 'native',
    token_endpoint_auth_method: 'none',
    redirect_uris: ['http://localhost:8000'],
  } as const;
  const life = (): number => controls.tokenLife;
  const resourceServer = { scope: '', audience: 'kubernetes', accessTokenFormat: 'jwt' } as const;
  return {
    jwks: { keys: [key] },
    clients: [
      {
        ...person,
        client_id: 'kubernetes',
        grant_types: ['authorization_code', 'refresh_token', GRANTS.device, GRANTS.exchange],
      },
      { ...person, client_id: 'another-app', grant_types: ['authorization_code', 'refresh_token'] },
      { client_id: 'robot', client_secret: ROBOT_SECRET, grant_types: ['client_credentials'], response_types: [] },
    ],
    claims: { email: ['email', 'email_verified'], groups: ['groups'] },
    conformIdTokenClaims: false,
    cookies: { keys: ['lab'] },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => identity(sub) }),
    extraTokenClaims: (_context, { clientId = '' }) => identity(clientId),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      deviceFlow: { enabled: true },
      revocation: { enabled: true, allowedPolicy: (_context, client, token) => client.clientId === token.clientId },
      resourceIndicators: {
        defaultResource: (_context, client) => (client.clientId === 'robot' ? 'urn:kubernetes' : (undefined as never)),
        getResourceServerInfo: () => resourceServer,
      },
    },
    rotateRefreshToken: true,
    ttl: {
      IdToken: life,
      AccessToken: life,
      ClientCredentials: life,
      RefreshToken: 86_400,
      Grant: 86_400,
      Session: 86_400,
      Interaction: 600,
      DeviceCode: 600,
    },
    // The default page loads a font from the internet.
    renderError: (context, out) => void (context.body = JSON.stringify(out)),
  };
}

/** One form signs in and consents. The user `nobody` is refused. */
async function interact(provider: Provider, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === 'GET') return void response.setHeader('content-type', 'text/html').end(LOGIN_PAGE);
  const accountId = new URLSearchParams(await text(request)).get('login') ?? '';
  if (accountId === 'nobody') return provider.interactionFinished(request, response, { error: 'access_denied' });
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  return provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}

export async function startOidcProvider(): Promise<OidcProvider> {
  const controls: ProviderControls = { tokenLife: 3600, groups: ['developers'] };
  const refreshTokens: string[] = [];
  const issued: string[] = [];
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const server = await startFakeServer((request, response) =>
    controls.intercept
      ? controls.intercept(request, response, () => handle(request, response))
      : handle(request, response),
  );
  const provider = new Provider(
    server.url,
    configure({ ...privateKey.export({ format: 'jwk' }), kid: 'lab' }, controls),
  );

  const signJwt = (claims: object): string => {
    const iat = Math.floor(Date.now() / 1000);
    const parts = [
      { alg: 'RS256', kid: 'lab' },
      { iss: server.url, aud: 'kubernetes', iat, exp: iat + controls.tokenLife, ...claims },
    ];
    const body = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    return `${body}.${sign('sha256', Buffer.from(body), privateKey).toString('base64url')}`;
  };
  // oidc-provider has no token exchange of its own. This one takes any JWT, and keeps its subject.
  provider.registerGrantType(
    GRANTS.exchange,
    (context) => {
      const payload = String(context.oidc.params?.subject_token).split('.')[1];
      if (!payload) throw new errors.InvalidGrant('no subject token');
      const { sub }: { sub: string } = JSON.parse(Buffer.from(payload, 'base64url').toString());
      context.body = { access_token: signJwt({ sub, email: `${sub}@example.com` }), token_type: 'N_A' };
    },
    ['subject_token', 'subject_token_type', 'requested_token_type'],
  );
  provider.use(async (context, next) => {
    await next();
    const { route, body } = context.oidc ?? {};
    if (route === 'device_authorization' && context.status === 200) context.body.interval = 0.25;
    if (route !== 'token') return;
    if (body?.refresh_token) refreshTokens.push(body.refresh_token);
    if (context.body?.refresh_token) issued.push(context.body.refresh_token);
    if (context.status === 200) await controls.alterTokens?.(context.body);
  });
  const callback = provider.callback();
  const handle: Handler = (request, response) =>
    request.url?.startsWith('/interaction/') ? interact(provider, request, response) : callback(request, response);

  const certificateAuthority = server.authority.cert;
  return {
    ...server,
    ...createUserAgent(certificateAuthority),
    controls,
    refreshTokens,
    watchRefreshTokens() {
      const start = issued.length;
      const isLive = async (token: string): Promise<boolean> =>
        (await provider.RefreshToken.find(token))?.isValid ?? false;
      return { live: () => Promise.all(issued.slice(start).map(isLive)) };
    },
    sign: signJwt,
    args: (clientId = 'kubernetes') => [
      `--oidc-issuer-url=${server.url}`,
      `--oidc-client-id=${clientId}`,
      `--certificate-authority-data=${btoa(certificateAuthority)}`,
    ],
    trustedBy(cluster) {
      const token = signJwt({ email: 'probe@example.com' });
      return until(async () => (await cluster.request('GET', '/api', undefined, { token })).status === 200);
    },
    async apiServerFlags(scratch) {
      const claimMappings = { username: { claim: 'email', prefix: '' }, groups: { claim: 'groups', prefix: '' } };
      const jwt = [{ issuer: { url: server.url, audiences: ['kubernetes'], certificateAuthority }, claimMappings }];
      const config = { apiVersion: 'apiserver.config.k8s.io/v1beta1', kind: 'AuthenticationConfiguration', jwt };
      return { 'authentication-config': await scratch.write('authentication.json', JSON.stringify(config)) };
    },
  };
}
