// kubectl reads a kubeconfig before it takes the lock. If the agent writes in between, kubectl undoes the agent's edits
// along with its own change. With no agent they would have been there before it started, so they are written again.
import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { ifPossible } from '../../core/files.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { loadOriginals } from '../sources.js';
import { editSources, type SourceEdits } from './source-edit.js';

interface Stamp {
  readonly inode?: bigint;
  readonly folder?: bigint;
}

function stampOf(file: string): Stamp {
  const [own, folder] = [file, dirname(file)].map((path) => ifPossible(() => statSync(path, { bigint: true })));
  return { inode: own?.ino, folder: folder?.mtimeNs };
}

/** kubectl writes in place, and its lock changes the folder. `cp` and the clouds' CLIs leave the folder as it is. */
function wasLocked(before: Stamp | undefined, after: Stamp): boolean {
  return before?.inode === after.inode && before?.folder !== after.folder;
}

function placesOf({ entries, current }: SourceEdits): unknown {
  return [current, entries.map(({ kind, name }) => `${kind} ${name}`).sort()];
}

/**
 * Call it just after `written` was written, and its result when a source has changed again at once. `plan` gives what
 * is missing from a later version, or nothing if that version has no change of its own.
 */
export function prepareRewrite(
  sources: readonly string[],
  written: SourceEdits,
  plan: (later: Kubeconfig) => SourceEdits | undefined,
): () => Promise<void> {
  const stamps = sources.map(stampOf);
  return async () => {
    if (!sources.some((file, index) => wasLocked(stamps[index], stampOf(file)))) return;
    const later = await loadOriginals(sources);
    const missing = plan(later);
    // A writer that kept some of the edits had read them, and changed the rest on purpose.
    if (missing && isDeepStrictEqual(placesOf(missing), placesOf(written))) await editSources(later, missing);
  };
}
