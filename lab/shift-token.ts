import { sign } from 'node:crypto';
import * as v from 'valibot';

const Claims = v.looseObject({ iat: v.number(), nbf: v.number(), exp: v.number() });

/**
 * Moves a service-account token in time and signs it again with the cluster's key, so that the server takes it for its
 * own. The server allows 60 s of leeway on `exp`.
 */
export function shiftToken(token: string, seconds: number, signingKey: string): string {
  const [header, payload = ''] = token.split('.');
  const claims = v.parse(Claims, JSON.parse(Buffer.from(payload, 'base64url').toString()));
  const shifted = { ...claims, iat: claims.iat + seconds, nbf: claims.nbf + seconds, exp: claims.exp + seconds };
  const signed = `${header}.${Buffer.from(JSON.stringify(shifted)).toString('base64url')}`;
  const signature = sign('sha256', Buffer.from(signed), { key: signingKey, dsaEncoding: 'ieee-p1363' });
  return `${signed}.${signature.toString('base64url')}`;
}
