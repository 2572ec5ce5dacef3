// AWS on loopback, for made-up keys: STS, the portal of IAM Identity Center, and a container's credentials endpoint.
import { createHash } from 'node:crypto';
import { text } from 'node:stream/consumers';
import type { Listener } from './listen.js';
import { sendJson, startHttpServer } from './servers.js';

export interface FakeAws extends Listener {
  /** Milliseconds that new credentials live. */
  readonly controls: { life: number };
}

/**
 * The access key that it gives is derived from who asked for what, so two programs get the same key only by the same
 * chain of calls. A role whose name has `forbidden` is refused, and one with `outage` gets a 503.
 */
export async function startFakeAws(): Promise<FakeAws> {
  const controls = { life: 3_600_000 };
  const listener = await startHttpServer(async (request, response) => {
    const form = new URLSearchParams(await text(request));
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
    ];
    const id = `ASIA${createHash('sha256').update(JSON.stringify(facts)).digest('hex').slice(0, 16).toUpperCase()}`;
    const [secret, token, end] = [`secret-of-${id}`, `session+of/${id}=`, new Date(Date.now() + controls.life)];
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
    if (url.pathname === '/container') return sendJson(response, 200, { ...fields, Token: token });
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
  });
  return { ...listener, controls };
}
