import type { Host } from '../../core/host.js';
import { pathsGiven, variablesLike } from '../accounts.js';
import { keyOf, type LoginChecks, type LoginFacts, type LoginMethod, type MethodOptions, onDemand } from '../method.js';
import { followStore } from './follow-store.js';
import { needsPerson, type OidcSettings } from './settings.js';
import { locateLogin } from './store-path.js';

function factsOf(settings: OidcSettings, host: Host): LoginFacts {
  const { issuer, clientId, jobToken } = settings;
  const files = [locateLogin(settings, host), jobToken.file, settings.clientSecretFile];
  return {
    variables: variablesLike(needsPerson(settings) ? undefined : /^ACTIONS_ID_TOKEN_/, jobToken.variable),
    // `isOutdated` follows the stored login.
    settings: pathsGiven(host, jobToken.file),
    stores: pathsGiven(host, ...files),
    address: issuer || 'the CI system',
    audience: clientId || undefined,
  };
}

function checksOf(settings: OidcSettings, host: Host): LoginChecks {
  if (settings.grant === 'job-token') return {};
  return {
    service: async (signal) => (await import('./checks.js')).examineIssuer(settings, host, signal),
    claims: async ({ token }, status) =>
      token && needsPerson(settings) ? (await import('./checks.js')).examineClaims(token.reveal(), status) : [],
  };
}

export function oidcMethod(settings: OidcSettings, host: Host, options: MethodOptions): LoginMethod {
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
    key: keyOf('oidc', settings),
    interaction: isPerson ? 'may' : 'never',
    renewal: 'login',
    facts: () => factsOf(settings, host),
    checks: checksOf(settings, host),
    async logOut(signal) {
      const [{ logOutOfIssuer: logOut }, { openStore }] = await Promise.all([
        import('./logout.js'),
        import('./store.js'),
      ]);
      return logOut(settings, openStore(settings, host), host, signal);
    },
    explainRefusal: async ({ token }) => token && (await import('./refused.js')).explainRefusedJwt(token.reveal()),
    describe: () => (settings.grant === 'job-token' ? "the CI job's identity" : `the login at ${settings.issuer}`),
    advise: () => ({
      fix: isPerson
        ? 'Log in again, to get a token with your current claims:\n  kubecred logout && kubecred login'
        : "Check that the token has the claims that the API server's claimMappings and claimValidationRules use.",
    }),
  };
}
