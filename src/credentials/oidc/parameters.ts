// The scopes and prompts of a person's login. Real issuers differ most here.
import type { Form } from './client.js';
import type { Issuer } from './issuer.js';

const OFFLINE = 'offline_access';
const GOOGLE_SCOPES = 'email openid profile';

function isMicrosoft({ metadata }: Issuer): boolean {
  return Boolean(metadata.cloud_instance_name ?? metadata.access_token_issuer);
}

export function scopeOf({ settings, metadata: { scopes_supported: listed } }: Issuer): string {
  const scopes = new Set(['openid', ...settings.scopes]);
  if (settings.offlineAccess && listed.includes(OFFLINE)) scopes.add(OFFLINE);
  // Google refuses a login that asks for it. Others accept it without listing it.
  if (listed.toSorted().join(' ') === GOOGLE_SCOPES) scopes.delete(OFFLINE);
  return [...scopes].join(' ');
}

/**
 * OpenID Connect Core, section 11, gives offline access only with consent. So does Google, which has
 * `access_type` in place of the scope. Entra would send most users to an administrator, and AD FS has no such prompt.
 */
function needsConsent(issuer: Issuer): boolean {
  const listed = issuer.metadata.scopes_supported;
  const lacksScope = listed.length > 0 && !listed.includes(OFFLINE);
  return !isMicrosoft(issuer) && (lacksScope || scopeOf(issuer).split(' ').includes(OFFLINE));
}

/** Which account the issuer is to log in. By default it is the one of the browser's session. */
export interface AccountChoice {
  /** The person chooses, although the browser has a session. */
  readonly asks?: boolean;
  readonly hint?: string;
}

export function authorizationParameters(issuer: Issuer, { asks, hint }: AccountChoice): Form {
  // Many issuers refuse or ignore select_account, and Google has no other prompt for this.
  const choose = issuer.settings.issuer === 'https://accounts.google.com' ? 'select_account' : 'login';
  const prompt = [...(asks ? [choose] : []), ...(needsConsent(issuer) ? ['consent'] : [])].join(' ');
  return {
    scope: scopeOf(issuer),
    access_type: 'offline',
    ...(prompt && { prompt }),
    ...(hint && { login_hint: hint }),
    ...issuer.settings.parameters,
  };
}

/**
 * With no scope, a refresh has that of the login (RFC 6749, section 6), also where the issuer granted less than was
 * asked. Entra alone does not remember it, and refuses with AADSTS90009 if it named an API of the client itself.
 */
export function refreshParameters(issuer: Issuer): Form {
  const isEntra = issuer.metadata.cloud_instance_name ?? issuer.settings.scopes.some((s) => s.startsWith('api://'));
  return isEntra ? { scope: scopeOf(issuer) } : {};
}
