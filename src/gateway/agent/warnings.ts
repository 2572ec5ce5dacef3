import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { versionMismatchError } from '../control/protocol.js';
import { resolveSources } from './follow-sources.js';
import type { Description } from './protocol.js';
import { existingFiles, isSameFiles, ownFiles } from './source-sets.js';
import { loadState, locateAgent } from './state.js';

/** Returns nothing if plain kubectl would read the same files as the agent does, in the same order, or if the shell has no kubeconfig at all. */
export async function compareSources(
  agent: Description,
  kubeconfig: string | undefined,
  shell: Host,
): Promise<KubecredError | undefined> {
  const state = loadState(locateAgent(shell));
  const location = locateKubeconfig(kubeconfig, shell);
  const paths = ownFiles(location.paths, state, locateAgent(shell));
  const hasNone = location.source === 'home' && existingFiles(paths).length === 0;
  // A shell's start-up file comes here, so the usual case parses no kubeconfig.
  if (hasNone || isSameFiles(paths, agent.sources)) return undefined;
  const named = (await resolveSources(kubeconfig, shell, state).catch(() => undefined))?.sources ?? paths;
  if (isSameFiles(named, agent.sources)) return undefined;
  const summary = `the agent does not follow this shell's ${listNames(named)}`;
  return new KubecredError('agent-sources-differ', summary, {
    evidence: [`It follows ${listNames(agent.sources)}`],
    fix:
      existingFiles(named).length === 0
        ? 'There is no such file. Correct its name in KUBECONFIG or --kubeconfig.'
        : "To serve this shell's files instead, and no longer the shells and apps that use those:\n  kubecred agent stop; kubecred agent start",
  });
}

/** An agent that was told which file to serve also serves a shell that names none. */
export function isChosenFor(agent: Description, kubeconfig: string | undefined, shell: Host): boolean {
  return agent.kubeconfig !== undefined && locateKubeconfig(kubeconfig, shell).source === 'home';
}

/** The ways in which the agent would not do what the user of this shell expects. */
export async function loadWarnings(
  agent: Description,
  kubeconfig: string | undefined,
  shell: Host,
): Promise<KubecredError[]> {
  const differs = !isChosenFor(agent, kubeconfig, shell) && (await compareSources(agent, kubeconfig, shell));
  return [...(differs ? [differs] : []), ...(agent.version === VERSION ? [] : [versionMismatchError()])];
}
