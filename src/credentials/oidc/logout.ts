import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { oidcError } from './errors.js';
import { discover } from './issuer.js';
import { tell } from './person.js';
import type { OidcSettings } from './settings.js';
import { openStore } from './store.js';

/** RFC 7009. */
async function revoke(
  settings: OidcSettings,
  host: Host,
  form: Record<string, string>,
  signal: AbortSignal,
): Promise<void> {
  const issuer = await discover(settings, host, signal);
  const endpoint = issuer.metadata.revocation_endpoint;
  if (endpoint) await issuer.post(endpoint, form, signal);
  else tell(host, 'The issuer has no revocation endpoint, so the login is only removed from this machine.');
}

/** The login is removed first, so that it is gone from this machine whatever the issuer does. */
export async function logOut(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<boolean> {
  const store = openStore(settings, host);
  if (Object.keys(store.read()).length === 0) return false;
  const { token, refreshToken } = await store.locked(() => {
    const record = store.read();
    store.remove();
    return record;
  }, signal);
  // An ID token cannot be revoked.
  if (!refreshToken) return token !== undefined;
  await revoke(settings, host, { token: refreshToken, token_type_hint: 'refresh_token' }, signal).catch(
    (error: unknown) => {
      if (!(error instanceof KubecredError)) throw error;
      const summary = 'the login was removed from this machine, but the issuer has not revoked it';
      const fix = "If a copy of it could exist, end the session on the issuer's own account page.";
      throw oidcError(settings, 'oidc-revoke-failed', summary, fix, error.message, ...error.evidence);
    },
  );
  return true;
}
