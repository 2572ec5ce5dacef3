import { STATUS_CODES } from 'node:http';
import type { ClientHttp2Stream, IncomingHttpHeaders, IncomingHttpStatusHeader } from 'node:http2';
import { finished, Readable } from 'node:stream';
import { onAbort } from '../../core/wait.js';
import type { Outgoing, Reply } from '../exchange.js';
import { Http2Body } from './body.js';

// RFC 9113, section 7.
const CANCEL = 0x8;

function toReply(head: IncomingHttpHeaders & IncomingHttpStatusHeader, raw: readonly string[], body: Readable): Reply {
  const status = head[':status'] ?? 0;
  // Node keeps headers in a dictionary, which is slow to copy.
  delete head[':status'];
  // The status is the one pseudo-header of a reply, and comes first.
  return { status, statusText: STATUS_CODES[status] ?? '', headers: head, rawHeaders: raw.slice(2), body };
}

/**
 * Call this from `setImmediate` only. Promises and listeners run inside nghttp2's own callbacks, where closing a stream
 * or a session frees memory that nghttp2 goes on to use.
 */
export function reset(stream: ClientHttp2Stream): void {
  // `close` would first end the upload, and the server could take the part that it has for the whole.
  if (!stream.writableEnded) return void stream.destroy(new Error('cancelled'));
  stream.close(CANCEL);
  // Node keeps a stream until all of its data has been read.
  stream.resume();
}

/** Sends the body of a request on its stream, and waits for the reply. `explain` says why the stream broke. */
export function exchange(stream: ClientHttp2Stream, outgoing: Outgoing, explain: () => Error): Promise<Reply> {
  const { body: upload, signal } = outgoing;
  return new Promise((resolve, reject) => {
    let body: Http2Body | undefined;
    let done = false;
    let missingBytes = 0;

    const cancel = (): void => {
      if (upload instanceof Readable) upload.unpipe(stream);
      done = true;
      setImmediate(reset, stream);
    };
    const fail = (error: Error): void => {
      reject(error);
      body?.destroy(error);
      cancel();
    };
    const take = (chunk: Buffer): void => {
      missingBytes -= chunk.length;
      if (!done && !body?.deliver(chunk)) stream.pause();
    };
    const finish = (): void => {
      if (done) return;
      if (!body || stream.rstCode) return fail(explain());
      // The connection may have closed after a whole answer, while the reader was behind.
      stream.off('data', take);
      for (let rest: Buffer | null; (rest = stream.read()); ) take(rest);
      // A reset that names no error looks like the end.
      if (missingBytes > 0) return fail(explain());
      done = true;
      body.deliver(null);
      // A server may answer before it has read all of the upload.
      if (!stream.writableFinished) cancel();
    };

    stream.on('error', () => {}).on('close', finish);
    stream.on('response', (head, _flags, raw?: string[]) => {
      if (done) return;
      if (outgoing.method !== 'HEAD' && head[':status'] !== 304) missingBytes = Number(head['content-length'] ?? 0);
      body = new Http2Body(stream, () => {
        release();
        if (!done) cancel();
      });
      // As with Node's HTTP/1.1, a body that nobody listens to does not crash the process.
      body.on('error', () => {});
      stream.on('data', take).on('end', finish);
      resolve(toReply(head, raw ?? [], body));
    });
    const release = onAbort(signal, () => fail(signal?.reason));
    if (signal) stream.on('close', release);

    if (!upload) return;
    if (!(upload instanceof Readable)) return void stream.end(upload);
    // It may have failed already, during the login.
    finished(upload, { writable: false }, (error) => error && !done && fail(error));
    upload.pipe(stream);
  });
}
