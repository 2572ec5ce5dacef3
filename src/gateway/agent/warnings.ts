import { existsSync } from 'node:fs';
import { KubecredError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { versionMismatchError } from '../control/protocol.js';
import { resolveSources } from './follow-sources.js';
import type { Description } from './protocol.js';
import { locateAgent } from './state.js';

/** Returns nothing if plain kubectl would read the same files as the agent does, in the same order, or would find none. */
export async function compareSources(
  agent: Description,
  kubeconfig: string | undefined,
  shell: Host,
): Promise<KubecredError | undefined> {
  const known = { sources: agent.sources, exports: [...agent.exports, locateAgent(shell).blocked] };
  const existing = (paths: readonly string[]): string[] => [
    ...new Set(paths.filter((path) => existsSync(path)).map(realPath)),
  ];
  const isFollowed = (paths: readonly string[]): boolean =>
    existing(paths).length === 0 || existing(paths).join() === existing(agent.sources).join();
  // A shell's start-up file comes here, so the usual case parses nothing.
  const { paths } = locateKubeconfig(kubeconfig, shell);
  if (isFollowed(paths.flatMap((path) => (known.exports.includes(path) ? agent.sources : path)))) return undefined;
  const named = (await resolveSources(kubeconfig, shell, known).catch(() => undefined))?.sources ?? paths;
  if (isFollowed(named)) return undefined;
  const summary = `the agent does not follow this shell's ${listNames(named.filter((path) => existsSync(path)))}`;
  return new KubecredError('agent-sources-differ', summary, {
    evidence: [`It follows ${listNames(agent.sources)}`],
    fix: "To serve this shell's files instead:\n  kubecred agent stop; kubecred agent start",
  });
}

/** The ways in which the agent would not do what the user of this shell expects. */
export async function loadWarnings(
  agent: Description,
  kubeconfig: string | undefined,
  shell: Host,
): Promise<KubecredError[]> {
  const differs = await compareSources(agent, kubeconfig, shell);
  return [...(differs ? [differs] : []), ...(agent.version === VERSION ? [] : [versionMismatchError()])];
}
