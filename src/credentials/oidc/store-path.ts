// The part of the token store that a cached `get-token` needs. It has few imports, since kubectl waits for it.
import { join } from 'node:path';
import type { Host } from '../../core/host.js';
import { expandPath } from '../plugin-flags.js';
import { locateStateFolder } from '../state-folder.js';
import type { TokenTimes } from './age.js';
import type { OidcSettings } from './settings.js';

export const STORE_VERSION = 1;

/** What a token must look like to fit in a header. */
export const TOKEN_SHAPE = /^[!-~]+$/;

export interface StoredToken extends TokenTimes {
  /** Tells one answer of the issuer from the next. Within one second the two values can be equal. */
  readonly id: string;
  readonly value: string;
}

/** The folder of the logins that name no other. */
export function locateLogins(host: Host): string {
  return join(locateStateFolder(host), 'logins');
}

/**
 * The file of a login, or nothing for one that is not stored: a job's token belongs to that job alone. The name is part
 * of the stored format. It depends on what decides the identity and the claims, and not on how the person logs in.
 */
export function locateLogin(settings: OidcSettings, host: Host): string | undefined {
  const { issuer, clientId, scopes, grant, parameters, headers, clientSecretFile, storeFolder } = settings;
  if (grant === 'job-token' || grant === 'token-exchange' || !settings.isStored) return undefined;
  const secretFile = clientSecretFile && expandPath(clientSecretFile, host);
  const identity = [
    issuer,
    clientId,
    scopes.filter((scope) => scope !== 'openid' && scope !== 'offline_access').sort(),
    ...[parameters, headers].map((pairs) => Object.entries(pairs).sort(([a], [b]) => (a < b ? -1 : 1))),
    settings.usesAccessToken,
    settings.username ?? '',
    grant === 'client-credentials' && [settings.clientSecret?.reveal(), secretFile],
  ];
  const hash = process.getBuiltinModule('node:crypto').createHash('sha256').update(JSON.stringify(identity));
  const name = `${hash.digest('hex').slice(0, 32)}.json`;
  return join(storeFolder ? expandPath(storeFolder, host) : locateLogins(host), name);
}
