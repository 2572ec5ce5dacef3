import { formatDuration } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import { sleep } from '../core/wait.js';
import { formatAddress } from '../transport/address.js';
import { canResend, type Outgoing, type Reply, type Send } from '../transport/exchange.js';
import type { Route } from '../transport/route.js';
import { decompress, discard } from './reply.js';

export interface FollowedRequest extends Outgoing {
  /** As in `fetch`. Only a redirect within the same origin is ever followed. */
  readonly redirect?: 'follow' | 'manual' | 'error';
}

export interface FollowedReply extends Reply {
  /** Of the last request sent. */
  readonly path: string;
}

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const MAX_REQUESTS_REDIRECTED = 10;
const MAX_RETRIES = 10;
// A longer wait is the caller's to decide on.
const LONGEST_RETRY_AFTER_S = 60;

export function requestTimeoutError(route: Route, ms: number): KubecredError {
  return new KubecredError('request-timeout', `${formatAddress(route)} did not answer within ${formatDuration(ms)}`, {
    origin: route.endpoint.origin,
    fix: 'Check that the API server is healthy, or allow more time with --request-timeout.',
  });
}

function redirectError(reason: string): KubecredError {
  return new KubecredError('redirect-refused', `a redirect was not followed: ${reason}`, {
    fix: 'Credentials go to their own server only. If the cluster has moved, put its new address in server.',
  });
}

function redirected(route: Route, request: FollowedRequest, { status, headers }: Reply): FollowedRequest {
  const url = URL.parse(headers.location ?? '', route.origin + request.path);
  if (request.redirect === 'error') throw redirectError('the request forbids it');
  if (url?.origin !== route.origin) throw redirectError(`it leads to ${url?.origin ?? 'no valid URL'}`);
  const path = url.pathname + url.search;
  if (status === 303 ? request.method !== 'HEAD' : status < 303 && request.method === 'POST') {
    return {
      ...request,
      path,
      method: 'GET',
      body: undefined,
      headers: { ...request.headers, 'content-type': undefined, 'content-length': undefined },
    };
  }
  if (!canResend(request)) throw redirectError('the body is a stream that cannot be sent again');
  return { ...request, path };
}

/** Seconds that the server asks to be left alone. */
function retryAfter({ status, headers }: Reply): number | undefined {
  const seconds = (status === 429 || status >= 500) && /^\d+$/.exec(headers['retry-after'] ?? '')?.[0];
  return seconds && Number(seconds) <= LONGEST_RETRY_AFTER_S ? Number(seconds) : undefined;
}

/** Sends a request as client-go would: asking for gzip, following redirects, and obeying Retry-After. */
export async function follow(
  send: Send,
  route: Route,
  first: FollowedRequest,
  closed: AbortSignal,
): Promise<FollowedReply> {
  const wantsGzip = !route.endpoint.disableCompression && first.method !== 'HEAD' && !first.headers?.range;
  const headers = {
    accept: 'application/json, */*',
    'accept-encoding': wantsGzip ? 'gzip' : undefined,
    ...first.headers,
  };
  let request: FollowedRequest = { ...first, headers };
  for (let requests = 1, retries = 0; ; ) {
    const reply = await send(request);
    const pause = retries < MAX_RETRIES && canResend(request) ? retryAfter(reply) : undefined;
    if (REDIRECTS.has(reply.status) && reply.headers.location && request.redirect !== 'manual') {
      await discard(reply);
      if (++requests > MAX_REQUESTS_REDIRECTED) throw redirectError(`it is the ${MAX_REQUESTS_REDIRECTED}th in a row`);
      request = redirected(route, request, reply);
    } else if (pause !== undefined) {
      retries += 1;
      await discard(reply);
      await sleep(pause * 1000, request.signal, closed);
    } else {
      return { ...(request.method === 'HEAD' ? reply : decompress(reply)), path: request.path };
    }
  }
}
