// What kubecred's own commands do about a kubeconfig that the agent gave to a shell.
import { isDeepStrictEqual } from 'node:util';
import { ignoring, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { readPrivate } from '../../core/private-folder.js';
import { listNames } from '../../core/text.js';
import { loadOriginals } from '../sources.js';
import { loadBlockedPaths } from './blocked.js';
import { positionOf } from './choices.js';
import { sourcesChangedAt } from './content.js';
import { findAgent, notRunningError } from './control-client.js';
import { changedAt, parseExport } from './export-file.js';
import { isDormant, isMainFile } from './source-sets.js';
import { loadState, locateAgent } from './state.js';

export function blockedError(): KubecredError {
  return new KubecredError('agent-shell-blocked', 'this shell has no login, since an attempt to limit it failed', {
    fix: 'Apply "kubecred agent env" again with those limits, or with --unset to go on without them.',
  });
}

/**
 * The file follows the sources a moment late, or not at all while the agent is stopped. A command that goes on to the
 * real login, or that starts another, would stay on the context and namespace of before.
 */
export async function syncShellFile(file: string, host: Host): Promise<void> {
  const paths = locateAgent(host);
  const agent = await findAgent(paths).catch(ignoring('agent-version-mismatch'));
  if (await agent?.ask('sync', {})) return;
  const state = loadState(paths);
  if (!isMainFile(file, paths) || isDormant(file, state) || sourcesChangedAt(state.sources) < changedAt(file)) return;
  const written = parseExport(readPrivate(file), file);
  if (!written || isDeepStrictEqual(positionOf(written), positionOf(await loadOriginals(state.sources)))) return;
  throw notRunningError();
}

/** Throws if the agent does not serve the file. kubectl can say only that it does not work. */
export function checkShellFile(file: string, host: Host): void {
  const paths = locateAgent(host);
  if (loadBlockedPaths(file, paths)) throw blockedError();
  const state = loadState(paths);
  if (!isDormant(file, state)) return;
  throw new KubecredError('agent-sources-differ', "the agent was started again with other files than this shell's", {
    evidence: [`It follows ${listNames(state.sources)}`],
    fix: 'Apply "kubecred agent env --unset" to use your own kubeconfig. Or have the agent serve this shell again:\n  kubecred agent stop; kubecred agent start',
  });
}
