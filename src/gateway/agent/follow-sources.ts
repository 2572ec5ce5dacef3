import { existsSync, statSync, watch } from 'node:fs';
import { basename, delimiter, dirname } from 'node:path';
import { amend, KubecredError, systemCode, toKubecredError, usageError } from '../../core/error.js';
import { ifPossible, realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { sleep } from '../../core/wait.js';
import { type Kubeconfig, loadKubeconfig, notFoundError } from '../../kubeconfig/load.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { loadOriginals, originalPaths } from '../sources.js';
import { ownFiles } from './source-sets.js';
import { type AgentState, locateAgent } from './state.js';

// Editors and kubectl empty a file before they fill it.
const SETTLE_MS = 100;
const MAX_SETTLES = 20;
// For this long, what was read before stays in use while a source is empty, absent or broken.
const GRACE_MS = 5000;

export function refusePipes(kubeconfig: string | undefined, host: Host): void {
  if (!locateKubeconfig(kubeconfig, host).paths.some((path) => signatureOf(path) === 'pipe')) return;
  throw usageError(
    'the agent follows its kubeconfigs, so one cannot be a pipe',
    'Save it to a file, or use kubecred run.',
  );
}

/** The files for an agent to serve. Its own kubeconfigs are replaced by their sources. */
export async function resolveSources(
  kubeconfig: string | undefined,
  host: Host,
  state: AgentState,
): Promise<{ readonly sources: string[]; readonly parsed: KubeconfigFile[] }> {
  refusePipes(kubeconfig, host);
  const own = (files: readonly string[]): string[] => ownFiles(files, state, locateAgent(host));
  const named = locateKubeconfig(kubeconfig, host).paths;
  const KUBECONFIG = own(named).join(delimiter);
  const config =
    KUBECONFIG === named.join(delimiter)
      ? await loadKubeconfig({ kubeconfig }, host)
      : await loadKubeconfig({}, { ...host, env: { ...host.env, KUBECONFIG } });
  if (config.files.length === 0) throw notFoundError(config.location);
  return { sources: own(originalPaths(config)), parsed: [...config.files] };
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
  /** Whether `refresh` has anything to do. It costs one stat for each file. */
  isStale(): boolean;
  /** Resolves once every edit so far has been applied. */
  refresh(): Promise<void>;
  /** Why the last edit was not applied. */
  problem(): KubecredError | undefined;
  /** The same, once it has lasted too long for any request to pass. */
  refusal(): KubecredError | undefined;
}

/** `command > ~/.kube/config` leaves the file empty for as long as the command takes, and for good if it fails. */
function emptiedError(file: string): KubecredError {
  const exists = existsSync(file);
  const summary = exists ? 'the kubeconfig has become empty' : 'the kubeconfig has disappeared';
  return new KubecredError(exists ? 'kubeconfig-empty' : 'kubeconfig-not-found', summary, {
    origin: { file },
    fix: 'If a command was meant to write it, look at why that failed. To serve other files:\n  kubecred agent restart',
  });
}

function filesWithContent({ files }: Kubeconfig): string[] {
  return files.filter(({ document }) => (document.value ?? undefined) !== undefined).map(({ file }) => file);
}

/** Then it is not a file that its writer has yet to finish. */
function keepsEveryEntry(before: Kubeconfig, after: Kubeconfig): boolean {
  const kinds = ['clusters', 'users', 'contexts'] as const;
  return kinds.every((kind) => [...before[kind].keys()].every((name) => after[kind].has(name)));
}

/** Applies the sources once, which has to succeed, and then whenever `refresh` finds them changed. */
export async function followSources(
  sources: readonly string[],
  apply: (config: Kubeconfig) => Promise<void>,
  parsed: KubeconfigFile[],
): Promise<SourceFollower> {
  const look = (): string => sources.map(signatureOf).join();
  let seen = look();
  // The list is emptied, or the caller's options would keep these versions in memory.
  let applied = await loadOriginals(sources, parsed.splice(0));
  await apply(applied);
  let failed: { readonly error: KubecredError; readonly since: number; readonly isLate: boolean } | undefined;
  let reloading: Promise<void> | undefined;
  const isLate = (): boolean => failed !== undefined && performance.now() - failed.since > GRACE_MS;

  const readSettled = async (): Promise<Kubeconfig> => {
    const before = (seen = look());
    const first = await loadOriginals(sources).catch(() => undefined);
    if (first && seen === look() && keepsEveryEntry(applied, first)) return first;
    for (let round = 0; round === 0 || (round < MAX_SETTLES && seen !== look()); round++) {
      seen = look();
      await sleep(SETTLE_MS);
    }
    return first && before === look() ? first : loadOriginals(sources);
  };
  const reload = async (): Promise<void> => {
    const wasLate = isLate();
    try {
      const config = await readSettled();
      const lost = filesWithContent(applied).find((file) => !filesWithContent(config).includes(file));
      // With no context left in its kubeconfig, kubectl would try localhost, and nobody would say why.
      if (lost && (!wasLate || config.contexts.size === 0)) throw emptiedError(lost);
      await apply(config);
      [applied, failed] = [config, undefined];
    } catch (error) {
      failed = { error: toKubecredError(error), since: failed?.since ?? performance.now(), isLate: wasLate };
    }
  };
  const hasChanged = (): boolean => seen !== look() || (failed?.isLate === false && isLate());
  return {
    isStale: () => reloading !== undefined || hasChanged(),
    async refresh() {
      await reloading;
      if (!reloading && hasChanged()) reloading = reload().finally(() => (reloading = undefined));
      await reloading;
    },
    problem: () => failed && amend(failed.error, { evidence: ['The agent refuses requests once this has lasted 5s'] }),
    refusal: () => (isLate() ? failed?.error : undefined),
  };
}

/** Calls back soon after one of the files or its lock changes, where the system reports that. Returns a function that stops. */
export function watchFiles(files: readonly string[], onChange: () => void): () => void {
  const paths = [...new Set([...files, ...files.map(realPath)])];
  const names = new Set(paths.flatMap((path) => [basename(path), `${basename(path)}.lock`]));
  const watchers = [...new Set(paths.map(dirname))].map((folder) =>
    ifPossible(() => watch(folder, (_event, name) => names.has(name ?? '') && onChange()).on('error', () => {})),
  );
  return () => watchers.forEach((watcher) => watcher?.close());
}
