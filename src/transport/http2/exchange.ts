import { STATUS_CODES } from 'node:http';
import type { ClientHttp2Stream, IncomingHttpHeaders, IncomingHttpStatusHeader } from 'node:http2';
import { finished, Readable } from 'node:stream';
import { onAbort } from '../../core/wait.js';
import { isLargeUpload, type Outgoing, type Reply } from '../exchange.js';
import { Http2Body } from './body.js';
import { followEnd, wasEndSent } from './node-internals.js';
import { startUpload } from './upload.js';

/** What an exchange needs from its connection. */
export interface Carrier {
  /** Says why the stream broke. */
  explain(stream: ClientHttp2Stream): Error;
  /** Resets the stream. `hasAnswer` is whether the head of the reply has arrived. */
  cancel(stream: ClientHttp2Stream, outgoing: Outgoing, hasAnswer: boolean): void;
  /** Called when the reader falls behind. */
  onPause(stream: ClientHttp2Stream): void;
  ping(this: void): void;
}

function toReply(head: IncomingHttpHeaders & IncomingHttpStatusHeader, raw: readonly string[], body: Readable): Reply {
  const status = head[':status'] ?? 0;
  // Node keeps headers in a dictionary, which is slow to copy.
  delete head[':status'];
  // The status is the one pseudo-header of a reply, and comes first.
  return { status, statusText: STATUS_CODES[status] ?? '', headers: head, rawHeaders: raw.slice(2), body };
}

/** Sends the body of a request on its stream, and waits for the reply. */
export function exchange(stream: ClientHttp2Stream, outgoing: Outgoing, carrier: Carrier): Promise<Reply> {
  const { body: upload, signal } = outgoing;
  return new Promise((resolve, reject) => {
    let body: Http2Body | undefined;
    let done = false;
    let isCancelled = false;
    let stopUpload = (): void => {};
    let hasLength = false;
    let missingBytes = 0;

    const cancel = (): void => {
      stopUpload();
      if (!isCancelled) carrier.cancel(stream, outgoing, body !== undefined);
      [done, isCancelled] = [true, true];
    };
    const fail = (error: Error): void => {
      reject(error);
      body?.destroy(error);
      cancel();
    };
    const take = (chunk: Buffer): void => {
      missingBytes -= chunk.length;
      if (!done && !body?.deliver(chunk)) carrier.onPause(stream.pause());
    };
    const finish = (): void => {
      if (done) return;
      if (!body || stream.rstCode) return fail(carrier.explain(stream));
      // The connection may have closed after a whole answer, while the reader was behind.
      stream.off('data', take);
      for (let rest: Buffer | null; (rest = stream.read()); ) take(rest);
      // A reset that names no error looks like the end.
      if (missingBytes > 0 || !(hasLength || wasEndSent(stream))) return fail(carrier.explain(stream));
      done = true;
      body.deliver(null);
      // A server may answer before it has read all of the upload.
      if (!stream.writableFinished) cancel();
    };

    followEnd(stream);
    stream.on('error', () => {}).on('close', finish);
    stream.on('response', (head, _flags, raw?: string[]) => {
      if (done) return;
      hasLength = head['content-length'] !== undefined;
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

    if (!upload || done) return;
    if (upload instanceof Readable) {
      // It may have failed already, during the login.
      finished(upload, { writable: false }, (error) => error && !done && fail(error));
    } else if (!isLargeUpload(outgoing)) return void stream.end(upload);
    stopUpload = startUpload(upload, stream, carrier.ping);
  });
}
