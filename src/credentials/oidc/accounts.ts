// A stored login belongs to one account at the issuer, and only `kubecred login` gives it to another.
import type { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { parseJwt } from '../../pki/jwt.js';
import { oidcError } from './errors.js';
import type { OidcSettings } from './settings.js';
import type { LoginRecord, LoginStore } from './store.js';
import type { StoredToken } from './store-path.js';

export type StoredAccount = NonNullable<LoginRecord['account']>;

/** What a person's login has given, checked but not yet stored. */
export interface NewLogin {
  readonly token: StoredToken;
  readonly refreshToken?: string;
  /** Absent if the issuer gave no JWT. */
  readonly account?: StoredAccount;
}

// Refresh tokens expire, so the oldest of more than these has most likely done so.
const MOST_RETIRED = 10;

export function parseAccount(token: string | undefined): StoredAccount | undefined {
  const { sub, email, preferred_username: username } = parseJwt(token ?? '') ?? {};
  const name = [email, username].find((claim): claim is string => typeof claim === 'string' && claim !== '');
  return typeof sub === 'string' ? { subject: sub, name } : undefined;
}

/** Older records name their account only in the token. */
export function accountOfRecord(record: LoginRecord): StoredAccount | undefined {
  return record.account ?? parseAccount(record.token?.value);
}

export function describeAccount({ subject, name }: StoredAccount): string {
  return quote(name ?? subject);
}

export function isAnother(known: StoredAccount | undefined, found: StoredAccount | undefined): boolean {
  return Boolean(known && found && known.subject !== found.subject);
}

export function otherAccountError(settings: OidcSettings, known: StoredAccount, found: StoredAccount): KubecredError {
  const [mine, theirs] = [describeAccount(known), describeAccount(found)];
  return oidcError(
    settings,
    'login-account-changed',
    `this login belongs to ${mine}, but the issuer has logged in ${mine === theirs ? 'another account of that name' : theirs}`,
    'Log in from a terminal, outside kubecred run, and choose the account there. For another context, add its name:\n  kubecred login',
    'Nothing was sent to the cluster as that account',
  );
}

/** The record with one more refresh token that is no longer used, and that `logout` is to revoke. */
export function withRetired(record: LoginRecord, refreshToken: string | undefined): LoginRecord {
  return refreshToken ? { ...record, retired: [...(record.retired ?? []), refreshToken].slice(-MOST_RETIRED) } : record;
}

/** The refresh token that is replaced is not revoked yet: Google and Keycloak would end the new login with it. */
export function saveLogin(store: LoginStore, login: NewLogin): Promise<void> {
  return store.locked(() => {
    const record = store.read();
    store.write({
      ...login,
      kubeconfigs: record.kubeconfigs,
      retired: withRetired(record, record.refreshToken).retired,
    });
  });
}
