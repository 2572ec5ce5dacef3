import { KubecredError } from '../../core/error.js';
import type { Credential } from '../../credentials/credential.js';
import { MISCOPIED, type Slip } from '../../credentials/miscopied.js';
import { parseJwt } from '../../pki/jwt.js';
import type { CheckState } from '../check.js';
import { describeIssuer, readToken } from './token.js';

const DAMAGES: readonly Slip[] = [
  [
    /^(?:\$[({]?[A-Za-z_][^)}]*[)}]?|\$?\{\{.*\}\}|<[^<>]*>|%\w+%|\*{3,}|null|undefined|REDACTED)$/,
    'is a placeholder',
    'Write the token itself: nothing in a kubeconfig is expanded.',
  ],
  ...MISCOPIED,
  [
    /^(?:~|\.\.?|\/(?:var|etc|run|home|root|tmp|opt|mnt|Users))\//,
    'is the path of a file',
    'Write tokenFile: in place of token:.',
  ],
  [/(?:%|\\[nr]|[,;])$/, 'ends with a stray character, such as the % that zsh prints', 'Remove that character.'],
  [/\.\.\.$/, 'is cut short', 'Copy it again, whole.'],
  [/^eyJ[\w-]+\.[\w-]+\.[\w=-]+[^\w=.+/-]/, 'is followed by other text, such as a prompt', 'Copy it again, alone.'],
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
function damageOf(token: string): { what: string; remedy: string } | undefined {
  const [, what, remedy] = DAMAGES.find(([test]) => test.test(token.trimEnd())) ?? [];
  if (what && remedy) return { what, remedy };
  const isCut =
    parseJwt(token) && token.startsWith('eyJ')
      ? isSignatureCut(token.trimEnd())
      : /^eyJ[\w-]*(?:\.[\w-]*){0,2}$|^[\w-]+\.eyJ/.test(token);
  return isCut ? { what: 'is a JWT with a part missing', remedy: 'Copy it again, whole.' } : undefined;
}

export function damagedTokenError(
  { token }: Credential,
  { target }: CheckState,
  evidence: readonly string[] = [],
): KubecredError | undefined {
  const damage = token && damageOf(token.reveal());
  const facts = readToken(token?.reveal() ?? '');
  const claims = facts.issuer ? [describeIssuer(facts)] : [];
  return (
    damage &&
    new KubecredError('token-damaged', `the token ${damage.what}`, {
      origin: target.auth.origin,
      evidence: [...evidence, ...claims],
      fix: damage.remedy,
    })
  );
}
