import type { OutgoingHttpHeaders } from 'node:http2';
import { Readable } from 'node:stream';
import type { Outgoing } from '../exchange.js';
import type { Route } from '../route.js';

// RFC 9113, section 8.2.2.
const CONNECTION_SPECIFIC = /^(?:connection|host|http2-settings|keep-alive|proxy-connection|te|transfer-encoding)$/;
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const FIELD_VALUE = /^[\t -~\x80-\xff]*$/;
// Node refuses to repeat many other standard headers.
const REPEATABLE = /^(?:impersonate-|accept|cookie$)/;
// A server answers a head over its limit by closing the connection, which other requests share.
const MAX_HEAD_BYTES = 32 * 1024;

/**
 * The head of a request in HTTP/2. There is none for a request that needs HTTP/1.1: an upgrade, a very large head, or
 * one that is not valid, which Node checks only there.
 */
export function toHttp2Headers(
  route: Route,
  { method, path, headers, body }: Outgoing,
): OutgoingHttpHeaders | undefined {
  const verb = method.toUpperCase();
  if (headers?.upgrade || verb === 'CONNECT' || !TOKEN.test(verb) || !/^\/[!-~]*$/.test(path)) return undefined;
  const head: OutgoingHttpHeaders = {
    ':method': verb,
    ':scheme': 'https',
    ':authority': route.authority,
    ':path': path,
  };
  let size = path.length;
  for (const name in headers) {
    const given = headers[name];
    if (given === undefined || CONNECTION_SPECIFIC.test(name)) continue;
    const values = Array.isArray(given) ? given : [given];
    if (!TOKEN.test(name) || (values.length > 1 && !REPEATABLE.test(name))) return undefined;
    for (const value of values) {
      if (!FIELD_VALUE.test(value)) return undefined;
      // RFC 9113, section 6.5.2.
      size += name.length + value.length + 32;
    }
    head[name] = given;
  }
  if (!(body instanceof Readable) && (body || verb.startsWith('P'))) head['content-length'] = body?.length ?? 0;
  return size > MAX_HEAD_BYTES ? undefined : head;
}
