import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { stanzaHost } from '../../credentials/built-in/get-token.js';
import { findBuiltInStanza } from '../../credentials/built-in/stand-in.js';
import { claimProblems } from '../../credentials/oidc/refused.js';
import { needsPerson, type OidcSettings } from '../../credentials/oidc/settings.js';
import { parseJwt } from '../../pki/jwt.js';
import type { CheckState, ContextFacts } from '../check.js';
import { attempt, fail, pass, type Result, warn, warning } from '../result.js';

const CLOCK_LIMIT_MS = 60_000;

/** The single sign-on that kubecred itself does for this context, if any. */
function ownLogin({ target, host, results }: CheckState): { settings: OidcSettings; host: Host } | undefined {
  const stanza = findBuiltInStanza(target, host);
  if (!stanza || results.some(({ code }) => code === 'exec-denied')) return undefined;
  const { exec, login } = stanza;
  if (login instanceof KubecredError || login.kind !== 'oidc') return undefined;
  return { settings: login.settings, host: stanzaHost(host, exec) };
}

async function examineIssuer(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<Result[]> {
  const [{ discover }, { checkRegistration }, { listenAddresses, redirectUriOf }] = await Promise.all([
    import('../../credentials/oidc/issuer.js'),
    import('../../credentials/oidc/grants/authcode.js'),
    import('../../credentials/oidc/grants/callback.js'),
  ]);
  const issuer = await discover(settings, host, signal);
  const offset = issuer.clockOffset();
  const port = (settings.grant === 'auto' || settings.grant === 'authcode') && listenAddresses(settings)[0]?.port;
  const redirect = port ? redirectUriOf(settings, port) : undefined;
  const isRegistered = redirect && (await checkRegistration(issuer, redirect, signal));
  const evidence = isRegistered
    ? [`It knows the client ${quote(settings.clientId)}, and its redirect to ${redirect}`]
    : [];
  const results = [pass(`the issuer ${settings.issuer} answers`, evidence)];
  if (Math.abs(offset) < CLOCK_LIMIT_MS) return results;
  const summary = `the issuer's clock is ${formatDuration(offset)} ${offset > 0 ? 'ahead of' : 'behind'} this machine's`;
  const fix =
    "Set this machine's clock. If it is right, tell the issuer's administrator: the API server can refuse its tokens.";
  return [...results, { ...warning('oidc-clock-skew', summary, { fix }), explains: ['identity'] }];
}

/** What the next login needs of the issuer. It is checked even while a stored token works. */
export async function checkIssuer(state: CheckState): Promise<Result[]> {
  const { options, results, credential, target } = state;
  const login = ownLogin(state);
  if (!login || options.offline || login.settings.grant === 'job-token') return [];
  const signal = options.signal ?? new AbortController().signal;
  const found = await attempt(() => examineIssuer(login.settings, login.host, signal));
  if (!(found instanceof KubecredError)) return found;
  if (results.some(({ code }) => code === found.code)) return [];
  return [{ ...(credential ? warn(found) : fail(found)), origin: target.auth.origin }];
}

/** Claims whose absence is a common reason for a 401 or a 403. They are named only when one has happened. */
export function checkClaims(state: CheckState<ContextFacts | 'credential'>): Result[] {
  const { results, credential, target } = state;
  const [login, token] = [ownLogin(state), credential.token?.reveal() ?? ''];
  const claims = parseJwt(token);
  if (!login || !claims || !needsPerson(login.settings)) return [];
  const { origin } = target.auth;
  if (results.some(({ code }) => code === 'oidc-token-rejected')) {
    const summary = 'the token may lack a claim that the API server needs';
    return claimProblems(token).map(({ evidence, fix }) =>
      warning('oidc-claim-missing', summary, { origin, evidence: [evidence], fix }),
    );
  }
  const isDenied = results.some(({ hop, status }) => hop === 'permission' && status === 'fail');
  if (!isDenied || Object.keys(claims).some((name) => /groups|roles/.test(name))) return [];
  const fix = 'If your rights come from a group, ask for the claim with --oidc-extra-scope groups, and log in again.';
  return [{ ...warning('oidc-claim-missing', 'the token has no groups claim', { origin, fix }), hop: 'permission' }];
}
