// What doctor reports about the agent itself. Doctor examines the login and the cluster through the sources.
import { existsSync } from 'node:fs';
import { hasCode, type KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { readPrivate } from '../../core/private-folder.js';
import { quote } from '../../core/text.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { parseMarker } from '../../kubeconfig/marker.js';
import { contextBehind } from '../contexts.js';
import { identityVariables } from '../identity.js';
import { loadOriginals } from '../sources.js';
import { findAgent, notRunningError } from './control-client.js';
import { differenceWarning, findDifferences, type Move } from './differences.js';
import { parseExport } from './export-file.js';
import { fromProblem } from './protocol.js';
import { type AgentPaths, loadState, locateAgent } from './state.js';
import { loadWarnings } from './warnings.js';

export interface SourceEdit {
  readonly file: string;
  readonly summary: string;
  edit(text: string): Promise<string>;
}

export interface AgentProblem {
  readonly error: KubecredError;
  /** Whether requests of the selected context fail because of it. */
  readonly fatal: boolean;
  /** Once the sources have them, the agent updates its own kubeconfig. */
  readonly edits?: SourceEdit[];
}

export interface AgentFindings {
  /** Set if the agent answered. */
  readonly summary?: string;
  readonly problems: AgentProblem[];
}

function toEdit(move: Move): SourceEdit {
  const { file, kind, name, fields } = move;
  const summary = fields
    ? `write the ${kind} ${quote(name)} as the agent's kubeconfig has it`
    : `remove the ${kind} ${quote(name)}, which was removed from the agent's kubeconfig`;
  return { file, summary, edit: async (text) => (await import('./move.js')).applyMove(text, move) };
}

/** Only the kubeconfig for plain shells: what an app writes must never reach a source. */
async function differenceProblems(paths: AgentPaths, sources: readonly string[]): Promise<AgentProblem[]> {
  const exported = parseExport(readPrivate(paths.kubeconfig), paths.kubeconfig);
  const source = await loadOriginals(sources).catch(() => undefined);
  if (!exported || !source?.contexts.size) return [];
  return findDifferences(exported, source).map((difference) => ({
    error: differenceWarning(difference, exported),
    fatal: false,
    edits: difference.moves.map(toEdit),
  }));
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
  const others = problems
    .map(fromProblem)
    .filter((error) => !hasCode(error, 'agent-bypassed', 'agent-kubeconfig-differs'));
  const warnings = [...(await loadWarnings(agent, kubeconfig, host)), ...others];
  const variables = identityVariables(host);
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
  const isShellFile = locateKubeconfig(kubeconfig, host).paths.includes(paths.kubeconfig);
  if (!isShellFile && !existsSync(paths.state)) return undefined;
  const config = await loadKubeconfig({ kubeconfig }, host).catch(() => undefined);
  const selected = config?.contexts.get(context || config.currentContext);
  const cluster = selected && config?.clusters.get(selected.fields.cluster);
  const served =
    cluster && ifPossible(() => parseMarker(cluster))?.by === 'agent' ? contextBehind(cluster.name) : undefined;
  if (!isShellFile && served === undefined) return undefined;

  const findings = await askAgent(kubeconfig, host, served, signal).catch((error: unknown): AgentFindings => {
    signal?.throwIfAborted();
    return { problems: [{ error: toKubecredError(error), fatal: served !== undefined || !selected }] };
  });
  const sources = (isShellFile && ifPossible(() => loadState(paths).sources)) || [];
  return { ...findings, problems: [...findings.problems, ...(await differenceProblems(paths, sources))] };
}
