// What doctor asks of single sign-on.
import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { parseJwt } from '../../pki/jwt.js';
import type { ServiceReport } from '../method.js';
import { checkRegistration } from './grants/authcode.js';
import { redirectUriOf } from './grants/callback.js';
import { discover } from './issuer.js';
import { claimProblems } from './refused.js';
import type { OidcSettings } from './settings.js';

const CLOCK_LIMIT_MS = 60_000;

function clockWarnings(offset: number): KubecredError[] {
  if (Math.abs(offset) < CLOCK_LIMIT_MS) return [];
  const summary = `the issuer's clock is ${formatDuration(offset)} ${offset > 0 ? 'ahead of' : 'behind'} this machine's`;
  const fix =
    "Set this machine's clock. If it is right, tell the issuer's administrator: the API server can refuse its tokens.";
  return [new KubecredError('oidc-clock-skew', summary, { fix })];
}

export async function examineIssuer(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<ServiceReport> {
  const issuer = await discover(settings, host, signal);
  const warnings = clockWarnings(issuer.clockOffset());
  const port = (settings.grant === 'auto' || settings.grant === 'authcode') && settings.browser.addresses[0]?.port;
  const redirect = port ? redirectUriOf(settings, port) : undefined;
  const isRegistered = redirect && (await checkRegistration(issuer, redirect, signal));
  const evidence = isRegistered
    ? [`It knows the client ${quote(settings.clientId)}, and its redirect to ${redirect}`]
    : [];
  return { summary: `the issuer ${settings.issuer} answers`, evidence, warnings };
}

/** Claims whose absence is a common reason for this answer of the API server. */
export function examineClaims(token: string, status: 401 | 403): KubecredError[] {
  const claims = parseJwt(token);
  if (!claims) return [];
  if (status === 401) {
    const summary = 'the token may lack a claim that the API server needs';
    return claimProblems(token).map(
      ({ evidence, fix }) => new KubecredError('oidc-claim-missing', summary, { evidence: [evidence], fix }),
    );
  }
  if (Object.keys(claims).some((name) => /groups|roles/.test(name))) return [];
  const fix = 'If your rights come from a group, ask for the claim with --oidc-extra-scope groups, and log in again.';
  return [new KubecredError('oidc-claim-missing', 'the token has no groups claim', { fix })];
}
