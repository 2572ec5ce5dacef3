import type { Host } from '../../core/host.js';
import { keyOf, type LoginMethod, type MethodOptions, onDemand } from '../method.js';
import { followStore } from './follow-store.js';
import { needsPerson, type OidcSettings } from './settings.js';
import { locateLogin } from './store-path.js';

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
    contacts: () => settings.issuer || 'the CI system',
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
