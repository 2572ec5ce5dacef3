import { formatMoment } from '../../core/duration.js';
import { ignoring, KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { quote } from '../../core/text.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import type { Credential, CredentialSource } from '../credential.js';
import { expiryOf, isFresh } from './age.js';
import { askPerson, checkCanAsk, isUnattended, type LoginRequest } from './attempt.js';
import { outageError } from './errors.js';
import { exchangeJobToken, jobTokenError, loadJobToken, logInAsClient } from './grants/machine.js';
import { discover } from './issuer.js';
import { tell } from './person.js';
import { refreshLogin } from './refresh.js';
import { needsPerson, type OidcSettings } from './settings.js';
import { type LoginRecord, type LoginStore, openStore } from './store.js';
import type { StoredToken } from './store-path.js';
import { acceptTokens } from './tokens.js';

// A token with less time left could expire on its way to the API server.
const SHORTEST_USE_MS = 5000;

export function toCredential(token: StoredToken, { clock }: Host): Credential {
  return { token: new Secret(token.value), expiresAt: new Date(expiryOf(token, clock)) };
}

function timeLeft(token: StoredToken | undefined, { clock }: Host): number {
  return token ? expiryOf(token, clock) - clock.now() : 0;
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

export async function renewAsPerson(
  settings: OidcSettings,
  host: Host,
  store: LoginStore,
  stale: LoginRecord,
  request: LoginRequest,
): Promise<StoredToken> {
  const { signal, refused, background, requested, replacing } = request;
  const keepValid = ({ token }: LoginRecord): StoredToken | undefined => {
    // A new login cannot help with a token that the cluster has just refused, and would open a tab for each process.
    const least = refused || background ? 0 : SHORTEST_USE_MS;
    const isDue = requested || (!refused && !background && token?.value === replacing?.token?.reveal());
    return !isDue && timeLeft(token, host) > least ? token : undefined;
  };
  // Of many processes that arrive together, only the first contacts the issuer. The others take its result.
  const refresh = async (): Promise<StoredToken | undefined> => {
    const { token, outage } = store.read();
    if (token?.id !== stale.token?.id && timeLeft(token, host) > 0) return token;
    if (outage && outage.id !== stale.outage?.id) throw outageError(settings, outage.evidence);
    return (await refreshLogin(settings, host, store, signal)) ?? keepValid((stale = store.read()));
  };
  // A person who asks for a login gets one, whatever is wrong with the stored one.
  const goOn = (error: unknown): undefined => {
    if (!requested || isUnattended(host) || !(error instanceof KubecredError) || !error.code.startsWith('oidc-'))
      throw error;
    tell(host, `The stored login cannot be refreshed: ${error.message}.`);
  };
  const isRefreshed = !request.choosesAccount || isUnattended(host);
  const refreshed = isRefreshed && (await store.locked(refresh, signal).catch(goOn));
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
    const isForced = context.requested || settings.forcesRefresh;
    if (token && !isReplaced && !isForced && isFresh(token, host.clock)) {
      host.onEvent?.({ step: 'credential', message: 'using the stored token' });
      return toCredential(token, host);
    }
    try {
      const renewed = needsPerson(settings)
        ? await renewAsPerson(settings, host, store, stored, { ...context, signal, timeout })
        : await renewAsMachine(settings, host, store, signal);
      return toCredential(renewed, host);
    } catch (error) {
      // A caller that holds this token already has its own back-off, and needs to know of the failure.
      const isUsable = token && !isReplaced && !context.requested && timeLeft(token, host) > 0;
      if (!isUsable || signal.aborted) throw error;
      const message = `using the stored token until it expires, since ${toKubecredError(error).message}`;
      host.onEvent?.({ step: 'credential', message });
      return toCredential(token, host);
    }
  };
}
