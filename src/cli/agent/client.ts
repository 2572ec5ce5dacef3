import type { KubecredError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { type AgentClient, findAgent, notRunningError } from '../../gateway/agent/control-client.js';
import type { AgentPaths } from '../../gateway/agent/state.js';
import { loadWarnings } from '../../gateway/agent/warnings.js';
import { fromProblem } from '../../gateway/control/protocol.js';
import type { CliOptions } from '../flags.js';
import { printWarning } from '../output.js';

export async function needAgent(paths: AgentPaths, signal?: AbortSignal): Promise<AgentClient> {
  return (await findAgent(paths, signal)) ?? Promise.reject(notRunningError());
}

/** Brings the agent up to date, and prints what the user should know. */
export async function syncAndWarn(agent: AgentClient, options: CliOptions): Promise<KubecredError[]> {
  const { sourceProblem, problems } = await agent.ask('sync', {});
  const warnings = [
    ...(await loadWarnings(agent, options.kubeconfig, createHost(options.host))),
    ...[...(sourceProblem ? [sourceProblem] : []), ...problems].map(fromProblem),
  ];
  for (const warning of warnings) printWarning(warning);
  return warnings;
}
