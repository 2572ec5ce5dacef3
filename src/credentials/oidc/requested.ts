// The login that a person asks for with `kubecred login`. It is the only one that can take another account.
import { existsSync } from 'node:fs';
import type { Host } from '../../core/host.js';
import type { Credential } from '../credential.js';
import { type StoredAccount, accountOfRecord, isAnother, saveLogin } from './accounts.js';
import type { LoginRequest } from './attempt.js';
import type { OidcSettings } from './settings.js';
import { renewAsPerson, toCredential } from './source.js';
import { type LoginStore, openStore } from './store.js';

export interface RequestedLogin {
  /** The person chooses an account, although a login is stored for these settings. */
  readonly isNewContext: boolean;
  /** Other contexts have these settings, and must keep their account. */
  readonly isShared: boolean;
  /** The file that has the context. */
  readonly kubeconfig?: string;
  /** Milliseconds to wait for the person, where the settings have no limit. */
  readonly timeout?: number;
  /**
   * Called before a new login is stored. If it rejects, that login is revoked. With `loginHint` it is stored apart,
   * and only a stanza with that login_hint among its parameters reaches it.
   */
  confirm(credential: Credential, loginHint?: string): Promise<void>;
}

export function storedAccount(settings: OidcSettings, host: Host): StoredAccount | undefined {
  return accountOfRecord(openStore(settings, host).read());
}

export function withLoginHint(settings: OidcSettings, loginHint: string | undefined): OidcSettings {
  return loginHint ? { ...settings, parameters: { ...settings.parameters, login_hint: loginHint } } : settings;
}

/** The parameter is part of a stored login's name, kubelogin takes it too, and it tells the issuer whom to log in. */
function chooseLoginHint(settings: OidcSettings, host: Host, account: StoredAccount): string {
  const { name, subject } = account;
  // The flag's own separators would split a hint.
  const isUsable =
    name && !/[,=]/.test(name) && !isAnother(storedAccount(withLoginHint(settings, name), host), account);
  return isUsable ? name : encodeURIComponent(subject);
}

function recordKubeconfig(store: LoginStore, file: string | undefined): Promise<void> {
  return store.locked(() => {
    const { kubeconfigs = [], ...record } = store.read();
    if (file && !kubeconfigs.includes(file))
      store.write({ ...record, kubeconfigs: [...kubeconfigs.filter(existsSync), file] });
  });
}

/** Refreshes the stored login, or asks the person. Resolves with the credential and whose it is. */
export async function logInOnRequest(
  settings: OidcSettings,
  host: Host,
  wanted: RequestedLogin,
  signal: AbortSignal,
): Promise<{ credential: Credential; account?: StoredAccount }> {
  const store = openStore(settings, host);
  let kept: LoginStore | undefined;
  const keep: LoginRequest['keep'] = async (login) => {
    const { account } = login;
    const isApart = account && wanted.isShared && isAnother(accountOfRecord(store.read()), account);
    const loginHint = isApart ? chooseLoginHint(settings, host, account) : undefined;
    await wanted.confirm(toCredential(login.token, host), loginHint);
    kept = openStore(withLoginHint(settings, loginHint), host);
    await saveLogin(kept, login);
  };
  const request = { signal, requested: true, timeout: wanted.timeout, choosesAccount: wanted.isNewContext, keep };
  const credential = toCredential(await renewAsPerson(settings, host, store, store.read(), request), host);
  if (!kept) await wanted.confirm(credential);
  await recordKubeconfig(kept ?? store, wanted.kubeconfig);
  return { credential, account: accountOfRecord((kept ?? store).read()) };
}
