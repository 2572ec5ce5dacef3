import { jwtTime, parseJwt } from '../../pki/jwt.js';
import { NO_ACCOUNT } from '../accounts.js';
import { keyOf, type MethodResolver, onDemand } from '../method.js';
import { followStoredLogin } from './stored-login.js';

/** A kubeconfig's `oidc` auth-provider. */
export const authProviderMethod: MethodResolver = ({ auth: { oidc } }, host) => {
  if (!oidc) return undefined;
  const { idToken, refreshToken, ...settings } = oidc;
  const stored = followStoredLogin(oidc.origin.file);
  return {
    name: 'auth-provider',
    source: onDemand(async () => (await import('./source.js')).createAuthProviderSource(oidc, host, stored)),
    isOutdated: () => stored.isOutdated(),
    // The tokens rotate, and are read again from the entry. The subject changes when someone else logs in there.
    key: keyOf('auth-provider', settings, oidc.origin.file, parseJwt(idToken?.reveal() ?? '')?.sub),
    interaction: 'never',
    renewal: 'login',
    facts() {
      const expiry = jwtTime(idToken?.reveal() ?? '', 'exp')?.getTime() ?? 0;
      const isDue = refreshToken && expiry < host.clock.now() + 60_000;
      return { ...NO_ACCOUNT, address: isDue ? oidc.issuer : undefined, audience: oidc.clientId };
    },
    describe: () => 'the OIDC login',
    advise: () => ({ fix: 'Log in again with the tool that wrote this entry.' }),
  };
};
