import { IncomingMessage } from 'node:http';
import { KubecredError } from '../core/error.js';
import type { Reply } from '../transport/exchange.js';
import { Http2Body } from '../transport/http2/body.js';
import { LazyResponse } from './lazy-response.js';
import { readAll } from './reply.js';
import { toWebStream } from './web-stream.js';

const BODILESS_STATUSES = new Set([204, 205, 304]);

export async function toResponse(reply: Reply, method: string): Promise<Response> {
  const { status, statusText, rawHeaders, body } = reply;
  if (status < 200 || status > 599) {
    (reply.socket ?? body).destroy();
    throw new KubecredError('api-response-invalid', `a Response cannot carry the status ${status}`, {
      fix: 'For WebSocket and SPDY, use upgrade() in place of fetch().',
    });
  }
  const isBodiless = method === 'HEAD' || BODILESS_STATUSES.has(status);
  if (isBodiless) body.on('error', () => {}).resume();
  const init = { status, statusText };
  let response: Response;
  if (isBodiless) response = new Response(null, init);
  else if (body instanceof Http2Body) response = new LazyResponse(body, init);
  else if (body instanceof IncomingMessage && body.complete) {
    response = new LazyResponse(await readAll(body), init);
  } else response = new Response(toWebStream(body), init);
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
