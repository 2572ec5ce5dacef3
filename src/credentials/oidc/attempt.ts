// One login, one tab. The store records the login that waits for a person. Other processes wait for that one, and
// `kubecred login` replaces it. A record that stays behind is a login that nobody answered.
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { formatDuration } from '../../core/duration.js';
import { hasCode, ignoring, type KubecredError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { isRunning, processSpace } from '../../core/processes.js';
import { abortable, onAbort } from '../../core/wait.js';
import type { RefreshContext } from '../credential.js';
import { accountOfRecord, isAnother, type NewLogin, otherAccountError, parseAccount, saveLogin } from './accounts.js';
import { LOG_IN, oidcError, timeoutError } from './errors.js';
import { logInWithBrowser, logInWithKeyboard } from './grants/authcode.js';
import { logInWithDeviceCode } from './grants/device-code.js';
import { logInWithPassword } from './grants/password.js';
import type { Issuer } from './issuer.js';
import { discardLogin } from './logout.js';
import type { AccountChoice } from './parameters.js';
import { type Dialogue, openBrowser, showPrompt, tell } from './person.js';
import type { OidcSettings } from './settings.js';
import type { LoginRecord, LoginStore } from './store.js';
import type { StoredToken } from './store-path.js';
import type { TokenAnswer } from './token-answer.js';
import { acceptTokens } from './tokens.js';

type Attempt = NonNullable<LoginRecord['attempt']>;

const POLL_MS = 200;
const PORT_WAIT_MS = 5000;
const BROWSER_TIMEOUT_MS = 3 * 60_000;
const DEVICE_TIMEOUT_MS = 15 * 60_000;
const IN_CI =
  'CI is set and there is no terminal, so nobody is asked. Give the job a login of its own, with --grant-type job-token, token-exchange or client-credentials. If a person is there, unset CI and run:\n  kubecred login';

export interface LoginRequest extends RefreshContext {
  readonly signal: AbortSignal;
  /** The caller's limit in milliseconds, where the flags set none. 0 is no limit. */
  readonly timeout?: number;
  /** The person is asked for an account, also where the stored login could be refreshed. */
  readonly choosesAccount?: boolean;
  /** Stores a new login, whatever its account. Without this, one of another account is refused. */
  readonly keep?: (login: NewLogin) => Promise<void>;
}

/** A job of a CI system, where nobody can answer. */
export function isUnattended(host: Host): boolean {
  return !/^(?:|false|0)$/i.test(envOf(host, 'CI') ?? '') && !host.interactive;
}

function isWaiting(attempt: Attempt | undefined, host: Host): boolean {
  if (!attempt || attempt.until <= host.clock.now()) return false;
  return attempt.space !== processSpace() || isRunning(attempt.pid);
}

function loginRequiredError(settings: OidcSettings, record: LoginRecord, fix = LOG_IN): KubecredError {
  const { ended, token, attempt } = record;
  const outcome = attempt?.wasOtherAccount ? 'gave another account' : 'has not been finished';
  const evidence = attempt && `The last login ${outcome}, so no other is started without a terminal`;
  if (!ended && !token)
    return oidcError(settings, 'login-required', `you are not logged in to ${settings.issuer}`, fix, evidence);
  const cure = settings.offlineAccess
    ? 'Its administrator can allow the client to have one'
    : "To ask for one, add --oidc-offline-access to the exec plugin's arguments";
  const reason = ended ?? `The token has expired, and the issuer gave no refresh token. ${cure}`;
  return oidcError(settings, 'login-ended', `your login at ${settings.issuer} has ended`, fix, reason, evidence);
}

/** Throws if this caller can neither start a login nor wait for one. It needs no issuer, so it fails at once. */
export function checkCanAsk(settings: OidcSettings, host: Host, record: LoginRecord, request: LoginRequest): void {
  const { grant, username, password } = settings;
  if (grant === 'password' && username && password) return;
  if (isUnattended(host)) throw loginRequiredError(settings, record, IN_CI);
  const needsKeyboard = grant === 'password' || grant === 'authcode-keyboard';
  const isUnanswered = record.attempt && !isWaiting(record.attempt, host) && !request.requested;
  if (request.background || (!host.interactive && (needsKeyboard || isUnanswered)))
    throw loginRequiredError(settings, record);
}

/** Resolves once `holds` no longer does. */
async function watchStore(
  store: LoginStore,
  holds: (record: LoginRecord) => boolean,
  { signal, unref }: LoginRequest,
): Promise<void> {
  while (holds(store.read())) await abortable(delay(POLL_MS, undefined, { ref: !unref }), signal);
}

/** Waits for the login of another process, and of any that replaces it. */
async function join(
  { settings, host }: Issuer,
  store: LoginStore,
  stale: LoginRecord,
  request: LoginRequest,
): Promise<StoredToken> {
  tell(host, 'Waiting for the login that another process has started. To take it over, run: kubecred login');
  let shown: string | undefined;
  await watchStore(
    store,
    ({ attempt }) => {
      if (!attempt || !isWaiting(attempt, host)) return false;
      if (attempt.prompt && attempt.prompt.url !== shown) showPrompt(host, attempt.prompt);
      shown = attempt.prompt?.url;
      return true;
    },
    request,
  );
  const record = store.read();
  if (record.token && record.token.id !== stale.token?.id) return record.token;
  throw loginRequiredError(settings, record);
}

async function runGrant(
  issuer: Issuer,
  dialogue: Dialogue,
  portWait: number,
  accept: (answer: TokenAnswer) => Promise<StoredToken>,
): Promise<StoredToken> {
  const { grant } = issuer.settings;
  if (grant === 'password') return accept(await logInWithPassword(issuer, dialogue.signal));
  if (grant === 'authcode-keyboard') return accept(await logInWithKeyboard(issuer, dialogue));
  if (grant === 'device-code') return accept(await logInWithDeviceCode(issuer, dialogue));
  // `auto` too, as in kubelogin. Dex and Entra give a device code to clients that cannot use it, and refuse it later.
  return logInWithBrowser(issuer, dialogue, portWait, accept);
}

/** After a logout or a login as the wrong account, the browser's session may not be the one that the person wants. */
function chooseAccount(record: LoginRecord, request: LoginRequest): AccountChoice {
  const account = accountOfRecord(record);
  if (!account) return {};
  const wasOther = record.attempt?.wasOtherAccount;
  if (!request.keep) return { hint: account.name, asks: wasOther };
  return { asks: request.choosesAccount || wasOther || !record.token };
}

async function keepSameAccount({ settings }: Issuer, store: LoginStore, login: NewLogin): Promise<void> {
  const [known, found] = [accountOfRecord(store.read()), login.account];
  if (known && found && isAnother(known, found)) throw otherAccountError(settings, known, found);
  await saveLogin(store, login);
}

/** Runs the login that `own` records. Resolves with nothing if another process has taken it over. */
async function runAttempt(
  issuer: Issuer,
  store: LoginStore,
  own: Attempt,
  before: LoginRecord,
  request: LoginRequest,
): Promise<StoredToken | undefined> {
  const { settings, host } = issuer;
  const replaced = before.attempt;
  const isOwn = ({ attempt }: LoginRecord): boolean => attempt?.id === own.id;
  const update = (attempt: Attempt | undefined): Promise<void> =>
    store.locked(() => {
      const record = store.read();
      if (isOwn(record)) store.write({ ...record, attempt });
    });
  const ending = new AbortController();
  const { signal } = ending;
  const limit = own.until - host.clock.now();
  const releases = [
    onAbort(request.signal, () => ending.abort(request.signal.reason)),
    host.clock.after(limit, () => ending.abort(timeoutError(settings, `It waited for ${formatDuration(limit)}`))),
  ];
  const stop = (reason?: unknown): void => ending.abort(reason);
  watchStore(store, isOwn, { ...request, signal }).then(stop, stop);
  let shown = false;
  const show: Dialogue['show'] = async (prompt) => {
    await update({ ...own, prompt });
    signal.throwIfAborted();
    shown = true;
    showPrompt(host, prompt);
    openBrowser(settings, host, prompt.url);
  };
  const accept = async (answer: TokenAnswer): Promise<StoredToken> => {
    const token = await acceptTokens(issuer, answer, signal);
    const login = { token, refreshToken: answer.refresh_token, account: parseAccount(answer.id_token ?? token.value) };
    await (request.keep?.(login) ?? keepSameAccount(issuer, store, login)).catch(async (error: unknown) => {
      await discardLogin(issuer, store, login).catch(ignoring('file-unwritable'));
      throw error;
    });
    // The login may have been stored elsewhere.
    await update(undefined);
    return token;
  };
  try {
    const portWait = isWaiting(replaced, host) ? PORT_WAIT_MS : 0;
    return await runGrant(issuer, { signal, show, account: chooseAccount(before, request) }, portWait, accept);
  } catch (error) {
    if (!request.signal.aborted && !isOwn(store.read())) return undefined;
    // A failure before anything was shown leaves no tab behind.
    const last = shown ? own : replaced;
    const wasOtherAccount = hasCode(error, 'login-account-changed') || last?.wasOtherAccount;
    await update(last && { ...last, until: 0, prompt: undefined, wasOtherAccount });
    throw error;
  } finally {
    stop();
    for (const release of releases) release();
  }
}

/** Asks a person to log in, unless another process is doing so or has done so since `stale` was read. */
export async function askPerson(
  issuer: Issuer,
  store: LoginStore,
  stale: LoginRecord,
  request: LoginRequest,
): Promise<StoredToken> {
  const { settings, host } = issuer;
  const usual = host.interactive && settings.grant === 'device-code' ? DEVICE_TIMEOUT_MS : BROWSER_TIMEOUT_MS;
  const limit = (settings.timeout ?? request.timeout ?? usual) || Number.MAX_SAFE_INTEGER;
  const { before, own } = await store.locked(() => {
    const record = store.read();
    if (record.token && record.token.id !== stale.token?.id) return { before: record };
    checkCanAsk(settings, host, record, request);
    if (isWaiting(record.attempt, host) && !request.requested) return { before: record };
    const attempt = { id: randomUUID(), pid: process.pid, space: processSpace(), until: host.clock.now() + limit };
    store.write({ ...record, attempt });
    return { before: record, own: attempt };
  }, request.signal);
  if (before.token && before.token.id !== stale.token?.id) return before.token;
  if (own && before.ended) tell(host, `Your login has ended. ${before.ended}.`);
  return (own && (await runAttempt(issuer, store, own, before, request))) ?? join(issuer, store, stale, request);
}
