import { existsSync } from 'node:fs';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { resolveSources } from './follow-sources.js';
import { type Description, versionMismatchError } from './protocol.js';
import { locateAgent } from './state.js';

function sourcesWarning(unread: readonly string[], { sources }: Description): KubecredError {
  return new KubecredError('agent-sources-differ', `the agent does not follow this shell's ${listNames(unread)}`, {
    evidence: [`It follows ${listNames(sources)}`],
    fix: "To serve this shell's files instead:\n  kubecred agent stop; kubecred agent start",
  });
}

/** The ways in which the agent would not do what the user of this shell expects. */
export async function loadWarnings(
  agent: Description,
  kubeconfig: string | undefined,
  shell: Host,
): Promise<KubecredError[]> {
  const known = { sources: agent.sources, exports: [...agent.exports, locateAgent(shell).blocked] };
  const isUnread = (path: string): boolean => !agent.sources.includes(path) && existsSync(path);
  // A shell's start-up file comes here, so the usual case parses nothing.
  const isUsual = locateKubeconfig(kubeconfig, shell).paths.every(
    (path) => known.exports.includes(path) || !isUnread(path),
  );
  const named = isUsual ? [] : await resolveSources(kubeconfig, shell, known).catch(() => []);
  const unread = named.filter(isUnread);
  return [
    ...(unread.length > 0 ? [sourcesWarning(unread, agent)] : []),
    ...(agent.version === VERSION ? [] : [versionMismatchError()]),
  ];
}
