import { Readable } from 'node:stream';
import { usageError } from '../core/error.js';
import type { HeaderMap } from '../transport/exchange.js';
import { bufferBody } from './body.js';
import type { FollowedRequest } from './follow.js';
import { resolvePath } from './paths.js';
import { toResponse, withLocation } from './response.js';
import type { Session } from './session.js';

type Input = Parameters<typeof fetch>[0];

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
    return withLocation(await toResponse(reply, request.method), route.origin + reply.path, redirected);
  };
}
