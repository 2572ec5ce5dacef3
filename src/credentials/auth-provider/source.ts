import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import type { Reservation } from '../../core/write.js';
import type { OidcSpec } from '../../kubeconfig/target.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import type { Credential, CredentialSource } from '../credential.js';
import { type OidcTokens, prepareRefresh, refreshFailed } from './grant.js';
import type { StoredLogin } from './stored-login.js';
import { checkToken } from '../static.js';

// kubectl's margin.
const EXPIRY_MARGIN_MS = 10_000;
// kubectl's own lock is held only for each write, so a kill during the requests to the issuer does not block it.
const REFRESH_LOCK = { suffix: '.refresh-lock' };
const LOG_IN_AGAIN = 'Log in again with the tool that wrote this entry.';

/** The kubeconfig's `oidc` auth-provider. Rotated tokens are saved to the file that holds the user. */
export function createAuthProviderSource(spec: OidcSpec, host: Host, stored: StoredLogin): CredentialSource {
  const { origin } = spec;
  let tokens: OidcTokens = { idToken: spec.idToken?.reveal(), refreshToken: spec.refreshToken?.reveal() };
  // Set while the file still holds a spent refresh token, because saving its successor failed.
  let unsavedAfter: string | undefined;
  let isFirst = true;
  stored.remember(tokens);

  const toCredential = (idToken: string): Credential => ({
    token: checkToken(idToken, 'the id-token', origin),
    expiresAt: jwtTime(idToken, 'exp'),
  });

  const usable = (unwanted: Credential | undefined): Credential | undefined => {
    const { idToken, refreshToken } = tokens;
    if (!idToken) return undefined;
    if (!parseJwt(idToken)) {
      throw new KubecredError('oidc-invalid', 'the id-token is not a JWT', {
        origin,
        fix: `${LOG_IN_AGAIN} With a refresh-token, it is enough to remove the id-token.`,
      });
    }
    const isFresh = (jwtTime(idToken, 'exp')?.getTime() ?? 0) - EXPIRY_MARGIN_MS > host.clock.now();
    const isWanted = idToken !== unwanted?.token?.reveal() || !refreshToken;
    return isFresh && isWanted ? toCredential(idToken) : undefined;
  };

  const refreshTokenOrFail = (): string => {
    if (tokens.refreshToken) return tokens.refreshToken;
    const state = tokens.idToken ? 'the id-token has expired' : 'there is no id-token';
    throw new KubecredError('oidc-expired', `${state}, and there is no refresh-token`, { origin, fix: LOG_IN_AGAIN });
  };

  return async (signal, { replacing } = {}) => {
    // At the first call, the file has only just been read.
    const initial = isFirst && !replacing;
    isFirst = false;
    const loaded = initial ? usable(undefined) : undefined;
    if (loaded) return loaded;
    const store = await import('./store.js');
    // Another program may have refreshed, and so spent the refresh token that was read at the start.
    const reread = async (): Promise<Credential | undefined> => {
      const saved = await store.loadTokens(spec);
      if (saved) stored.remember(saved);
      if (saved && (!unsavedAfter || saved.refreshToken !== unsavedAfter)) [tokens, unsavedAfter] = [saved, undefined];
      return unsavedAfter ? undefined : usable(replacing);
    };
    const withSpace = async <T>(work: (space: Reservation) => Promise<T>): Promise<T> => {
      const space = await store.reserveSave(spec, signal);
      return work(space).finally(() => space.release());
    };
    const save = async (space: Reservation): Promise<void> => {
      if (unsavedAfter) await store.saveTokens(spec, tokens, unsavedAfter, space);
      unsavedAfter = undefined;
      stored.remember(tokens);
    };
    const refresh = async (): Promise<Credential> => {
      if (unsavedAfter) await withSpace(save);
      const theirs = await reread();
      if (theirs) return theirs;
      refreshTokenOrFail();
      host.onEvent?.({ step: 'credential', message: 'refreshing the OIDC id-token' });
      const spend = await prepareRefresh(spec, host, signal);
      return withSpace(async (space) => {
        // kubectl may have refreshed during the discovery, or the wait for its lock.
        const latest = await reread();
        if (latest) return latest;
        const spent = refreshTokenOrFail();
        signal.throwIfAborted();
        const granted = await spend(spent);
        tokens = { idToken: granted.idToken ?? tokens.idToken, refreshToken: granted.refreshToken ?? spent };
        unsavedAfter = spent;
        await save(space);
        if (granted.idToken) return toCredential(granted.idToken);
        throw refreshFailed(spec, 'Its answer has no id_token: the first login must ask for the openid scope');
      });
    };
    const theirs = await reread();
    if (theirs) return theirs;
    refreshTokenOrFail();
    return withLock(origin.file, refresh, signal, REFRESH_LOCK);
  };
}
