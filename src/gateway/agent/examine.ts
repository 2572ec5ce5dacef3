// What doctor reports about the agent itself. Doctor examines the login and the cluster through the sources.
import { existsSync } from 'node:fs';
import { type KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { findGateway } from '../../kubeconfig/marker.js';
import { fromProblem } from '../control/protocol.js';
import { variablesOf } from '../environment.js';
import { findAgent, notRunningError } from './control-client.js';
import { isMainFile } from './source-sets.js';
import { locateAgent } from './state.js';
import { loadWarnings } from './warnings.js';

export interface AgentProblem {
  readonly error: KubecredError;
  /** Whether requests of the selected context fail because of it. */
  readonly fatal: boolean;
}

export interface AgentFindings {
  /** Set if the agent answered. */
  readonly summary?: string;
  readonly problems: AgentProblem[];
}

/** `served` is the agent's name for the selected context, if that goes through the agent. */
async function askAgent(
  kubeconfig: string | undefined,
  host: Host,
  served: string | undefined,
  signal?: AbortSignal,
): Promise<AgentFindings> {
  const agent = await findAgent(locateAgent(host), signal);
  if (!agent) throw notRunningError();
  const { problems } = await agent.ask('sync', {});
  const warnings = [...(await loadWarnings(agent, kubeconfig, host)), ...problems.map(fromProblem)];
  const variables = variablesOf(host);
  const status = served && (await agent.ask('status', { context: served, variables }).catch(() => undefined));
  const { problem, prompt = [] } = (status && status.contexts[0]) || {};
  const waiting = problem?.code === 'agent-login-waiting' && {
    ...problem,
    evidence: [...problem.evidence, ...prompt.map((line) => `It said: ${line}`)],
  };
  const limits = agent.limits.find(({ file }) => locateKubeconfig(kubeconfig, host).paths.includes(file));
  return {
    summary: `the agent is running (process ${agent.pid})${limits ? `, and limits this shell by ${limits.flags}` : ''}`,
    problems: [
      ...(waiting ? [{ error: fromProblem(waiting), fatal: true }] : []),
      ...warnings.map((error) => ({ error, fatal: false })),
    ],
  };
}

/** Returns nothing if this shell does not use the agent, or cannot see it, as in a sandbox. It starts no login. */
export async function examineAgent(
  kubeconfig: string | undefined,
  host: Host,
  signal?: AbortSignal,
  context?: string,
): Promise<AgentFindings | undefined> {
  const paths = locateAgent(host);
  const isShellFile = locateKubeconfig(kubeconfig, host).paths.some((path) => isMainFile(path, paths));
  if (!isShellFile && !existsSync(paths.state)) return undefined;
  const config = await loadKubeconfig({ kubeconfig }, host).catch(() => undefined);
  const selected = config?.contexts.get(context || config.currentContext);
  const gateway = config && ifPossible(() => findGateway(config, { context }));
  const served = gateway?.marker.by === 'agent' ? gateway.context : undefined;
  if (!isShellFile && served === undefined) return undefined;

  return askAgent(kubeconfig, host, served, signal).catch((error: unknown): AgentFindings => {
    signal?.throwIfAborted();
    return { problems: [{ error: toKubecredError(error), fatal: served !== undefined || !selected }] };
  });
}
