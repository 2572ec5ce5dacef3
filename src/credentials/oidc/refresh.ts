import { randomUUID } from 'node:crypto';
import { hasCode, KubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { accountOfRecord, isAnother, parseAccount, withRetired } from './accounts.js';
import { discover, type Issuer } from './issuer.js';
import { refreshParameters } from './parameters.js';
import type { OidcSettings } from './settings.js';
import type { LoginRecord, LoginStore } from './store.js';
import type { StoredToken } from './store-path.js';
import { requestTokens, type TokenAnswer } from './token-answer.js';
import { acceptTokens, invalidTokenError } from './tokens.js';

const INTERRUPTED =
  'A process was killed while it refreshed the login. The issuer has probably used up the refresh token, so it is not sent again';
const UNANSWERED = 'An earlier refresh got no answer, and may have used up the token';

/** The part of a record that a refresh does not change, whatever its outcome. */
function lastingPart(record: LoginRecord): LoginRecord {
  const { token, attempt, retired, kubeconfigs } = record;
  return { token, attempt, retired, kubeconfigs, account: accountOfRecord(record) };
}

/** Sends the refresh token, and saves the outcome before anything else can fail. Nothing if the issuer refuses it. */
function spend(issuer: Issuer, store: LoginStore, record: LoginRecord, sent: string): Promise<TokenAnswer | undefined> {
  const form = { grant_type: 'refresh_token', refresh_token: sent, ...refreshParameters(issuer) };
  return store.reserving(async (save) => {
    store.write({ ...record, refresh: 'sent' });
    try {
      const answer = await requestTokens(issuer, form);
      save({ ...lastingPart(record), refreshToken: answer.refresh_token ?? sent });
      return answer;
    } catch (error) {
      if (hasCode(error, 'oidc-login-denied', 'oidc-grant-unsupported')) {
        const why = ['The issuer refused the refresh token', ...error.evidence, record.refresh && UNANSWERED];
        // Dex's 500 can be permanent or temporary. So a person may log in, and until then the token is tried again.
        const refreshToken = error.status === 500 ? sent : undefined;
        save({ ...lastingPart(record), refreshToken, ended: why.filter(Boolean).join('. ') });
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
  const [{ refreshToken }, lasting] = [record, lastingPart(record)];
  const end = (ended: string, kept = lasting): undefined => {
    store.write({ ...kept, ended });
  };
  if (!refreshToken) return undefined;
  if (record.refresh === 'sent') return end(INTERRUPTED);
  host.onEvent?.({ step: 'credential', message: 'refreshing the login' });
  const issuer = await discover(settings, host, signal);
  const answer = await spend(issuer, store, record, refreshToken);
  if (!answer) return undefined;
  const next = answer.refresh_token ?? refreshToken;
  // OpenID Connect Core, section 12.2, allows this. Only a new login can then give an ID token.
  if (!answer.id_token && !settings.usesAccessToken) {
    return end('The issuer gives no ID token for a refresh token', withRetired(lasting, next));
  }
  const token = await acceptTokens(issuer, answer);
  if (isAnother(parseAccount(record.token?.value), parseAccount(token.value)))
    throw invalidTokenError(issuer, 'The refreshed token is for another user');
  const attempt = (record.attempt?.until ?? 0) > host.clock.now() ? record.attempt : undefined;
  // The refresh token is safe already, so a disk that has just become full costs only another refresh.
  ifPossible(() => store.write({ ...lasting, token, refreshToken: next, attempt }));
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
      ifPossible(() => store.write({ ...store.read(), outage: { id: randomUUID(), evidence: error.evidence.join() } }));
    }
    throw error;
  });
}
