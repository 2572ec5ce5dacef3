// How a login at a terminal, or a logout, reaches a running agent.
import { ignoring } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { Credential } from '../../credentials/credential.js';
import { resolveMethod } from '../../credentials/methods.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { contextBehind } from '../../kubeconfig/marker.js';
import type { Target } from '../../kubeconfig/target.js';
import { variablesOf } from '../environment.js';
import { fingerprintOf, loginKeyOf } from '../upstreams.js';
import { findAgent } from './control-client.js';
import { type ContextStatus, toSeed } from './protocol.js';
import { locateAgent } from './state.js';

export interface SharedLogin {
  readonly credential: Credential;
  /** Set if an agent serves the target, and has taken the credential. */
  readonly agent?: ContextStatus;
}

/** The user may have renamed or copied a context in the agent's kubeconfig. Its cluster says which one it is. */
export async function servedName(
  { context, kubeconfig }: { readonly context?: string; readonly kubeconfig?: string },
  host: Host,
): Promise<string | undefined> {
  const config = await loadKubeconfig({ kubeconfig }, host).catch(() => undefined);
  const name = context || config?.currentContext || undefined;
  return contextBehind(config?.contexts.get(name ?? '')?.fields.cluster ?? '') ?? name;
}

/**
 * Calls `fetch` in place of any login that the agent is waiting for, which may hold a port that `fetch` needs. The
 * agent then uses the result for callers with the variables of `host`. With no agent, it only calls `fetch`.
 */
export async function shareLogin(
  target: Target,
  host: Host,
  signal: AbortSignal,
  fetch: () => Promise<Credential>,
): Promise<SharedLogin> {
  const agent = await findAgent(locateAgent(host), signal);
  if (!agent) return { credential: await fetch() };
  const [key, { pid }] = [loginKeyOf(target), process];
  await agent.ask('pause', { key, description: resolveMethod(target, host).describe(), pid });
  try {
    const credential = await fetch();
    const login = { key, fingerprint: fingerprintOf(target), context: target.context };
    const seeded = await agent
      .ask('seed', { ...login, variables: variablesOf(host), credential: toSeed(credential) })
      .catch(ignoring('agent-not-running'));
    return { credential, agent: seeded?.context };
  } finally {
    // Failing that, the agent notices when this process ends.
    await agent.ask('resume', { pid }).catch(() => {});
  }
}

/** Makes the agent forget a login, for every caller and context. Resolves to whether there is an agent. */
export async function forgetLogin(target: Target, host: Host, signal?: AbortSignal): Promise<boolean> {
  const agent = await findAgent(locateAgent(host), signal);
  await agent?.ask('forget', { key: loginKeyOf(target) });
  return agent !== undefined;
}
