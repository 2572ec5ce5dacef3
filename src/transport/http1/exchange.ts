import http from 'node:http';
import { finished, Readable } from 'node:stream';
import { systemCode, usageError } from '../../core/error.js';
import { onAbort } from '../../core/wait.js';
import type { Outgoing, Reply } from '../exchange.js';
import { basicAuthorization } from '../proxy.js';
import { forwardingProxy, type Route } from '../route.js';
import { exchangeError, proxyAuthError, silentError } from '../socket-errors.js';
import { isGateway, onSilence, reusedLimit, silenceLimit } from './silence.js';

/** Reaches an agent's `createConnection`, so that a request that is given up stops dialling. */
export interface DialingOptions extends http.RequestOptions {
  readonly dialSignal?: AbortSignal;
}

function startRequest(agent: http.Agent, route: Route, outgoing: Outgoing): http.ClientRequest {
  const { method, body, signal } = outgoing;
  // Node would close the connection at the answer, and report nothing.
  if (method.toUpperCase() === 'CONNECT') {
    throw usageError(
      'the method CONNECT cannot be sent',
      'Kubernetes opens its streams with GET or POST, and an upgrade.',
    );
  }
  // Bun before 1.5 ignores the agent, and would send the request and its credential to localhost without TLS.
  if (typeof http.ClientRequest.prototype.onSocket !== 'function') {
    const fix = 'Upgrade Bun to 1.5 or later, or use Node.';
    throw usageError('this runtime cannot send HTTP/1.1 over a verified connection', fix);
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

/** Sends one request, once, and waits for the head of its reply. */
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
      // A server may answer and close before it has read all of the body.
      if (!response?.complete && !signal?.aborted) fail(exchangeError(route, error));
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
    let mayBeDead = request.reusedSocket;
    const limit = (): number => (mayBeDead && !response ? reusedLimit(outgoing) : silenceLimit(outgoing.path));
    onSilence(request, limit, () => {
      if (mayBeDead && !response && isGateway(request.socket)) return void (mayBeDead = false);
      // While the reader is behind, it is the one that holds the server back.
      if (!response?.readableLength) fail(silentError(route, limit()));
    });
    if (!(body instanceof Readable)) return void request.end(body);
    // It may have failed already, during the login.
    finished(body, { writable: false }, (error) => error && fail(error));
    body.pipe(request);
  });
}
