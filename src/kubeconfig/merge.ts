import type { Origin } from '../core/error.js';
import type { KubeconfigFile } from './parse.js';

export interface MergedKubeconfig extends Pick<KubeconfigFile, 'currentContext' | 'clusters' | 'users' | 'contexts'> {
  /** The files that exist, in order of precedence. */
  readonly files: readonly KubeconfigFile[];
  readonly currentContextOrigin?: Origin;
}

function firstOfEachName<Value>(maps: readonly ReadonlyMap<string, Value>[]): Map<string, Value> {
  const merged = new Map<string, Value>();
  for (const map of maps) {
    for (const [name, value] of map) if (!merged.has(name)) merged.set(name, value);
  }
  return merged;
}

/** The earliest file that defines a name supplies the whole entry. Fields are never blended. */
export function mergeKubeconfigs(files: readonly KubeconfigFile[]): MergedKubeconfig {
  const chooser = files.find((file) => file.currentContext !== '');
  return {
    files,
    currentContext: chooser?.currentContext ?? '',
    currentContextOrigin: chooser && { file: chooser.file, line: chooser.document.lineOf(['current-context']) },
    clusters: firstOfEachName(files.map((file) => file.clusters)),
    users: firstOfEachName(files.map((file) => file.users)),
    contexts: firstOfEachName(files.map((file) => file.contexts)),
  };
}
