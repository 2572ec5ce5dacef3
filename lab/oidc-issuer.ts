import { text } from 'node:stream/consumers';
import { type FakeServer, type FakeServerOptions, sendJson, startFakeServer } from './servers.js';

export interface OidcIssuer extends FakeServer {
  /** Refresh tokens exchanged so far. */
  refreshes(): number;
  /** Exchanges refused so far, such as a second use of one token. */
  refusals(): number;
}

export interface OidcIssuerOptions extends FakeServerOptions {
  /** Supplies the ID token of each refresh; the reply waits for it. An hour's unsigned token by default. */
  readonly idToken?: (issuer: string) => string | Promise<string>;
}

/** A JWT with no real signature, for clients that only read its claims. */
export function unsignedJwt(claims: object, secondsLeft: number): string {
  const payload = { exp: Math.floor(Date.now() / 1000) + secondsLeft, ...claims };
  const parts = [JSON.stringify({ alg: 'RS256' }), JSON.stringify(payload), 'signature'];
  return parts.map((part) => Buffer.from(part).toString('base64url')).join('.');
}

/** An issuer whose refresh tokens work once each: `refresh-1` buys an ID token and `refresh-2`, and so on. */
export async function startOidcIssuer(options: OidcIssuerOptions = {}): Promise<OidcIssuer> {
  let refreshes = 0;
  let refusals = 0;
  const { idToken = (iss) => unsignedJwt({ iss, sub: 'developer', jti: String(refreshes) }, 3600) } = options;
  const server: FakeServer = await startFakeServer(async (request, response) => {
    if (request.url === '/.well-known/openid-configuration') {
      return sendJson(response, 200, { issuer: server.url, token_endpoint: `${server.url}/token` });
    }
    if (new URLSearchParams(await text(request)).get('refresh_token') !== `refresh-${refreshes + 1}`) {
      refusals += 1;
      return sendJson(response, 400, { error: 'invalid_grant' });
    }
    refreshes += 1;
    const tokens = { refresh_token: `refresh-${refreshes + 1}`, id_token: await idToken(server.url) };
    sendJson(response, 200, { access_token: 'unused', token_type: 'Bearer', ...tokens });
  }, options);
  return { ...server, refreshes: () => refreshes, refusals: () => refusals };
}
