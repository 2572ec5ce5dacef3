import { formatMoment } from '../../core/duration.js';
import { hasCode, ignoring } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { quote } from '../../core/text.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import type { Credential, CredentialSource } from '../credential.js';
import { askPerson, checkCanAsk, type LoginRequest } from './attempt.js';
import { outageError } from './errors.js';
import { exchangeJobToken, jobTokenError, loadJobToken, logInAsClient } from './grants/machine.js';
import { discover } from './issuer.js';
import { refreshLogin } from './refresh.js';
import { needsPerson, type OidcSettings } from './settings.js';
import { type LoginRecord, type LoginStore, openStore } from './store.js';
import { isFresh, type StoredToken } from './store-path.js';
import { acceptTokens } from './tokens.js';

function toCredential({ value, expiresAt }: StoredToken): Credential {
  return { token: new Secret(value), expiresAt: new Date(expiresAt) };
}

async function useJobToken(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<Credential> {
  const token = await loadJobToken(settings, host, signal);
  const [issuer, expiresAt, now] = [parseJwt(token)?.iss, jwtTime(token, 'exp'), host.clock.now()];
  if (settings.issuer && issuer !== settings.issuer) {
    const fix = 'Correct --oidc-issuer-url. To trade the token at that issuer, use --grant-type token-exchange.';
    throw jobTokenError(settings, `It is from ${quote(String(issuer))}, and not from ${settings.issuer}`, fix);
  }
  if (expiresAt && expiresAt.getTime() <= now) {
    const fix = "Run the job again. If it has just started, set this machine's clock.";
    throw jobTokenError(settings, `It expired ${formatMoment(expiresAt, now)}`, fix);
  }
  return { token: new Secret(token), expiresAt };
}

/** Such a login can be repeated at any time, so it also works where nothing can be stored, as in a Lambda. */
async function renewAsMachine(
  settings: OidcSettings,
  host: Host,
  store: LoginStore,
  signal: AbortSignal,
): Promise<StoredToken> {
  const issuer = await discover(settings, host, signal);
  const grant = settings.grant === 'client-credentials' ? logInAsClient : exchangeJobToken;
  const token = await acceptTokens(issuer, await grant(issuer, signal), signal);
  await store.locked(() => store.write({ token }), signal).catch(ignoring('file-unwritable', 'folder-unsafe'));
  return token;
}

async function renewAsPerson(
  settings: OidcSettings,
  host: Host,
  store: LoginStore,
  stale: LoginRecord,
  request: LoginRequest,
): Promise<StoredToken> {
  const { signal, refused, background, requested } = request;
  // A new login cannot help with a token that the cluster has just refused, and would open a tab for each process.
  const keep = ({ token }: LoginRecord): StoredToken | undefined =>
    token && !requested && (refused || background) && token.expiresAt > host.clock.now() ? token : undefined;
  // Of many processes that arrive together, only the first contacts the issuer. The others take its result.
  const refresh = async (): Promise<StoredToken | undefined> => {
    const { token, outage } = store.read();
    if (token && token.id !== stale.token?.id && token.expiresAt > host.clock.now()) return token;
    if (outage && outage.id !== stale.outage?.id) throw outageError(settings, outage.evidence);
    return (await refreshLogin(settings, host, store, signal)) ?? keep((stale = store.read()));
  };
  const refreshed = await store.locked(refresh, signal);
  if (refreshed) return refreshed;
  checkCanAsk(settings, host, stale, request);
  return askPerson(await discover(settings, host, signal), store, stale, request);
}

/** Gives the stored token, or refreshes it, or logs in. `timeout` limits the wait for a person. */
export function createOidcSource(settings: OidcSettings, host: Host, timeout?: number): CredentialSource {
  if (settings.grant === 'job-token') return (signal) => useJobToken(settings, host, signal);
  const store = openStore(settings, host);
  return async (signal, context = {}) => {
    const stored = needsPerson(settings) ? store.read() : (ifPossible(() => store.read()) ?? {});
    const { token } = stored;
    const isReplaced = token?.value === context.replacing?.token?.reveal();
    const isForced = context.requested || settings.flags.isOn('force-refresh');
    if (token && !isReplaced && !isForced && isFresh(token, host.clock.now())) {
      host.onEvent?.({ step: 'credential', message: 'using the stored token' });
      return toCredential(token);
    }
    try {
      return toCredential(
        needsPerson(settings)
          ? await renewAsPerson(settings, host, store, stored, { ...context, signal, timeout })
          : await renewAsMachine(settings, host, store, signal),
      );
    } catch (error) {
      // A caller that holds this token already has its own back-off, and needs to know of the failure.
      const isUsable = token && !isReplaced && !isForced && token.expiresAt > host.clock.now();
      if (!isUsable || !hasCode(error, 'oidc-issuer-unreachable', 'login-ended')) throw error;
      host.onEvent?.({
        step: 'credential',
        message: `using the stored token until it expires, since ${error.message}`,
      });
      return toCredential(token);
    }
  };
}
