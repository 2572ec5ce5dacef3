import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { listNames, quote } from '../../core/text.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import { parseServiceAccountUser } from '../../kube/names.js';

export interface ServiceAccount {
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
  /** The pod, Secret or node with whose deletion the token ends, such as `pod web`. */
  readonly boundTo?: string;
}

/** What a token says of itself. Nothing here is verified, and nothing is secret. */
export interface TokenFacts {
  readonly kind: 'service-account' | 'jwt' | 'eks' | 'opaque';
  readonly startsAt?: Date;
  readonly expiresAt?: Date;
  readonly issuer?: string;
  readonly audiences: readonly string[];
  readonly account?: ServiceAccount;
  /** Of a JWT: its signing algorithm, and the ID of its key. */
  readonly algorithm?: string;
  readonly keyId?: string;
}

const text = v.fallback(v.optional(v.string()), undefined);
const named = v.fallback(v.optional(v.object({ name: v.string(), uid: text })), undefined);
const claimsSchema = v.object({
  iss: text,
  sub: text,
  aud: v.fallback(v.optional(v.union([v.string(), v.array(v.string())])), undefined),
  'kubernetes.io': v.fallback(
    v.optional(v.object({ serviceaccount: named, pod: named, secret: named, node: named })),
    undefined,
  ),
  'kubernetes.io/serviceaccount/secret.name': text,
  'kubernetes.io/serviceaccount/service-account.uid': text,
});

const headerSchema = v.fallback(v.object({ alg: text, kid: text }), {});

const EKS_PREFIX = 'k8s-aws-v1.';
// The server allows this whatever the signed URL's own X-Amz-Expires says.
const EKS_LIFE_MS = 15 * 60_000;

function readEksToken(token: string): TokenFacts {
  const url = Buffer.from(token.slice(EKS_PREFIX.length), 'base64url').toString();
  const signed = /X-Amz-Date=(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z/i.exec(url)?.slice(1).map(Number);
  if (!signed) return { kind: 'eks', audiences: [] };
  const [year = 0, month = 1, ...rest] = signed;
  const start = Date.UTC(year, month - 1, ...rest);
  return { kind: 'eks', audiences: [], startsAt: new Date(start), expiresAt: new Date(start + EKS_LIFE_MS) };
}

export function readToken(token: string): TokenFacts {
  if (token.startsWith(EKS_PREFIX)) return readEksToken(token);
  const parsed = v.safeParse(claimsSchema, parseJwt(token));
  if (!parsed.success) return { kind: 'opaque', audiences: [] };
  const claims = parsed.output;
  const account = parseServiceAccountUser(claims.sub);
  const { serviceaccount, pod, secret, node } = claims['kubernetes.io'] ?? {};
  const owners = {
    pod: pod?.name,
    secret: secret?.name ?? claims['kubernetes.io/serviceaccount/secret.name'],
    node: node?.name,
  };
  const boundTo = Object.entries(owners)
    .find(([, owner]) => owner)
    ?.join(' ');
  const uid = serviceaccount?.uid ?? claims['kubernetes.io/serviceaccount/service-account.uid'];
  const header = v.parse(headerSchema, parseJson(Buffer.from(token.split('.')[0] ?? '', 'base64url').toString()));
  return {
    algorithm: header.alg,
    keyId: header.kid,
    kind: account ? 'service-account' : 'jwt',
    startsAt: jwtTime(token, 'nbf') ?? jwtTime(token, 'iat'),
    expiresAt: jwtTime(token, 'exp'),
    issuer: claims.iss,
    audiences: [claims.aud ?? []].flat(),
    account: account && { ...account, uid, boundTo },
  };
}

export function describeIssuer({ issuer = '', audiences }: TokenFacts): string {
  return `Its issuer is ${quote(issuer)}, and its audience ${listNames(audiences)}`;
}
