import type { Host } from '../core/host.js';
import { printable } from '../core/text.js';
import type { Impersonation } from '../kubeconfig/target.js';
import type { Send } from '../transport/exchange.js';
import { impersonationHeaders, USER_AGENT } from './headers.js';

/** One step that a request passes on its way out, and its reply on the way back. */
export type Middleware = (next: Send) => Send;

/** The first of the list sees a request first. */
export function applyMiddleware(send: Send, middleware: readonly Middleware[]): Send {
  return middleware.reduceRight((next, wrap) => wrap(next), send);
}

/** Adds the User-Agent and any impersonation. A request with its own User-Agent or Impersonate-User keeps it. */
export function addClientHeaders(impersonation: Impersonation | undefined): Middleware {
  const impersonating = impersonationHeaders(impersonation);
  return (next) => (request) => {
    const own = request.headers;
    return next({
      ...request,
      headers: { 'user-agent': USER_AGENT, ...own, ...(!own?.['impersonate-user'] && impersonating) },
    });
  };
}

/** Reports each answer to the host. */
export function trace(host: Host): Middleware {
  if (!host.onEvent) return (next) => next;
  return (next) => async (request) => {
    const started = process.uptime();
    const reply = await next(request);
    host.onEvent?.({
      step: 'request',
      // A query may hold a command line, or a proxied service's own secrets.
      message: `${request.method} ${printable(request.path.replace(/\?.*/s, '?...'))}: ${reply.status} in ${Math.round((process.uptime() - started) * 1000)}ms`,
    });
    return reply;
  };
}
