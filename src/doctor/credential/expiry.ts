import { formatMoment } from '../../core/duration.js';
import { commandFor } from '../../core/shell-command.js';
import type { Credential } from '../../credentials/credential.js';
import { describeCertificate, parseCertificates } from '../../pki/certificates.js';
import { isExpiring, type Lifetime, lifetimeOf } from '../../credentials/expiry.js';
import { failure, type Result, warning } from '../result.js';
import type { CheckState } from '../check.js';
import { adviseOnCertificate, adviseOnToken } from './renewal.js';
import { readToken } from './token.js';

// What the API server allows a JWT, and what any two clocks may differ by.
const LEEWAY_MS = 60_000;
const LAST_MINUTES_MS = 5 * 60_000;

interface DatedCredential extends Lifetime {
  readonly kind: 'token' | 'client-certificate';
  readonly evidence: readonly string[];
  readonly fix: string;
}

function judge({ kind, evidence, fix, ...life }: DatedCredential, { host, target, method }: CheckState): Result[] {
  const { auth } = target;
  const now = host.clock.now();
  const { startsAt, expiresAt } = life;
  const noun = `the ${kind.replace('-', ' ')}`;
  const origin = (kind === 'client-certificate' && auth.certificate?.cert.origin) || auth.origin;
  if (expiresAt && expiresAt.getTime() <= now) {
    const [code, what] = method.facts().program
      ? (['exec-credential-expired', `${noun} from ${method.describe()}`] as const)
      : ([`${kind}-expired`, noun] as const);
    return [
      {
        ...failure(code, `${what} expired ${formatMoment(expiresAt, now)}`, { origin, evidence, fix }),
        unlessAccepted: true,
      },
    ];
  }
  if (startsAt && startsAt.getTime() > now + LEEWAY_MS) {
    const result = failure(`${kind}-not-yet-valid`, `${noun} is not valid until ${formatMoment(startsAt, now)}`, {
      origin,
      evidence: [...evidence, `This machine's clock says ${new Date(now).toISOString()}`],
      fix: 'Set the clock right, here or on the machine that issued it, and get a new one.',
    });
    return [{ ...result, unlessAccepted: true }];
  }
  // A login renews its own, and the kubelet replaces a token file when a fifth of its life is left.
  const isRenewed = method.renewal === 'login' && (kind === 'token' || !auth.certificate);
  const share = kind === 'token' && auth.tokenFile ? 0.1 : 0.2;
  const isLastMinutes = expiresAt && expiresAt.getTime() - now < LAST_MINUTES_MS && !auth.tokenFile;
  if (isRenewed || !expiresAt || !(isLastMinutes || isExpiring(life, now, share))) return [];
  const renew =
    kind === 'client-certificate' && target.context && commandFor(host, 'kubecred', 'renew', target.context);
  const advice = renew ? `Renew it while it still works:\n  ${renew}\nIf the cluster does not allow that: ${fix}` : fix;
  return [
    warning(`${kind}-expiring`, `${noun} expires ${formatMoment(expiresAt, now)}`, { origin, evidence, fix: advice }),
  ];
}

export function examineExpiry({ token, certificate, expiresAt }: Credential, state: CheckState): Result[] {
  const parts: DatedCredential[] = [];
  const [leaf] = parseCertificates(certificate?.cert ?? '');
  if (leaf) {
    parts.push({
      kind: 'client-certificate',
      ...lifetimeOf(leaf),
      evidence: [`It is ${describeCertificate(leaf)}`],
      fix: adviseOnCertificate(leaf, state),
    });
  }
  if (token) {
    const { account, issuer, ...facts } = readToken(token.reveal());
    const source = account
      ? `the service account ${account.namespace}/${account.name}`
      : issuer && `a login at ${issuer}`;
    parts.push({
      kind: 'token',
      startsAt: facts.startsAt,
      expiresAt: facts.expiresAt ?? (leaf ? undefined : expiresAt),
      evidence: source ? [`It is for ${source}`] : [],
      fix: adviseOnToken(token.reveal(), state),
    });
  }
  return parts.flatMap((part) => judge(part, state));
}
