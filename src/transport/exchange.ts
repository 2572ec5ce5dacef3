import http from 'node:http';
import type { Socket } from 'node:net';
import { finished, Readable } from 'node:stream';
import { systemCode, usageError } from '../core/error.js';
import { onAbort } from '../core/wait.js';
import { basicAuthorization } from './proxy.js';
import { forwardingProxy, type Route } from './route.js';
import { exchangeError, proxyAuthError } from './socket-errors.js';

/** Names in lower case. Each character of a value stands for one byte. */
export type HeaderMap = Readonly<Record<string, string | string[] | undefined>>;

export interface Outgoing {
  readonly method: string;
  /** The whole path and query, escaped, with the server's own prefix. */
  readonly path: string;
  readonly headers?: HeaderMap;
  /** Only a Buffer can be sent twice. */
  readonly body?: Buffer | Readable;
  /** Ends the wait for the reply, and later its body. */
  readonly signal?: AbortSignal;
}

export interface Reply {
  readonly status: number;
  readonly statusText: string;
  readonly headers: http.IncomingHttpHeaders;
  /** Names and values in turn, as received. */
  readonly rawHeaders: readonly string[];
  /** To be read to its end or destroyed. It fails with a coded error, or with the signal's reason. */
  readonly body: Readable;
  /** After a 101, the connection itself, which is then the caller's to close. */
  readonly socket?: Socket;
}

/** Reaches an agent's `createConnection`, so that a request that is given up stops dialling. */
export interface DialingOptions extends http.RequestOptions {
  readonly dialSignal?: AbortSignal;
}

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);

export function canResend({ body }: Outgoing): boolean {
  return !(body instanceof Readable);
}

function startRequest(agent: http.Agent, route: Route, outgoing: Outgoing): http.ClientRequest {
  const { method, body, signal } = outgoing;
  // Node would hang up on the answer, and tell nobody.
  if (method.toUpperCase() === 'CONNECT') {
    throw usageError(
      'the method CONNECT cannot be sent',
      'Kubernetes opens its streams with GET or POST, and an upgrade.',
    );
  }
  const proxy = forwardingProxy(route);
  const headers: http.OutgoingHttpHeaders = { ...outgoing.headers, host: route.authority };
  if (proxy?.login) headers['proxy-authorization'] = basicAuthorization(proxy.login);
  // The framing is ours to state. Node would send the body of a GET or DELETE with none.
  delete headers['transfer-encoding'];
  if (!(body instanceof Readable)) headers['content-length'] = body?.length;
  else if (!headers['content-length']) headers['transfer-encoding'] = 'chunked';
  for (const name in headers) if (headers[name] === undefined) delete headers[name];
  const path = proxy ? route.origin + outgoing.path : outgoing.path;
  const options: DialingOptions = { agent, method, path, headers, dialSignal: signal, maxHeaderSize: 1024 * 1024 };
  try {
    return http.request(options);
  } catch (error) {
    const fix = 'Use only printable characters in the method, the path and the headers.';
    throw usageError(`the request cannot be written in HTTP (${systemCode(error)})`, fix);
  }
}

function toReply(response: http.IncomingMessage): Reply {
  const { statusCode = 0, statusMessage = '', headers, rawHeaders } = response;
  // Node's parser lets through what neither a Response nor its own server will take.
  const statusText = statusMessage.replace(/[^\t -~\x80-\xff]/g, '');
  return { status: statusCode, statusText, headers, rawHeaders, body: response };
}

/** Sends one request and waits for the head of its reply. It knows nothing of credentials. */
export function exchange(agent: http.Agent, route: Route, outgoing: Outgoing): Promise<Reply> {
  const { body, signal } = outgoing;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = startRequest(agent, route, outgoing);
    let response: http.IncomingMessage | undefined;
    const fail = (error: Error): void => {
      reject(error);
      response?.destroy(error);
      request.destroy();
    };
    const release = onAbort(signal, () => fail(signal?.reason));
    request.on('close', release).on('error', (error) => {
      // A server may answer and hang up before it has read all of the body.
      if (response?.complete || signal?.aborted) return;
      const wasStale = request.reusedSocket && !response && /^(?:ECONNRESET|EPIPE)$/.test(systemCode(error) ?? '');
      // The server closed an idle connection as it was taken. Each such try uses one up, so this ends.
      if (wasStale && SAFE_METHODS.has(request.method) && canResend(outgoing))
        resolve(exchange(agent, route, outgoing));
      else fail(exchangeError(route, error));
    });
    request.on('response', (incoming) => {
      response = incoming;
      const proxy = forwardingProxy(route);
      if (proxy && incoming.statusCode === 407) return fail(proxyAuthError(route, proxy));
      // Node reports a body that is cut short by destroying it with a bare "aborted".
      const destroy = incoming.destroy.bind(incoming);
      incoming.destroy = (error) => destroy(systemCode(error) === 'ECONNRESET' ? exchangeError(route, error) : error);
      resolve(toReply(incoming));
    });
    request.on('upgrade', (incoming, socket, head) => {
      socket.setTimeout(0);
      if (head.length > 0) socket.unshift(head);
      resolve({ ...toReply(incoming), body: Readable.from([]), socket });
    });
    if (!(body instanceof Readable)) return void request.end(body);
    // It may have failed already, during the login.
    finished(body, { writable: false }, (error) => error && fail(error));
    body.pipe(request);
  });
}
