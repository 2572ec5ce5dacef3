// The token services of Google, Microsoft Entra, GitHub Actions and DigitalOcean on loopback, for made-up keys.
import { constants, createHash, createPublicKey, type KeyObject, verify } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { createAuthority, signCertificate } from '../src/pki/create.js';
import { type Handler, sendJson, startFakeServer, startHttpServer } from './servers.js';

/** The names that its certificate has, beside loopback. */
export const CLOUD_HOSTS = [
  ...['oauth2', 'sts', 'iamcredentials'].map((name) => `${name}.googleapis.com`),
  'metadata.google.internal',
  'login.microsoftonline.com',
  'login.microsoftonline.us',
  'login.chinacloudapi.cn',
  'api.digitalocean.com',
];

/** What decides the answer to a request. Whatever differs between two runs of one program is left out. */
export interface CloudCall {
  readonly to: string;
  readonly headers: Readonly<Record<string, unknown>>;
  /** The query, and the form or JSON. */
  readonly fields: Readonly<Record<string, unknown>>;
}

export interface FakeClouds {
  readonly url: string;
  readonly plainUrl: string;
  /** PEM. */
  readonly authority: string;
  readonly calls: CloudCall[];
  /** The tokens that it has given. Each but DigitalOcean's is derived from its call, and so from the calls before it. */
  readonly tokens: string[];
  /** With `token`, that is the one that it gives, such as one that an API server knows. */
  readonly controls: { intercept?: Handler; life: number; token?: string };
  close(): Promise<unknown>;
}

const HEADERS = [
  'authorization',
  'metadata',
  'metadata-flavor',
  'x-identity-header',
  'secret',
  'x-aws-ec2-metadata-token',
];

function sorted(entries: Iterable<readonly [string, unknown]>): Record<string, unknown> {
  return Object.fromEntries([...entries].toSorted(([a], [b]) => a.localeCompare(b)));
}

function describeJwt(jwt: string, key: KeyObject | undefined): unknown {
  const parts = jwt.split('.');
  const [header, { iat, nbf, exp, jti, ...claims }] = parts
    .slice(0, 2)
    .map((part) => JSON.parse(Buffer.from(part, 'base64url').toString()));
  const padding = header.alg === 'PS256' ? constants.RSA_PKCS1_PSS_PADDING : undefined;
  const signature = Buffer.from(parts[2] ?? '', 'base64url');
  const isSigned = key && verify('sha256', Buffer.from(parts.slice(0, 2).join('.')), { key, padding }, signature);
  const start = iat ?? nbf;
  const times = { minutes: Math.round((exp - start) / 60), isCurrent: Math.abs(start - Date.now() / 1000) < 120 };
  return sorted(Object.entries({ ...header, ...claims, ...times, hasId: Boolean(jti), isSigned }));
}

/** A request that is signed for AWS, as Google's exchange takes it. */
function describeAwsRequest(token: string): unknown {
  const { url, method, headers } = JSON.parse(decodeURIComponent(token.replaceAll('+', ' ')));
  const withoutTime = (value: string): string => value.replace(/Signature=\w+|\d{8}(?:T\d{6}Z)?/g, '');
  const entries = headers.map(({ key, value }: Record<'key' | 'value', string>) => [
    key.toLowerCase(),
    withoutTime(value),
  ]);
  return { url, method, headers: sorted(entries) };
}

async function readCall(request: IncomingMessage, key: KeyObject | undefined): Promise<CloudCall> {
  const url = new URL(request.url ?? '', `http://${request.headers.host}`);
  const body = await text(request);
  const inBody = body.startsWith('{') ? Object.entries(JSON.parse(body)) : new URLSearchParams(body);
  const describe = (name: string, value: unknown): unknown => {
    if (typeof value !== 'string') return value;
    if (name.endsWith('assertion') && value.startsWith('eyJ')) return describeJwt(value, key);
    return name === 'subject_token' && value.startsWith('%7B') ? describeAwsRequest(value) : value;
  };
  return {
    to: `${request.method} ${url.host}${url.pathname}`,
    headers: sorted(Object.entries(request.headers).filter(([name]) => HEADERS.includes(name))),
    fields: sorted([...url.searchParams, ...inBody].map(([name, value]) => [name, describe(name, value)])),
  };
}

/** What the real programs ask before they start, which chooses no identity. */
function answerProbe({ url = '', headers }: IncomingMessage, response: ServerResponse): boolean {
  if (url.startsWith('/common/discovery/instance')) {
    const endpoint =
      new URL(url, 'http://entra').searchParams.get('authorization_endpoint') ?? `https://${headers.host}/`;
    const tenant_discovery_endpoint = endpoint.replace(
      'oauth2/v2.0/authorize',
      'v2.0/.well-known/openid-configuration',
    );
    sendJson(response, 200, { tenant_discovery_endpoint, metadata: [] });
  } else if (url === '/' || /^\/computeMetadata\/v1\/(?:project|universe)\//.test(url)) {
    response.writeHead(200, { 'metadata-flavor': 'Google' }).end(url.includes('universe') ? 'googleapis.com' : 'shop');
  }
  return response.headersSent;
}

function answerTo({ to }: CloudCall, token: string, life: number): unknown {
  const end = new Date(Date.now() + life);
  const tenant = /^GET (.*)\/v2\.0\/\.well-known\/openid-configuration$/.exec(to)?.[1];
  if (tenant) {
    const [authorization_endpoint, token_endpoint] = ['authorize', 'token'].map(
      (name) => `https://${tenant}/oauth2/v2.0/${name}`,
    );
    return { authorization_endpoint, token_endpoint, issuer: `https://${tenant}/v2.0` };
  }
  if (to.endsWith('/job-token')) return { value: token };
  if (to.endsWith(':generateAccessToken')) return { accessToken: token, expireTime: end };
  if (to.includes('/v2/kubernetes/clusters/')) return { token, expires_at: end };
  if (to.endsWith('/api/token')) return token;
  if (to.endsWith('/availability-zone')) return 'eu-west-1b';
  if (/security-credentials\/?$/.test(to)) return 'node';
  if (to.endsWith('/security-credentials/node'))
    return { Code: 'Success', AccessKeyId: 'ASIANODE', SecretAccessKey: 'made-up', Token: 'session', Expiration: end };
  // App Service sends no expires_in, and every managed identity sends numbers as text.
  if (to.endsWith('/msi')) return { access_token: token, expires_on: String(Math.floor(end.getTime() / 1000)) };
  const seconds = life / 1000;
  return {
    access_token: token,
    token_type: 'Bearer',
    expires_in: to.includes('/metadata/identity/') ? String(seconds) : seconds,
  };
}

/** `key` is the one that assertions have to be signed with. */
export async function startFakeClouds(key?: string): Promise<FakeClouds> {
  const [calls, tokens]: [CloudCall[], string[]] = [[], []];
  const controls: FakeClouds['controls'] = { life: 3_600_000 };
  const publicKey = key ? createPublicKey(key) : undefined;
  const handler: Handler = async (request, response) => {
    if (controls.intercept) return controls.intercept(request, response);
    if (answerProbe(request, response)) return undefined;
    const call = await readCall(request, publicKey);
    calls.push(call);
    const unique = call.to.includes('/v2/kubernetes/') ? tokens.length : 0;
    const token = `token-${createHash('sha256')
      .update(JSON.stringify([call, unique]))
      .digest('hex')
      .slice(0, 24)}`;
    tokens.push(token);
    const answer = answerTo(call, controls.token ?? token, controls.life);
    return typeof answer === 'string' ? response.end(answer) : sendJson(response, 200, answer);
  };
  const authority = await createAuthority({ commonName: 'clouds-ca' });
  const names = { dnsNames: ['localhost', ...CLOUD_HOSTS], ipAddresses: ['127.0.0.1'] };
  const certificate = await signCertificate(authority, { commonName: 'clouds', usage: 'server', ...names });
  const [secure, plain] = [await startFakeServer(handler, { authority, certificate }), await startHttpServer(handler)];
  const close = (): Promise<unknown> => Promise.all([secure.close(), plain.close()]);
  return { url: secure.url, plainUrl: plain.url, authority: authority.cert, calls, tokens, controls, close };
}
