import type { Host } from '../../core/host.js';
import { resolveMethod } from '../../credentials/methods.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { ENTRY_PREFIX } from '../contexts.js';
import { loadOriginals } from '../sources.js';
import { fingerprintOf } from '../upstreams.js';
import type { AgentClient } from './control-client.js';
import { loginEnv } from './environment.js';
import type { ContextStatus } from './protocol.js';

export interface LoginOptions {
  /** By default, the one that kubectl would use in this shell. */
  readonly context?: string;
  readonly kubeconfig?: string;
  readonly execTimeout?: number;
}

/** The user may have renamed or copied a context in the agent's kubeconfig. Its cluster says which one it is. */
export async function servedName({ context, kubeconfig }: LoginOptions, host: Host): Promise<string | undefined> {
  const config = await loadKubeconfig({ kubeconfig }, host).catch(() => undefined);
  const name = context || config?.currentContext || undefined;
  const cluster = config?.contexts.get(name ?? '')?.fields.cluster;
  return cluster?.startsWith(ENTRY_PREFIX) ? cluster.slice(ENTRY_PREFIX.length) : name;
}

/** Logs in to a context here, where there is a terminal, and gives the agent the credential. */
export async function logIn(
  agent: AgentClient,
  options: LoginOptions,
  shell: Host,
  signal: AbortSignal,
): Promise<ContextStatus> {
  const host = { ...shell, cwd: agent.cwd, env: loginEnv(agent.env, shell.env) };
  const context = await servedName(options, shell);
  const target = resolveTarget(await loadOriginals(agent.sources), { context }, host);
  const method = resolveMethod(target, host, { execTimeout: options.execTimeout ?? agent.execTimeout });
  const got = method.renewal === 'login' ? await method.source(signal) : undefined;
  const credential = got && {
    token: got.token?.reveal(),
    certificate: got.certificate && { cert: got.certificate.cert, key: got.certificate.key.reveal() },
    expiresAt: got.expiresAt?.getTime(),
  };
  return agent.ask('login', { context: target.context, fingerprint: fingerprintOf(target), credential });
}
