import { pipeline, Readable } from 'node:stream';
import { KubecredError, systemCode } from '../core/error.js';
import { readUpTo } from '../core/streams.js';
import type { Reply } from '../transport/exchange.js';
import { Http2Body } from '../transport/http2/body.js';

const SMALL_BODY_BYTES = 64 * 1024;
// Such a body comes with its head, unless it is a stream that may never end.
const TIMEOUT_MS = 2000;

export function readAll(body: Readable): Promise<Buffer> {
  return (body instanceof Http2Body && body.collect()) || readUpTo(body, Infinity).then(({ bytes }) => bytes);
}

/** Drops a reply. A small body is read, so that its connection can be used again. */
export async function discard({ body }: Reply): Promise<void> {
  await readUpTo(body, SMALL_BODY_BYTES, TIMEOUT_MS).catch(() => {});
  body.destroy();
}

/** The start of a reply's body, and the same reply with its body still whole. */
export async function peek(reply: Reply): Promise<{ start: Buffer; reply: Reply }> {
  const { bytes, complete } = await readUpTo(reply.body, SMALL_BODY_BYTES, TIMEOUT_MS);
  if (complete) return { start: bytes, reply: { ...reply, body: Readable.from([bytes], { objectMode: false }) } };
  reply.body.unshift(bytes);
  return { start: bytes, reply };
}

/** Undoes gzip, as a stream, so that each event of a watch comes out as it arrives. */
export function decompress(reply: Reply): Reply {
  if (reply.headers['content-encoding']?.toLowerCase() !== 'gzip') return reply;
  const { 'content-encoding': _, 'content-length': length, ...headers } = reply.headers;
  if (length === '0') return reply;
  const gunzip = process.getBuiltinModule('node:zlib').createGunzip();
  const destroy = gunzip.destroy.bind(gunzip);
  const damaged = (): KubecredError =>
    new KubecredError('api-response-invalid', 'the answer is not the gzip that it claims to be', {
      fix: 'Look at any proxy on the way. To do without gzip, set on the cluster:\n  disable-compression: true',
    });
  gunzip.destroy = (error) => destroy(systemCode(error)?.startsWith('Z_') ? damaged() : error);
  const isDropped = (name = ''): boolean => /^content-(?:encoding|length)$/i.test(name);
  const rawHeaders = reply.rawHeaders.filter((_, index, all) => !isDropped(all[index - (index % 2)]));
  return { ...reply, headers, rawHeaders, body: pipeline(reply.body, gunzip, () => {}) };
}
