import { parseJson } from '../../core/encoding.js';

export const ANONYMOUS = 'system:anonymous';

/** A user name as the API server quotes it in a refusal. Go has escapes that JSON lacks, and those stay as written. */
export function unquoteUsername(quoted: string): string {
  const username = parseJson(quoted);
  return typeof username === 'string' ? username : quoted.slice(1, -1);
}
