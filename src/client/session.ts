// The client layer joins a login to a pool of connections. `createSession` is the way in. `fetch` and `upgrade` are built
// on a session, and each step of sending is a middleware in its list.
import type { Host } from '../core/host.js';
import { CHECK_REQUEST } from '../core/host-checks.js';
import { createDeadline } from '../core/wait.js';
import type { CredentialCache } from '../credentials/cache.js';
import type { LoginMethod, MethodOptions } from '../credentials/method.js';
import { createCredentials, resolveMethod } from '../credentials/methods.js';
import { readPem } from '../kubeconfig/named-files.js';
import type { Target } from '../kubeconfig/target.js';
import type { Send } from '../transport/exchange.js';
import { createPool, type Pool, type PoolOptions } from '../transport/pool.js';
import { type Route, resolveRoute } from '../transport/route.js';
import { authenticate } from './authenticate.js';
import { releaseBody } from './body.js';
import { type FollowedReply, type FollowedRequest, follow, requestTimeoutError } from './follow.js';
import type { ConnectOptions } from './options.js';
import { resolvePath } from './paths.js';
import { applyMiddleware, addClientHeaders, trace } from './send.js';

/** A logged-in client on Node's own streams. The public `Connection`, the CLI and the gateway are all built on it. */
export interface Session {
  readonly target: Target;
  readonly route: Route;
  readonly host: Host;
  readonly method: LoginMethod;
  readonly credentials: CredentialCache;
  readonly pool: Pool;
  /** One request with the login and the replay after a 401, and nothing else. `path` includes `route.prefix`. */
  readonly send: Send;
  /** Adds gzip, redirects, Retry-After and the request timeout. `path` is below the server, or a full URL. */
  request(request: FollowedRequest): Promise<FollowedReply>;
  close(): Promise<void>;
}

export interface SessionOptions extends Pick<ConnectOptions, 'requestTimeout'>, MethodOptions, PoolOptions {
  /** In place of the target's own. The session closes it. */
  readonly credentials?: CredentialCache;
}

export interface ChecksRequests {
  /** Rejects if `request` must not be sent. Its path is below the server. A gateway's `send` does not pass it. */
  readonly [CHECK_REQUEST]?: (session: Session, request: FollowedRequest) => Promise<void> | undefined;
}

/** Reads, runs and opens nothing until the first request. */
export function createSession(target: Target, host: Host & ChecksRequests, options: SessionOptions = {}): Session {
  const method = resolveMethod(target, host, options);
  const { requestTimeout = 0, credentials = createCredentials(method, target, host) } = options;
  const route = resolveRoute(target.endpoint, host);
  const pool = createPool(route, host, options);
  const send = applyMiddleware(pool.send, [
    addClientHeaders(target.auth.impersonation),
    authenticate(credentials),
    trace(host),
  ]);

  const request = async (given: FollowedRequest): Promise<FollowedReply> => {
    const outgoing = { ...given, path: resolvePath(route, given.path) };
    const checked = host[CHECK_REQUEST]?.(session, { ...given, path: outgoing.path.slice(route.prefix.length) });
    if (checked) await checked;
    if (requestTimeout === 0) return follow(send, route, outgoing, pool.closed);
    // Logging in has a time limit of its own.
    await credentials.get(given.signal);
    const timedOut = (): Error => requestTimeoutError(route, requestTimeout);
    const { signal, release } = createDeadline(requestTimeout, timedOut, given.signal);
    try {
      const reply = await follow(send, route, { ...outgoing, signal }, pool.closed);
      if (reply.socket) release();
      else reply.body.on('close', release);
      return reply;
    } catch (error) {
      release();
      throw error;
    }
  };

  const close = (): Promise<void> => {
    pool.close();
    return credentials.close();
  };
  const session = {
    target,
    route,
    host,
    method,
    credentials,
    pool,
    send: releaseBody(send),
    request: releaseBody(request),
    close,
  };
  return session;
}

/** Reads the files that the target names, so that a bad one fails at once. No plugin runs, and nothing is dialled. */
export async function checkFiles({ target, pool, method, credentials }: Session): Promise<void> {
  const { certificateAuthority, certificate } = target.unsentFiles ?? {};
  const unsent = { ca: certificateAuthority, 'client-certificate': certificate?.cert, 'client-key': certificate?.key };
  for (const kind of ['ca', 'client-certificate', 'client-key'] as const) {
    const source = unsent[kind];
    if (source) await readPem(kind, source);
  }
  await pool.trust();
  if (method.renewal === 'files') await credentials.get();
}
