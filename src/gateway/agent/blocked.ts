// A kubeconfig with no login, for a shell that asked for limits and could not get them. It records the kubeconfigs that
// the shell had, so that the next attempt, or a return to the user's own, starts from the same cluster and limits.
import { basename, dirname, join } from 'node:path';
import * as v from 'valibot';
import { ensurePrivateFolder, readPrivate, writePrivate } from '../../core/private-folder.js';
import { digestOf } from './baselines.js';
import { listAt } from './entries.js';
import { parseExport } from './export-file.js';
import type { AgentPaths } from './state.js';

const PREFIX = 'blocked-';
const EXTENSION = 'kubecred/previous';
const previousSchema = v.object({ version: v.literal(1), paths: v.array(v.string()) });

export function locateBlocked(previous: readonly string[], { folder }: AgentPaths): string {
  return join(folder, PREFIX + digestOf(JSON.stringify(previous)));
}

/** It names a context, or kubectl would try localhost or a pod's own account. */
export function saveBlocked(previous: readonly string[], paths: AgentPaths): void {
  for (const each of [paths.stateFolder, paths.folder]) ensurePrivateFolder(each);
  const extensions = [{ name: EXTENSION, extension: { version: 1, paths: previous } }];
  const config = { apiVersion: 'v1', kind: 'Config', 'current-context': 'kubecred-agent-env-failed', extensions };
  writePrivate(locateBlocked(previous, paths), JSON.stringify(config));
}

/** What the shell had before. Nothing for any other file. */
export function loadBlockedPaths(file: string, { folder }: AgentPaths): string[] | undefined {
  if (dirname(file) !== folder || !basename(file).startsWith(PREFIX)) return undefined;
  const extensions = listAt(parseExport(readPrivate(file), file)?.document.value, 'extensions');
  const previous = extensions.find(({ name }) => name === EXTENSION)?.extension;
  return v.is(previousSchema, previous) ? previous.paths : undefined;
}
