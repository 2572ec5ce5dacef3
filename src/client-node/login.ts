import type { Agent } from 'node:http';
import type { KubeConfig, RequestContext } from '@kubernetes/client-node';
import { authorizationOf, impersonationHeaders } from '../client/headers.js';
import type { Session } from '../client/session.js';
import { toKubecredError } from '../core/error.js';
import { isWatch } from '../transport/exchange.js';
import { createAgent, type SessionAgent } from './agent.js';
import { createDispatcher, type Dispatcher } from './dispatcher.js';
import type { Peer } from './peer.js';

/** Release 1 sends through an agent, and release 2 through a dispatcher. */
interface Routable {
  setAgent?(agent: Agent): void;
  setDispatcher?(dispatcher: Dispatcher): void;
  getDispatcher?(): unknown;
}

const agents = new WeakMap<Session, SessionAgent>();

function agentOf(session: Session): SessionAgent {
  const agent = agents.get(session) ?? createAgent(session);
  agents.set(session, agent);
  return agent;
}

/**
 * With the agent, a request goes through the session. The rest is for code that copies the CA and the login into a
 * client of its own, and holds until that credential expires.
 */
export async function applyLogin(
  options: Parameters<KubeConfig['applyToHTTPSOptions']>[0],
  session: Session,
): Promise<void> {
  const { endpoint, auth } = session.target;
  const credential = await session.credentials.get();
  const { anchors } = await session.pool.trust();
  const agent = agentOf(session);
  const authorization = authorizationOf(credential);
  if (authorization) agent.recognize(authorization);
  const login = { ...impersonationHeaders(auth.impersonation), ...(authorization && { Authorization: authorization }) };
  Object.assign(
    options,
    { agent, headers: Object.assign(options.headers ?? {}, login) },
    anchors.length > 0 && { ca: Buffer.from(anchors.join('\n')) },
    endpoint.insecure && { rejectUnauthorized: false },
    endpoint.tlsServerName && { servername: endpoint.tlsServerName },
    credential.certificate && {
      cert: Buffer.from(credential.certificate.cert),
      key: Buffer.from(credential.certificate.key.reveal()),
    },
  );
}

/**
 * Routes a request through the session. The login comes first, because `fetch` would wrap its error. A watch alone
 * gets that error later, at its `done` callback: an informer does not expect `watch()` itself to fail.
 */
export async function routeRequest(context: RequestContext, session: Session): Promise<void> {
  const routable = context as Routable;
  if (routable.setDispatcher) routable.setDispatcher(createDispatcher(session));
  else routable.setAgent?.(agentOf(session));
  await session.credentials.get().catch((error: unknown) => {
    if (!routable.setDispatcher || !isWatch(context.getUrl())) throw error;
    routable.getDispatcher = () => {
      throw error;
    };
  });
}

/** The same for release 1's Watch, Log and Metrics, which do not tell their URL until they ask for the agent. */
export async function chooseAgent(peer: Peer, session: Session): Promise<Agent | ((url: { href: string }) => never)> {
  try {
    await session.credentials.get();
    return agentOf(session);
  } catch (thrown) {
    const error = toKubecredError(thrown);
    const { code, message, fix, evidence, origin } = error;
    return ({ href }) => {
      // Log and Metrics let only their own kind of error through.
      const details = { code, message, fix, evidence, origin, cause: error };
      throw isWatch(href) ? error : Object.assign(new peer.ApiException(500, message, undefined, {}), details);
    };
  }
}
