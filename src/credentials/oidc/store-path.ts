// The part of the token store that a cached `get-token` needs. It has few imports, since kubectl waits for it.
import { join } from 'node:path';
import type { Host } from '../../core/host.js';
import { expandPath } from '../plugin-flags.js';
import { locateStateFolder } from '../state-folder.js';
import type { OidcSettings } from './settings.js';

export const STORE_VERSION = 1;

/** What a token must look like to fit in a header. */
export const TOKEN_SHAPE = /^[!-~]+$/;

/** Times are milliseconds since the epoch, on this machine's clock. */
export interface StoredToken {
  /** Tells one answer of the issuer from the next. Within one second the two values can be equal. */
  readonly id: string;
  readonly value: string;
  readonly receivedAt: number;
  readonly expiresAt: number;
}

const LONGEST_MARGIN_MS = 60_000;

/** A token is replaced in the last quarter of its life, or its last minute if that is less. */
export function isFresh({ receivedAt, expiresAt }: StoredToken, now: number): boolean {
  return now < expiresAt - Math.min(Math.max(expiresAt - receivedAt, 0) / 4, LONGEST_MARGIN_MS);
}

/**
 * The file of a login, or nothing for one that is not stored: a job's token belongs to that job alone. The name is part
 * of the stored format. It depends on what decides the identity and the claims, and not on how the person logs in.
 */
export function locateLogin(settings: OidcSettings, host: Host): string | undefined {
  const { issuer, clientId, scopes, grant, parameters, headers, flags } = settings;
  if (grant === 'job-token' || grant === 'token-exchange') return undefined;
  if (flags.text('token-cache-storage') === 'none') return undefined;
  const secretFile = flags.text('oidc-client-secret-file');
  const identity = [
    issuer,
    clientId,
    scopes.filter((scope) => scope !== 'openid' && scope !== 'offline_access').sort(),
    ...[parameters, headers].map((pairs) => Object.entries(pairs).sort(([a], [b]) => (a < b ? -1 : 1))),
    flags.isOn('oidc-use-access-token'),
    flags.text('username') ?? '',
    grant === 'client-credentials' && [settings.clientSecret?.reveal(), secretFile && expandPath(secretFile, host)],
  ];
  const hash = process.getBuiltinModule('node:crypto').createHash('sha256').update(JSON.stringify(identity));
  const folder = flags.text('token-cache-dir');
  const name = `${hash.digest('hex').slice(0, 32)}.json`;
  return join(folder ? expandPath(folder, host) : join(locateStateFolder(host), 'logins'), name);
}
