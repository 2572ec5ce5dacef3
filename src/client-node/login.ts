import type { Agent } from 'node:http';
import type { RequestContext } from '@kubernetes/client-node';
import type { Session } from '../client/session.js';
import { toKubecredError } from '../core/error.js';
import { isWatch } from '../transport/exchange.js';
import { createAgent } from './agent.js';
import { createDispatcher, type Dispatcher } from './dispatcher.js';
import type { Peer } from './peer.js';

/** Release 1 sends through an agent, and release 2 through a dispatcher. */
interface Routable {
  setAgent?(agent: Agent): void;
  setDispatcher?(dispatcher: Dispatcher): void;
  getDispatcher?(): unknown;
}

const agents = new WeakMap<Session, Agent>();

export function agentOf(session: Session): Agent {
  const agent = agents.get(session) ?? createAgent(session);
  agents.set(session, agent);
  return agent;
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
