// What this process can tell of the gateway that its shell points at.
import { KubecredError } from '../core/error.js';
import { isFile } from '../core/files.js';
import type { Host } from '../core/host.js';
import { loadKubeconfigFile } from '../kubeconfig/load.js';
import { locateKubeconfig } from '../kubeconfig/locate.js';
import { parseMarker } from '../kubeconfig/marker.js';
import { isInAgentFolder, isMainFile } from './agent/source-sets.js';
import { locateAgent } from './agent/state.js';
import { findEnclosingRun } from './run/inside.js';

/** The kubeconfig of the agent that limits this shell, or that did until it was revoked. */
export function findLimitedFile(host: Host): string | undefined {
  const paths = locateAgent(host);
  return locateKubeconfig(undefined, host).paths.find(
    (path) => isInAgentFolder(path, paths) && !isMainFile(path, paths),
  );
}

/** It looks at the shell's kubeconfigs, that of an enclosing run, and that of the flag. */
export async function examineShell(
  kubeconfig: string | undefined,
  host: Host,
): Promise<{ readonly usesGateway: boolean; readonly isLimited: boolean }> {
  const named = [undefined, kubeconfig].flatMap((flag) => locateKubeconfig(flag, host).paths);
  // A pipe cannot be read twice.
  const paths = [...new Set([...named, findEnclosingRun(host) ?? ''])].filter(isFile);
  const files = await Promise.all(paths.map((path) => loadKubeconfigFile(path).catch(() => undefined)));
  const markers = files.flatMap((file) =>
    [...(file?.clusters.values() ?? [])].flatMap((each) => parseMarker(each) ?? []),
  );
  const isLimited = findLimitedFile(host) !== undefined || markers.some(({ overridden }) => overridden);
  return { usesGateway: isLimited || markers.length > 0, isLimited };
}

/** For a command that changes the user's own kubeconfig or stored logins. `action` is such as "renew a login". */
export async function refuseLimitedShell(action: string, kubeconfig: string | undefined, host: Host): Promise<void> {
  if (!(await examineShell(kubeconfig, host)).isLimited) return;
  throw new KubecredError('policy-denied', `you are not allowed to ${action} from here`, {
    evidence: ['This shell or its kubecred run has limits, or flags that change its login'],
    fix: 'Use a shell with no limits.',
  });
}
