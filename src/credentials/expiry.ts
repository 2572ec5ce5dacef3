// The one rule, and the words, for a credential that nothing renews: when to warn of its expiry, and what to say after.
import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import type { Target } from '../kubeconfig/target.js';
import { notAfter, notBefore, parseCertificates } from '../pki/certificates.js';
import { jwtTime } from '../pki/jwt.js';
import type { Credential } from './credential.js';
import type { LoginMethod } from './method.js';

const DAY_MS = 86_400_000;
const MOST_NOTICE_MS = 30 * DAY_MS;

export interface Lifetime {
  readonly startsAt?: Date;
  readonly expiresAt?: Date;
}

/** A client certificate or a token that will not be replaced unless someone acts. */
export interface FixedLifetime extends Lifetime {
  readonly kind: 'client-certificate' | 'token';
  readonly expiresAt: Date;
}

/** A session is one. */
export interface ResolvedLogin {
  readonly target: Pick<Target, 'context' | 'auth'>;
  readonly method: Pick<LoginMethod, 'renewal'>;
}

export interface Expiry extends FixedLifetime {
  readonly hasExpired: boolean;
  /** Its code is `client-certificate-expiring`, `client-certificate-expired`, `token-expiring` or `token-expired`. */
  readonly error: KubecredError;
  /** The same on one line, with the context and the command, as for a Warning header. */
  readonly line: string;
}

export function lifetimeOf(certificate: X509Certificate): Required<Lifetime> {
  return { startsAt: notBefore(certificate), expiresAt: notAfter(certificate) };
}

/** What a JWT states. Any other token has none. */
export function lifetimeOfToken(token: string): Lifetime {
  return { startsAt: jwtTime(token, 'nbf') ?? jwtTime(token, 'iat'), expiresAt: jwtTime(token, 'exp') };
}

/** In the last `share` of its life, and within 30 days of its end, or past it. Without a known start, within a day. */
export function isExpiring({ startsAt, expiresAt }: Lifetime, now: number, share = 0.2): boolean {
  if (!expiresAt) return false;
  const notice = startsAt ? (expiresAt.getTime() - startsAt.getTime()) * share : DAY_MS;
  return expiresAt.getTime() - now <= Math.min(notice, MOST_NOTICE_MS);
}

/** As {@link isExpiring}. The kubelet replaces a token file when a fifth of its life is left, so there it is a tenth. */
export function needsRenewal(life: FixedLifetime, { auth }: Pick<Target, 'auth'>, now: number): boolean {
  return isExpiring(life, now, life.kind === 'token' && auth.tokenFile ? 0.1 : 0.2);
}

/** An `oidc` auth-provider can renew only with a refresh token. */
export function renewsToken({ target: { auth }, method }: ResolvedLogin): boolean {
  return method.renewal === 'login' && (!auth.oidc || auth.oidc.refreshToken !== undefined);
}

/** The earliest to expire comes first. A certificate in the kubeconfig is not renewed by a login beside it. */
function fixedLifetimes(login: ResolvedLogin, { certificate, token }: Credential): FixedLifetime[] {
  const [leaf] = login.target.auth.certificate && certificate ? parseCertificates(certificate.cert) : [];
  const { startsAt, expiresAt } = token && !renewsToken(login) ? lifetimeOfToken(token.reveal()) : {};
  const lifetimes: FixedLifetime[] = [];
  if (leaf) lifetimes.push({ kind: 'client-certificate', ...lifetimeOf(leaf) });
  if (expiresAt) lifetimes.push({ kind: 'token', startsAt, expiresAt });
  return lifetimes.sort((a, b) => a.expiresAt.getTime() - b.expiresAt.getTime());
}

export function describeExpiry(life: FixedLifetime, { context, auth }: ResolvedLogin['target'], now: number): Expiry {
  const { kind, expiresAt } = life;
  const hasExpired = expiresAt.getTime() <= now;
  const noun = `the ${kind.replace('-', ' ')}${context && ` of ${quote(context)}`}`;
  const moment = formatMoment(expiresAt, now);
  const summary = hasExpired ? `${noun} has expired: it was valid until ${moment}` : `${noun} expires ${moment}`;
  const command = shellCommand('kubecred', 'renew', ...(context.startsWith('-') ? ['--'] : []), context);
  const advice = hasExpired ? 'To see how to replace it' : 'To renew it, or to see what will';
  const error = new KubecredError(`${kind}-${hasExpired ? 'expired' : 'expiring'}`, summary, {
    origin: (kind === 'client-certificate' && auth.certificate?.cert.origin) || auth.origin,
    // `renew` works on the contexts of a kubeconfig.
    fix: context ? `${advice}:\n  ${command}` : 'Get a new one from where this one came.',
  });
  return { ...life, hasExpired, error, line: `${error.message}. ${error.fix.replace('\n  ', ' ')}` };
}

/**
 * Returns nothing for a login that renews itself, or that has time left. A server may accept an expired credential,
 * through a token beside it or a slower clock, so show `error` as a failure only once the server has refused.
 * It parses the certificate: on a busy path, ask only when `credential.expiresAt` is near.
 */
export function findExpiry(login: ResolvedLogin, credential: Credential, now: number): Expiry | undefined {
  const life = fixedLifetimes(login, credential).find((each) => needsRenewal(each, login.target, now));
  return life && describeExpiry(life, login.target, now);
}
