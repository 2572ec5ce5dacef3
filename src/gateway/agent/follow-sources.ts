import { statSync } from 'node:fs';
import { delimiter } from 'node:path';
import { type KubecredError, systemCode, toKubecredError, usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { sleep } from '../../core/wait.js';
import { type Kubeconfig, loadKubeconfig, notFoundError } from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { loadOriginals, originalPaths } from '../sources.js';
import type { AgentPaths, AgentState } from './state.js';

// Editors and kubectl empty a file before they fill it.
const SETTLE_MS = 100;
const MAX_SETTLES = 20;

/** The files for an agent to serve. Its own kubeconfigs are replaced by their sources. */
export async function resolveSources(
  kubeconfig: string | undefined,
  host: Host,
  paths: AgentPaths,
  state: Pick<AgentState, 'sources'> & { readonly exports: readonly { readonly file: string }[] },
): Promise<string[]> {
  const own = new Set([paths.kubeconfig, ...state.exports.map(({ file }) => file)]);
  const named = locateKubeconfig(kubeconfig, host).paths;
  const KUBECONFIG = named.flatMap((path) => (own.has(path) ? state.sources : path)).join(delimiter);
  if (named.some((path) => signatureOf(path) === 'pipe')) {
    throw usageError(
      'the agent follows its kubeconfigs, so one cannot be a pipe',
      'Save it to a file, or use kubecred run.',
    );
  }
  const config = named.some((path) => own.has(path))
    ? await loadKubeconfig({}, { ...host, env: { ...host.env, KUBECONFIG } })
    : await loadKubeconfig({ kubeconfig }, host);
  if (config.files.length === 0) throw notFoundError(config.location);
  return originalPaths(config).filter((path) => !own.has(path));
}

function signatureOf(path: string): string {
  try {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    if (stats?.isFIFO()) return 'pipe';
    return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}` : 'none';
  } catch (error) {
    return systemCode(error) ?? 'error';
  }
}

export interface SourceFollower {
  /** Resolves once every edit so far has been applied. With none, it costs one stat for each file. */
  refresh(): Promise<void>;
  /** Why the last edit was not applied. What was there before stays in use. */
  problem(): KubecredError | undefined;
}

/** Applies the sources once, which has to succeed, and then whenever `refresh` finds them changed. */
export async function followSources(
  sources: readonly string[],
  apply: (config: Kubeconfig) => Promise<void>,
): Promise<SourceFollower> {
  const look = (): string => sources.map(signatureOf).join();
  let applied = look();
  let problem: KubecredError | undefined;
  let reloading: Promise<void> | undefined;
  await apply(await loadOriginals(sources));

  const reload = async (): Promise<void> => {
    for (let round = 0; round < MAX_SETTLES && applied !== look(); round++) {
      applied = look();
      await sleep(SETTLE_MS);
    }
    try {
      await apply(await loadOriginals(sources));
      problem = undefined;
    } catch (error) {
      problem = toKubecredError(error);
    }
  };
  return {
    async refresh() {
      await reloading;
      if (!reloading && applied !== look()) reloading = reload().finally(() => (reloading = undefined));
      await reloading;
    },
    problem: () => problem,
  };
}
