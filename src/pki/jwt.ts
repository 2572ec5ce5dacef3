import { isMapping, parseJson } from '../core/encoding.js';

/** The claims of a three-part JWT, or nothing for any other token. The signature is not checked. */
export function parseJwt(token: string): Readonly<Record<string, unknown>> | undefined {
  const parts = token.split('.');
  const claims = parts.length === 3 ? parseJson(Buffer.from(parts[1] ?? '', 'base64url').toString()) : undefined;
  return isMapping(claims) ? claims : undefined;
}

/** A time claim such as `exp` or `iat`. */
export function jwtTime(token: string, claim: 'exp' | 'iat' | 'nbf'): Date | undefined {
  const seconds = parseJwt(token)?.[claim];
  const time = typeof seconds === 'number' ? new Date(seconds * 1000) : undefined;
  return time && !Number.isNaN(time.getTime()) ? time : undefined;
}
