import { KubecredError, toKubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { accountOfRecord, type NewLogin, withRetired } from './accounts.js';
import { oidcError, outageError } from './errors.js';
import { discover, type Issuer } from './issuer.js';
import { tell } from './person.js';
import type { ClientSettings } from './settings.js';
import { listStoredLogins, type LoginStore } from './store.js';

/** RFC 7009. Resolves with false if the issuer has no such endpoint. */
async function revoke(issuer: Issuer<ClientSettings>, token: string, signal?: AbortSignal): Promise<boolean> {
  const endpoint = issuer.metadata.revocation_endpoint;
  if (!endpoint) return false;
  const text = await issuer
    .post(endpoint, { token, token_type_hint: 'refresh_token' }, signal)
    .catch((error: unknown) => {
      // Google refuses a token that is no longer valid, where section 2.2 has a success.
      if (error instanceof KubecredError && error.details.reason === 'invalid_token') return '';
      throw error;
    });
  if (/^\s*</.test(text)) throw outageError(issuer.settings, 'It answered with a web page, as a proxy does');
  return true;
}

/**
 * Disposes of a login that is not to be used. Some issuers revoke all of an account's tokens for a client together. So
 * if that account has a stored login, the refresh token is kept there until its `logout`.
 */
export async function discardLogin(
  issuer: Issuer,
  own: LoginStore,
  { refreshToken, account }: NewLogin,
): Promise<void> {
  const { settings, host } = issuer;
  if (!refreshToken) return;
  const retire = (store: LoginStore): Promise<void> =>
    store.locked(() => store.write(withRetired(store.read(), refreshToken)));
  const related = listStoredLogins(host).filter(
    ({ client }) => client.issuer === settings.issuer && client.clientId === settings.clientId,
  );
  const inUse = [own, ...related.map(({ store }) => store)].find((store) => {
    const record = store.read();
    return record.refreshToken && account && accountOfRecord(record)?.subject === account.subject;
  });
  if (inUse) return retire(inUse);
  await revoke(issuer, refreshToken).catch(async (error: unknown) => {
    await retire(own);
    tell(host, `The unused login is not revoked: ${toKubecredError(error).message}. Later, run: kubecred logout --all`);
  });
}

/** Removes every token, and keeps the name of the account. Returns nothing if there was no login. */
async function removeTokens(store: LoginStore, signal: AbortSignal): Promise<string[] | undefined> {
  if (Object.keys(store.read()).every((key) => key === 'account' || key === 'kubeconfigs')) return undefined;
  return store.locked(() => {
    const record = store.read();
    const account = accountOfRecord(record);
    if (account) store.write({ account, kubeconfigs: record.kubeconfigs });
    else store.remove();
    const refreshTokens = withRetired(record, record.refreshToken).retired?.toReversed() ?? [];
    return record.token || refreshTokens.length > 0 ? refreshTokens : undefined;
  }, signal);
}

/** The login is removed first, so that it is gone from this machine whatever the issuer does. */
export async function logOutOfIssuer(
  client: ClientSettings,
  store: LoginStore,
  host: Host,
  signal: AbortSignal,
): Promise<boolean> {
  const refreshTokens = await removeTokens(store, signal);
  // An ID token cannot be revoked.
  if (!refreshTokens?.length) return refreshTokens !== undefined;
  try {
    const issuer = await discover(client, host, signal);
    const revoked = await Promise.all(refreshTokens.map((token) => revoke(issuer, token, signal)));
    if (!revoked[0])
      tell(host, 'The issuer has no revocation endpoint, so the login is only removed from this machine.');
    return true;
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    const summary = 'the login was removed from this machine, but the issuer has not revoked it';
    const fix = "If a copy of it could exist, end the session on the issuer's own account page.";
    throw oidcError(client, 'oidc-revoke-failed', summary, fix, error.message, ...error.evidence);
  }
}
