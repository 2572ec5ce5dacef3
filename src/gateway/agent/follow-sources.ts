import { statSync } from 'node:fs';
import { delimiter } from 'node:path';
import { KubecredError, systemCode, toKubecredError, usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { sleep } from '../../core/wait.js';
import { type Kubeconfig, loadKubeconfig, notFoundError } from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { loadOriginals, originalPaths } from '../sources.js';

// Editors and kubectl empty a file before they fill it.
const SETTLE_MS = 100;
const MAX_SETTLES = 20;
// Others remove it first. A file that stays away was removed on purpose.
const GONE_AFTER_MS = 5000;

export function refusePipes(kubeconfig: string | undefined, host: Host): void {
  if (!locateKubeconfig(kubeconfig, host).paths.some((path) => signatureOf(path) === 'pipe')) return;
  throw usageError(
    'the agent follows its kubeconfigs, so one cannot be a pipe',
    'Save it to a file, or use kubecred run.',
  );
}

/** The files for an agent to serve. Its own kubeconfigs, `known.exports`, are replaced by their sources. */
export async function resolveSources(
  kubeconfig: string | undefined,
  host: Host,
  known: { readonly sources: readonly string[]; readonly exports: readonly string[] },
): Promise<string[]> {
  refusePipes(kubeconfig, host);
  const own = new Set(known.exports);
  const named = locateKubeconfig(kubeconfig, host).paths;
  const KUBECONFIG = named.flatMap((path) => (own.has(path) ? known.sources : path)).join(delimiter);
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

/** `command > ~/.kube/config` leaves the file empty for as long as the command takes, and for good if it fails. */
function emptiedError(file: string, exists: boolean): KubecredError {
  const summary = exists ? 'the kubeconfig has become empty' : 'the kubeconfig has disappeared';
  return new KubecredError(exists ? 'kubeconfig-empty' : 'kubeconfig-not-found', summary, {
    origin: { file },
    fix: 'If a command was meant to write it, look at why that failed. To stop serving its contexts:\n  kubecred agent restart',
  });
}

function filesWithContent({ files }: Kubeconfig): string[] {
  return files.filter(({ document }) => (document.value ?? undefined) !== undefined).map(({ file }) => file);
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
  let filled: string[] = [];
  let missingSince: number | undefined;

  const load = async (): Promise<void> => {
    const config = await loadOriginals(sources);
    const isGone = hasBeenMissing();
    const lost = filled.filter((file) => !filesWithContent(config).includes(file));
    const emptied = lost.find((path) => config.files.some(({ file }) => file === path));
    missingSince = lost.length > 0 && !emptied && !isGone ? (missingSince ?? performance.now()) : undefined;
    if (emptied || missingSince !== undefined) throw emptiedError(emptied ?? lost[0] ?? '', Boolean(emptied));
    await apply(config);
    filled = filesWithContent(config);
  };
  const hasBeenMissing = (): boolean => missingSince !== undefined && performance.now() - missingSince > GONE_AFTER_MS;
  await load();

  const reload = async (): Promise<void> => {
    for (let round = 0; round < MAX_SETTLES && applied !== look(); round++) {
      applied = look();
      await sleep(SETTLE_MS);
    }
    problem = await load().then(() => undefined, toKubecredError);
    // Another error must not make every request read the files again.
    if (hasBeenMissing()) missingSince = undefined;
  };
  return {
    async refresh() {
      await reloading;
      if (!reloading && (applied !== look() || hasBeenMissing()))
        reloading = reload().finally(() => (reloading = undefined));
      await reloading;
    },
    problem: () => problem,
  };
}
