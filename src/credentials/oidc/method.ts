import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { pathsGiven, variablesLike } from '../accounts.js';
import {
  keyOf,
  type LoginChecks,
  type LoginFacts,
  type LoginMethod,
  type MethodOptions,
  onDemand,
  type ServiceReport,
} from '../method.js';
import { followStore } from './follow-store.js';
import { needsPerson, type OidcSettings } from './settings.js';
import { locateLogin } from './store-path.js';

const CLOCK_LIMIT_MS = 60_000;

function clockWarnings(offset: number): KubecredError[] {
  if (Math.abs(offset) < CLOCK_LIMIT_MS) return [];
  const summary = `the issuer's clock is ${formatDuration(offset)} ${offset > 0 ? 'ahead of' : 'behind'} this machine's`;
  const fix =
    "Set this machine's clock. If it is right, tell the issuer's administrator: the API server can refuse its tokens.";
  return [new KubecredError('oidc-clock-skew', summary, { fix })];
}

async function examineIssuer(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<ServiceReport> {
  const [{ discover }, { checkRegistration }, { listenAddresses, redirectUriOf }] = await Promise.all([
    import('./issuer.js'),
    import('./grants/authcode.js'),
    import('./grants/callback.js'),
  ]);
  const issuer = await discover(settings, host, signal);
  const warnings = clockWarnings(issuer.clockOffset());
  const port = (settings.grant === 'auto' || settings.grant === 'authcode') && listenAddresses(settings)[0]?.port;
  const redirect = port ? redirectUriOf(settings, port) : undefined;
  const isRegistered = redirect && (await checkRegistration(issuer, redirect, signal));
  const evidence = isRegistered
    ? [`It knows the client ${quote(settings.clientId)}, and its redirect to ${redirect}`]
    : [];
  return { summary: `the issuer ${settings.issuer} answers`, evidence, warnings };
}

/** Claims whose absence is a common reason for this answer of the API server. */
async function examineClaims(token: string, status: 401 | 403): Promise<KubecredError[]> {
  const [{ parseJwt }, { claimProblems }] = await Promise.all([import('../../pki/jwt.js'), import('./refused.js')]);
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

function factsOf(settings: OidcSettings, host: Host): LoginFacts {
  const { flags, issuer, clientId } = settings;
  const files = [locateLogin(settings, host), flags.text('job-token-file'), flags.text('oidc-client-secret-file')];
  return {
    variables: variablesLike(needsPerson(settings) ? undefined : /^ACTIONS_ID_TOKEN_/, flags.text('job-token-env')),
    // `isOutdated` follows the stored login.
    settings: pathsGiven(host, flags.text('job-token-file')),
    stores: pathsGiven(host, ...files),
    address: issuer || 'the CI system',
    audience: clientId || undefined,
  };
}

function checksOf(settings: OidcSettings, host: Host): LoginChecks {
  if (settings.grant === 'job-token') return {};
  return {
    service: (signal) => examineIssuer(settings, host, signal),
    claims: async ({ token }, status) => (token && needsPerson(settings) ? examineClaims(token.reveal(), status) : []),
  };
}

/** Single sign-on. `args` are the ones that `settings` was read from. */
export function oidcMethod(
  settings: OidcSettings,
  args: readonly string[],
  host: Host,
  options: MethodOptions,
): LoginMethod {
  const isPerson = needsPerson(settings);
  const fetch = onDemand(async () =>
    (await import('./source.js')).createOidcSource(settings, host, options.execTimeout),
  );
  let hasChanged: (() => boolean) | undefined;
  const follow = (): void => {
    const file = locateLogin(settings, host);
    hasChanged = file ? followStore(file) : undefined;
  };
  return {
    name: 'oidc',
    source: (signal, context) => fetch(signal, context).finally(follow),
    isOutdated: () => hasChanged?.() ?? false,
    key: keyOf('oidc', args),
    interaction: isPerson ? 'may' : 'never',
    renewal: 'login',
    facts: () => factsOf(settings, host),
    checks: checksOf(settings, host),
    logOut: async (signal) => (await import('./logout.js')).logOut(settings, host, signal),
    explainRefusal: async ({ token }) => token && (await import('./refused.js')).explainRefusedJwt(token.reveal()),
    describe: () => (settings.grant === 'job-token' ? "the CI job's identity" : `the login at ${settings.issuer}`),
    advise: () => ({
      fix: isPerson
        ? 'Log in again, to get a token with your current claims:\n  kubecred logout && kubecred login'
        : "Check that the token has the claims that the API server's claimMappings and claimValidationRules use.",
    }),
  };
}
