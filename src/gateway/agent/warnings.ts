import { existsSync } from 'node:fs';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { foreignContexts } from './choices.js';
import { differingVariables } from './environment.js';
import { loadExport } from './export-file.js';
import { resolveSources } from './follow-sources.js';
import { type Description, RESTART, versionMismatchError } from './protocol.js';
import type { AgentPaths } from './state.js';

function environmentWarning(variables: readonly string[]): KubecredError {
  return new KubecredError('agent-environment-differs', `this shell and the agent differ in ${variables.join(', ')}`, {
    evidence: ["Plugins run with the agent's environment, so kubectl may act as someone you do not expect"],
    fix: `To give the agent this shell's environment:\n  ${RESTART}`,
  });
}

function sourcesWarning(unread: readonly string[], { sources }: Description): KubecredError {
  return new KubecredError('agent-sources-differ', `the agent does not follow this shell's ${listNames(unread)}`, {
    evidence: [`It follows ${listNames(sources)}`],
    fix: `To serve this shell's files instead:\n  ${RESTART}`,
  });
}

function bypassWarning(contexts: readonly string[], file: string): KubecredError {
  return new KubecredError('agent-bypassed', `another tool wrote ${listNames(contexts)} into the agent's kubeconfig`, {
    origin: { file },
    evidence: ['Such a context is kept as it is, and does not go through the agent'],
    fix: 'Run that tool again with KUBECONFIG naming your own file, then remove the copy here:\n  kubectl config delete-context NAME',
  });
}

/** The ways in which the agent would not do what the user of this shell expects. */
export async function loadWarnings(
  agent: Description,
  paths: AgentPaths,
  kubeconfig: string | undefined,
  shell: Host,
): Promise<KubecredError[]> {
  const variables = differingVariables(agent.env, shell.env);
  const known = { sources: agent.sources, exports: agent.exports.map((file) => ({ file })) };
  const named = await resolveSources(kubeconfig, shell, paths, known).catch(() => []);
  const unread = named.filter((path) => !agent.sources.includes(path) && existsSync(path));
  const exported = loadExport(paths.kubeconfig);
  const foreign = exported ? foreignContexts(exported) : [];
  return [
    ...(variables.length > 0 ? [environmentWarning(variables)] : []),
    ...(unread.length > 0 ? [sourcesWarning(unread, agent)] : []),
    ...(foreign.length > 0 ? [bypassWarning(foreign, paths.kubeconfig)] : []),
    ...(agent.version === VERSION ? [] : [versionMismatchError()]),
  ];
}
