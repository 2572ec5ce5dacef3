import type { Issuer } from '../issuer.js';
import { scopeOf } from '../parameters.js';
import { askLine } from '../person.js';
import { requestTokens, type TokenAnswer } from '../token-answer.js';

/** The resource owner password grant (RFC 6749, section 4.3), for stanzas that were written for kubelogin. */
export async function logInWithPassword(issuer: Issuer, signal: AbortSignal): Promise<TokenAnswer> {
  const { settings, host } = issuer;
  const username = settings.username ?? (await askLine(host, 'Username: ', signal));
  const password = settings.password?.reveal() ?? (await askLine(host, 'Password: ', signal, true));
  return requestTokens(issuer, { grant_type: 'password', username, password, scope: scopeOf(issuer) }, signal);
}
