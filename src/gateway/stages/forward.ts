import { requestTimeoutError } from '../../client/follow.js';
import type { Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import { withDeadline } from '../../core/wait.js';
import type { Outgoing, Reply } from '../../transport/exchange.js';
import type { Exchange } from '../exchange.js';
import { replyHeaders, upstreamHeaders, upstreamPath } from '../translate.js';

async function sendWithin(session: Session, outgoing: Outgoing, timeout: number): Promise<Reply> {
  if (timeout === 0) return session.send(outgoing);
  // Logging in has a time limit of its own.
  await session.credentials.get(outgoing.signal);
  const timedOut = (): Error => requestTimeoutError(session.route, timeout);
  return withDeadline(timeout, timedOut, outgoing.signal, (signal) => session.send({ ...outgoing, signal }));
}

/** The last stage. It resolves once the answer has begun. `timeout` bounds the wait for that, and never a stream. */
export async function forward(exchange: Exchange, timeout = 0): Promise<Reply> {
  const { request, upgrades, signal, progress } = exchange;
  const { session } = exchange.upstream();
  const { method, url } = request;
  const path = upstreamPath(session.route, method, url);
  const headers = {
    ...upstreamHeaders(request, session.target.auth.impersonation),
    ...exchange.headers,
    ...(upgrades && { connection: 'Upgrade', upgrade: request.headers.upgrade }),
  };
  const body = await exchange.body();
  signal.throwIfAborted();
  await progress.onForward?.(exchange);
  const reply = await sendWithin(session, { method, path, headers, body, signal }, timeout);
  if (!reply.socket) return { ...reply, rawHeaders: replyHeaders(reply, session.route) };
  if (upgrades) return reply;
  reply.socket.destroy();
  throw new KubecredError('api-response-invalid', 'the server switched protocols without being asked', {
    fix: 'Check that server is the address of the API server.',
  });
}
