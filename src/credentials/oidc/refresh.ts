import { randomUUID } from 'node:crypto';
import { hasCode, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { parseJwt } from '../../pki/jwt.js';
import { discover, type Issuer } from './issuer.js';
import type { OidcSettings } from './settings.js';
import type { LoginRecord, LoginStore } from './store.js';
import type { StoredToken } from './store-path.js';
import { acceptTokens, invalidTokenError, requestTokens, type TokenAnswer } from './tokens.js';

const INTERRUPTED =
  'A process was killed while it refreshed the login. The issuer has probably used up the refresh token, so it is not sent again';
const UNANSWERED = 'An earlier refresh got no answer, and may have used up the token';

/** Sends the refresh token, and saves the outcome before anything else can fail. Nothing if the login has ended. */
function spend(issuer: Issuer, store: LoginStore, record: LoginRecord, sent: string): Promise<TokenAnswer | undefined> {
  const { token, attempt } = record;
  return store.reserving(async (save) => {
    store.write({ ...record, refresh: 'sent' });
    try {
      const answer = await requestTokens(issuer, { grant_type: 'refresh_token', refresh_token: sent });
      save({ token, attempt, refreshToken: answer.refresh_token ?? sent });
      return answer;
    } catch (error) {
      if (hasCode(error, 'oidc-login-denied', 'oidc-grant-unsupported')) {
        const why = [
          'The issuer refused the refresh token',
          ...error.evidence,
          ...(record.refresh ? [UNANSWERED] : []),
        ];
        save({ token, attempt, ended: why.join('. ') });
        return undefined;
      }
      // The issuer has not acted, or its answer was lost. In both cases only this refresh token can keep the login.
      if (error instanceof KubecredError && error.code !== 'file-unwritable')
        save({ ...record, refresh: 'unanswered' });
      throw error;
    }
  });
}

async function refresh(
  settings: OidcSettings,
  host: Host,
  store: LoginStore,
  signal: AbortSignal,
): Promise<StoredToken | undefined> {
  const record = store.read();
  const { token: old, attempt, refreshToken } = record;
  const end = (ended: string): undefined => {
    store.write({ token: old, attempt, ended });
  };
  if (!refreshToken) return undefined;
  if (record.refresh === 'sent') return end(INTERRUPTED);
  host.onEvent?.({ step: 'credential', message: 'refreshing the login' });
  const issuer = await discover(settings, host, signal);
  const answer = await spend(issuer, store, record, refreshToken);
  if (!answer) return undefined;
  // OpenID Connect Core, section 12.2, allows this. Only a new login can then give an ID token.
  if (!answer.id_token && !settings.flags.isOn('oidc-use-access-token'))
    return end('The issuer gives no ID token for a refresh token');
  const token = await acceptTokens(issuer, answer);
  const [before, after] = [old, token].map((each) => parseJwt(each?.value ?? '')?.sub);
  if (before && before !== after) throw invalidTokenError(issuer, 'The refreshed token is for another user');
  store.write({ token, refreshToken: answer.refresh_token ?? refreshToken });
  return token;
}

/** The caller holds the store's lock. Resolves with nothing if the login cannot be refreshed any more. */
export function refreshLogin(
  settings: OidcSettings,
  host: Host,
  store: LoginStore,
  signal: AbortSignal,
): Promise<StoredToken | undefined> {
  return refresh(settings, host, store, signal).catch((error: unknown) => {
    if (hasCode(error, 'oidc-issuer-unreachable')) {
      store.write({ ...store.read(), outage: { id: randomUUID(), evidence: error.evidence.join() } });
    }
    throw error;
  });
}
