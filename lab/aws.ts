// AWS on loopback, for made-up keys: STS, IAM Identity Center, Sign-In, and the roles of a container and an instance.
import { createHash, createPublicKey, verify } from 'node:crypto';
import { text } from 'node:stream/consumers';
import type { Listener } from './listen.js';
import { type FakeServerOptions, type Handler, sendJson, startFakeServer, startHttpServer } from './servers.js';

export interface FakeAws extends Listener {
  /** Milliseconds that new credentials live. */
  readonly controls: { life: number };
}

/** RFC 9449: the address that a proof is for, if it is signed by its own key. */
function provenAddress(proof: string): string | undefined {
  const [header = '', claims = '', signature = ''] = proof.split('.');
  const [{ jwk }, { htu }] = [header, claims].map((part) => JSON.parse(Buffer.from(part, 'base64url').toString()));
  const key = { key: createPublicKey({ key: jwk, format: 'jwk' }), dsaEncoding: 'ieee-p1363' } as const;
  return verify('sha256', Buffer.from(`${header}.${claims}`), key, Buffer.from(signature, 'base64url'))
    ? htu
    : undefined;
}

/**
 * The access key that it gives is derived from who asked for what, so two programs get the same key only by the same
 * chain of calls. A role whose name has `forbidden` is refused, and one with `outage` gets a 503. The same
 * words count in a refresh token. With `tls`, it speaks HTTPS.
 */
export async function startFakeAws(tls?: FakeServerOptions): Promise<FakeAws> {
  const controls = { life: 3_600_000 };
  const handler: Handler = async (request, response) => {
    const body = await text(request);
    const form = new URLSearchParams(body);
    const refresh = body.startsWith('{') ? JSON.parse(body) : undefined;
    const url = new URL(request.url ?? '', 'http://aws');
    const caller = /Credential=(\w+)/.exec(request.headers.authorization ?? '')?.[1];
    // Each program invents its own name for an unnamed session.
    const session = form.get('RoleSessionName')?.replace(/^(?:botocore-session|kubecred)-\d+$/, '');
    const asked = ['RoleArn', 'ExternalId', 'WebIdentityToken', 'DurationSeconds'].map((name) => form.get(name));
    const facts = [
      url.pathname,
      url.searchParams.get('role_name'),
      request.headers['x-amz-sso_bearer_token'],
      caller,
      session,
      asked,
      refresh && [refresh.grantType, refresh.clientId, refresh.clientSecret, refresh.refreshToken],
      request.headers.dpop && provenAddress(String(request.headers.dpop)),
      request.headers['x-aws-ec2-metadata-token'],
      url.pathname === '/container' && request.headers.authorization,
    ];
    const id = `ASIA${createHash('sha256').update(JSON.stringify(facts)).digest('hex').slice(0, 16).toUpperCase()}`;
    const [secret, token, end] = [`secret-of-${id}`, `session+of/${id}=`, new Date(Date.now() + controls.life)];
    if (refresh?.refreshToken.includes('outage')) return response.writeHead(503).end();
    if (refresh?.refreshToken.includes('forbidden')) return sendJson(response, 400, { error: 'invalid_grant' });
    if (refresh) {
      const keys = { accessKeyId: id, secretAccessKey: secret, sessionToken: token };
      const accessToken = url.pathname === '/v1/token' ? keys : `sso-${id}`;
      return sendJson(response, 200, {
        accessToken,
        tokenType: 'Bearer',
        expiresIn: 3600,
        refreshToken: `after-${id}`,
      });
    }
    if (url.pathname === '/latest/api/token') return response.end('metadata-session');
    if (url.pathname.endsWith('/security-credentials/')) return response.end('node');
    if (url.pathname === '/federation/credentials') {
      const roleCredentials = {
        accessKeyId: id,
        secretAccessKey: secret,
        sessionToken: token,
        expiration: end.getTime(),
      };
      return sendJson(response, 200, { roleCredentials });
    }
    const fields = { AccessKeyId: id, SecretAccessKey: secret, Expiration: end.toISOString() };
    if (/\/(?:container|node)$/.test(url.pathname))
      return sendJson(response, 200, { ...fields, Code: 'Success', Token: token });
    const [action, role] = [form.get('Action'), form.get('RoleArn') ?? ''];
    if (role.includes('outage')) return response.writeHead(503).end();
    if (role.includes('forbidden')) {
      return response
        .writeHead(403)
        .end(
          '<ErrorResponse><Error><Code>AccessDenied</Code><Message>not authorized</Message></Error></ErrorResponse>',
        );
    }
    const xml = Object.entries({ ...fields, SessionToken: token }).map(
      ([name, value]) => `<${name}>${value}</${name}>`,
    );
    return response.end(
      `<${action}Response><${action}Result><Credentials>${xml.join('')}</Credentials></${action}Result></${action}Response>`,
    );
  };
  const listener = tls ? await startFakeServer(handler, tls) : await startHttpServer(handler);
  return { ...listener, controls };
}
