import { parseJson } from '../../core/encoding.js';

export const ANONYMOUS = 'system:anonymous';

/** The service account that has this user name. */
export function accountNamed(username = ''): { readonly namespace: string; readonly name: string } | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return namespace && name ? { namespace, name } : undefined;
}

/** A user name as the API server quotes it in a refusal. Go has escapes that JSON lacks, and those stay as written. */
export function unquoteUsername(quoted: string): string {
  const username = parseJson(quoted);
  return typeof username === 'string' ? username : quoted.slice(1, -1);
}
