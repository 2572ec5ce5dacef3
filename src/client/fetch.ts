import { finished, Readable } from 'node:stream';
import { KubecredError, usageError } from '../core/error.js';
import type { HeaderMap } from '../transport/exchange.js';
import { bufferBody } from './body.js';
import type { FollowedReply, FollowedRequest } from './follow.js';
import { resolvePath } from './paths.js';
import type { Session } from './session.js';

type Input = Parameters<typeof fetch>[0];

const BODILESS_STATUSES = new Set([204, 205, 304]);
// A body under this size drains even if nobody reads it, which frees its connection.
const READ_AHEAD_BYTES = 64 * 1024;
// A Request's signal stops following the caller's once the Request has been collected.
const keptAlive = new WeakMap<Readable, Input>();

/** The platform's error would quote the offending value, which may be a secret. */
function checked<T>(build: () => T): T {
  try {
    return build();
  } catch {
    const fix = 'Check the method and the headers. A GET or HEAD has no body, and a body can be used once.';
    throw usageError('the request is not valid', fix);
  }
}

export function toHeaderMap(init: RequestInit['headers']): HeaderMap {
  if (!init) return {};
  const headers: Record<string, string | string[]> = Object.fromEntries(checked(() => new Headers(init)));
  // Headers joins repeats with commas, but the API server wants each group on a line of its own.
  const groups = Array.isArray(init) ? init.filter(([name]) => name?.toLowerCase() === 'impersonate-group') : [];
  if (groups.length > 1) headers['impersonate-group'] = groups.map(([, value = '']) => value);
  return headers;
}

async function toOutgoing(input: Input, init: RequestInit): Promise<FollowedRequest> {
  const { body = null, redirect } = init;
  const isRequest = typeof input === 'object' && 'url' in input;
  const method = init.method?.toUpperCase();
  const allowsBody = method !== undefined && method !== 'GET' && method !== 'HEAD';
  // The common cases need no Request, which is slow to make.
  if (!isRequest && (body === null || (typeof body === 'string' && allowsBody))) {
    const common = { method: method ?? 'GET', path: String(input), signal: init.signal ?? undefined, redirect };
    const headers = toHeaderMap(init.headers);
    if (body === null) return { ...common, headers };
    return { ...common, headers: { 'content-type': 'text/plain;charset=UTF-8', ...headers }, body: Buffer.from(body) };
  }
  // The Request would listen to the signal until it is collected.
  const settings = { duplex: 'half', ...init, signal: null } as const;
  const request = checked(() => new Request(isRequest ? input : 'http://unused/', settings));
  const signal = init.signal ?? (isRequest ? input.signal : undefined);
  const stream = request.body && Readable.fromWeb(request.body);
  return {
    method: request.method.toUpperCase(),
    path: isRequest ? input.url : String(input),
    headers: { ...toHeaderMap(request.headers), ...toHeaderMap(init.headers) },
    body: stream ? await bufferBody(stream, signal) : undefined,
    signal,
    redirect: request.redirect,
  };
}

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

function toResponse(reply: FollowedReply, method: string): Response {
  const { status, statusText, rawHeaders } = reply;
  if (status < 200 || status > 599) {
    (reply.socket ?? reply.body).destroy();
    throw new KubecredError('api-response-invalid', `a Response cannot carry the status ${status}`, {
      fix: 'For WebSocket and SPDY, use upgrade() in place of fetch().',
    });
  }
  const isBodiless = method === 'HEAD' || BODILESS_STATUSES.has(status);
  if (isBodiless) reply.body.on('error', () => {}).resume();
  const response = new Response(isBodiless ? null : toWebStream(reply.body), { status, statusText });
  for (let i = 0; i < rawHeaders.length; i += 2) response.headers.append(rawHeaders[i] ?? '', rawHeaders[i + 1] ?? '');
  return response;
}

/** What only the platform's own fetch can set on a Response. */
function withLocation(response: Response, url: string, redirected: () => boolean): Response {
  return Object.defineProperties(response, {
    url: { value: url },
    redirected: { get: redirected },
    clone: { value: () => withLocation(Response.prototype.clone.call(response), url, redirected) },
  });
}

/** The standard `fetch`, for one cluster. A path is taken to be below its server. */
export function createFetch(session: Session): typeof fetch {
  const { route } = session;
  return async (input, init) => {
    const request = await toOutgoing(input, init ?? {});
    const reply = await session.request(request).catch((error: unknown) => {
      // This tells the stream's source to stop.
      if (request.body instanceof Readable) request.body.destroy();
      throw error;
    });
    if (typeof input === 'object') keptAlive.set(reply.body, input);
    const redirected = (): boolean => reply.path !== resolvePath(route, request.path);
    return withLocation(toResponse(reply, request.method), route.origin + reply.path, redirected);
  };
}
