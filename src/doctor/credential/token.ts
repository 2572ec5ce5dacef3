import * as v from 'valibot';
import { jwtTime, parseJwt } from '../../pki/jwt.js';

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
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(claims.sub ?? '') ?? [];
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
  return {
    kind: name ? 'service-account' : 'jwt',
    startsAt: jwtTime(token, 'nbf') ?? jwtTime(token, 'iat'),
    expiresAt: jwtTime(token, 'exp'),
    issuer: claims.iss,
    audiences: [claims.aud ?? []].flat(),
    account: namespace && name ? { namespace, name, uid, boundTo } : undefined,
  };
}

const DAMAGES: readonly (readonly [test: RegExp, what: string, remedy: string])[] = [
  [
    /^\s*(?:Authorization:\s*)?Bearer\s/i,
    'starts with the word Bearer',
    'Write the token alone: kubectl adds that word itself.',
  ],
  [
    /^(?:\$[({]?[A-Za-z_][^)}]*[)}]?|\$?\{\{.*\}\}|<[^<>]*>|%\w+%|\*{3,}|null|undefined|REDACTED)$/,
    'is a placeholder',
    'Write the token itself: nothing in a kubeconfig is expanded.',
  ],
  [/^\s/, 'starts with white space, so the server sees none', 'Remove the space before it.'],
  [/^["'`“‘].*["'`”’]$/, 'has quotes as a part of its text', 'Remove the quotes. With jq, use -r.'],
  [/\S\s+\S/, 'has white space inside, as when a terminal wraps it', 'Write it again, on one line.'],
  [/[^ -~]/, 'holds an invisible or non-ASCII character', 'Copy it again, from a file or a terminal.'],
  [/(?:%|\\[nr]|[,;])$/, 'ends with a stray character, such as the % that zsh prints', 'Remove that character.'],
  [/\.\.\.$/, 'is cut short', 'Copy it again, whole.'],
  [/^ZXlK[\w+/=-]+$/, 'is still encoded in base64, as a Secret stores it', 'Decode it once, with base64 -d.'],
  [/^[{[]/, 'is JSON, not a token', "Write only the token's own value."],
];

function isSignatureCut(token: string): boolean {
  const [header = '', , signature = ''] = token.split('.');
  const algorithm = /"alg"\s*:\s*"(\w+)"/.exec(Buffer.from(header, 'base64url').toString())?.[1] ?? '';
  const size = Buffer.from(signature, 'base64url').length;
  const exact: Readonly<Record<string, number>> = { ES256: 64, ES384: 96, ES512: 132 };
  // A stub of a few letters was never a signature, and the claims then say more.
  if (size > 0 && size < 16) return false;
  return /^[RP]S\d+$/.test(algorithm) ? size === 0 || size % 128 !== 0 : size !== (exact[algorithm] ?? size);
}

/** What copying and pasting has visibly done to a token. */
export function damageOf(token: string): { what: string; remedy: string } | undefined {
  const [, what, remedy] = DAMAGES.find(([test]) => test.test(token.trimEnd())) ?? [];
  if (what && remedy) return { what, remedy };
  const isCut =
    parseJwt(token) && token.startsWith('eyJ')
      ? isSignatureCut(token.trimEnd())
      : /^eyJ[\w-]*(?:\.[\w-]*){0,2}$|^[\w-]+\.eyJ/.test(token);
  return isCut ? { what: 'is a JWT with a part missing', remedy: 'Copy it again, whole.' } : undefined;
}
