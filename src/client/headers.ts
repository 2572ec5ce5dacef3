import { VERSION } from '../core/version.js';
import type { Credential } from '../credentials/credential.js';
import type { Impersonation } from '../kubeconfig/target.js';
import type { HeaderMap } from '../transport/exchange.js';
import { basicAuthorization } from '../transport/proxy.js';

export const USER_AGENT = `kubecred/${VERSION}`;

/** Go sends a header's text as UTF-8. Node sends one byte for each character. */
export function toHeaderBytes(text: string): string {
  return /^[\t -~]*$/.test(text) ? text : Buffer.from(text).toString('latin1');
}

/** The server percent-decodes what follows Impersonate-Extra-. */
function escapeExtraKey(key: string): string {
  const percentEncode = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
  return toHeaderBytes(key).replace(/[^\w!#$&'*+.^`|~-]/g, percentEncode);
}

export function impersonationHeaders(impersonation: Impersonation | undefined): HeaderMap {
  if (!impersonation) return {};
  const { user, uid, groups, extra } = impersonation;
  const lists: (readonly [string, readonly string[]])[] = [
    ['impersonate-user', [user]],
    ['impersonate-uid', uid ? [uid] : []],
    ['impersonate-group', groups],
    ...[...extra].map(([key, values]) => [`impersonate-extra-${escapeExtraKey(key)}`, values] as const),
  ];
  return Object.fromEntries(
    lists.flatMap(([name, values]) => (values.length > 0 ? [[name, values.map(toHeaderBytes)]] : [])),
  );
}

export function authorizationOf({ token, basic }: Credential): string | undefined {
  return token ? `Bearer ${toHeaderBytes(token.reveal())}` : basic && basicAuthorization(basic);
}
