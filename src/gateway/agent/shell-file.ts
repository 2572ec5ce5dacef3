// kubectl can say only that such a kubeconfig does not work. kubecred's commands say why.
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { listNames } from '../../core/text.js';
import { loadBlockedPaths } from './blocked.js';
import { isDormant } from './source-sets.js';
import { loadState, locateAgent } from './state.js';

export function blockedError(): KubecredError {
  return new KubecredError('agent-shell-blocked', 'this shell has no login, since an attempt to limit it failed', {
    fix: 'Apply "kubecred agent env" again with those limits, or with --unset to go on without them.',
  });
}

/** Throws if the file is one that the agent gave to a shell, and does not serve. */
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
