import { IncomingMessage } from 'node:http';
import { finished, type Readable } from 'node:stream';
import { KubecredError } from '../core/error.js';
import { readUpTo } from '../core/streams.js';
import type { Reply } from '../transport/exchange.js';
import { ArrivedResponse } from './arrived-response.js';

const BODILESS_STATUSES = new Set([204, 205, 304]);
// A body under this size drains even if nobody reads it, which frees its connection.
const READ_AHEAD_BYTES = 64 * 1024;

function toWebStream(body: Readable): ReadableStream<Uint8Array> {
  let cancelled = false;
  return new ReadableStream<Uint8Array>(
    {
      start(controller): void {
        body.on('data', (chunk: Buffer) => {
          if (cancelled) return;
          controller.enqueue(chunk);
          if ((controller.desiredSize ?? 0) <= 0) body.pause();
        });
        finished(body, (error) => {
          if (cancelled) return;
          if (error) controller.error(error);
          else controller.close();
        });
      },
      pull: () => void body.resume(),
      cancel(): void {
        cancelled = true;
        body.destroy();
      },
    },
    { highWaterMark: READ_AHEAD_BYTES, size: (chunk) => chunk.byteLength },
  );
}

export async function toResponse(reply: Reply, method: string): Promise<Response> {
  const { status, statusText, rawHeaders } = reply;
  if (status < 200 || status > 599) {
    (reply.socket ?? reply.body).destroy();
    throw new KubecredError('api-response-invalid', `a Response cannot carry the status ${status}`, {
      fix: 'For WebSocket and SPDY, use upgrade() in place of fetch().',
    });
  }
  const isBodiless = method === 'HEAD' || BODILESS_STATUSES.has(status);
  if (isBodiless) reply.body.on('error', () => {}).resume();
  const hasArrived = !isBodiless && reply.body instanceof IncomingMessage && reply.body.complete;
  const response: Response = hasArrived
    ? new ArrivedResponse((await readUpTo(reply.body, Infinity)).bytes, { status, statusText })
    : new Response(isBodiless ? null : toWebStream(reply.body), { status, statusText });
  for (let i = 0; i < rawHeaders.length; i += 2) response.headers.append(rawHeaders[i] ?? '', rawHeaders[i + 1] ?? '');
  return response;
}

/** What only the platform's own fetch can set on a Response. */
export function withLocation(response: Response, url: string, redirected: () => boolean): Response {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    url: { value: url },
    redirected: { get: redirected },
    clone: { value: () => withLocation(clone(), url, redirected) },
  });
}
