// A kubeconfig of the agent stands for the sources that it was made from. An agent that starts with other sources gives
// shells another file, so that a shell which still has the old one fails, and never moves to another cluster.
import { existsSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { realPath } from '../../core/files.js';
import { digestOf } from './baselines.js';
import { loadBlockedPaths } from './blocked.js';
import { limitsOf } from './limits.js';
import { type AgentPaths, type AgentState, locateShellFiles, type SourceSet } from './state.js';

const FOLDER_PREFIX = 'sources-';

/** The files that kubectl would find among these, in its order. */
export function existingFiles(paths: readonly string[]): string[] {
  return [...new Set(paths.filter((path) => existsSync(path)).map(realPath))];
}

export function isSameFiles(first: readonly string[], second: readonly string[]): boolean {
  return existingFiles(first).join() === existingFiles(second).join();
}

export function isInAgentFolder(file: string, { folder }: AgentPaths): boolean {
  return file.startsWith(folder + sep);
}

/** Whether it is a kubeconfig for shells with no limits. */
export function isMainFile(file: string, paths: AgentPaths): boolean {
  const folder = dirname(file);
  return (
    isInAgentFolder(file, paths) &&
    basename(file) === 'config' &&
    (folder === paths.folder || basename(folder).startsWith(FOLDER_PREFIX))
  );
}

export function findSourceSet(file: string, state: AgentState): SourceSet | undefined {
  return [state, ...state.dormant].find(({ exports }) => exports.some((each) => each.file === file));
}

/** Whether the agent last started with other sources than this kubeconfig's. */
export function isDormant(file: string, state: AgentState): boolean {
  return (findSourceSet(file, state) ?? state) !== state;
}

/** Replaces each kubeconfig that the agent gave out with the user's own files that it stands for. */
export function ownFiles(named: readonly string[], state: AgentState, paths: AgentPaths): string[] {
  const expand = (file: string): string[] =>
    findSourceSet(file, state)?.sources ?? (isInAgentFolder(file, paths) ? state.sources : [file]);
  return [...new Set(named.flatMap((file) => loadBlockedPaths(file, paths) ?? file).flatMap(expand))];
}

/**
 * The state and the paths for an agent that starts with `sources`. The shells' kubeconfigs of other sources work again
 * when the agent returns to those. An app's is revoked, and keeps its limits.
 */
export function selectSourceSet(
  state: AgentState,
  sources: readonly string[],
  paths: AgentPaths,
): { state: AgentState; paths: AgentPaths } {
  const sets = [state, ...state.dormant].filter(({ exports }) => exports.length > 0);
  const chosen = sets.find((set) => isSameFiles(set.sources, sources));
  const others = sets.filter((set) => set !== chosen);
  const left = others.flatMap(({ exports }) => exports);
  const main = chosen?.exports.find(({ file }) => isMainFile(file, paths))?.file;
  const isTaken = left.some(({ file }) => file === paths.kubeconfig);
  const fresh = isTaken ? join(paths.folder, FOLDER_PREFIX + digestOf(sources.join())) : paths.folder;
  const apps = left.filter(({ kind }) => kind === 'app').map((app) => ({ file: app.file, ...limitsOf(app) }));
  return {
    state: {
      ...state,
      exports: chosen?.exports ?? [],
      revoked: [...state.revoked, ...apps],
      dormant: others.map((set) => ({
        sources: set.sources,
        exports: set.exports.filter(({ kind }) => kind === 'shell'),
      })),
    },
    paths: { ...paths, ...locateShellFiles(main ? dirname(main) : fresh) },
  };
}
