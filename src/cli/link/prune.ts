import { KubecredError } from '../../core/error.js';
import type { Cluster } from '../../kube/objects.js';
import { planRemoval, type Removal } from '../../link/admin/remove.js';
import { formatLinkRef } from '../../link/names.js';
import type { LinkSpec } from '../../link/spec.js';
import { type LinkSource, listSources, loadSource, specOf } from '../../link/store.js';
import { print, noteWarning } from '../output.js';
import { failAlone, type NamespaceFlags, type Remotes } from './clusters.js';
import { describeChange, formatLinkChanges } from './render.js';

export interface PruneFlags extends NamespaceFlags {
  readonly selector?: string;
  readonly keepRemote?: boolean;
}

export interface Pruning {
  readonly source: LinkSource;
  /** Absent if it is gone. */
  readonly remote?: Cluster;
  readonly removal: Removal;
}

/** The links that are in the namespaces of the files, and not in the files. */
export async function planPruning(
  controlPlane: Cluster,
  remotes: Remotes,
  links: readonly LinkSpec[],
  { controllerNamespace, selector, keepRemote }: PruneFlags,
): Promise<Pruning[]> {
  const declared = new Set(links.map(formatLinkRef));
  const namespaces = links.length > 0 ? [...new Set(links.map(({ namespace }) => namespace))] : [controllerNamespace];
  const selected = (await Promise.all(namespaces.map((one) => listSources(controlPlane, one, selector)))).flat();
  const plan = async (partial: LinkSource): Promise<Pruning | undefined> => {
    const source = await loadSource(controlPlane, partial);
    // A record's labels count only once its Link is gone.
    if (source.resource && !partial.resource) return undefined;
    try {
      const remote = await remotes.of(() => specOf(source));
      return { source, remote, removal: await planRemoval(controlPlane, remote, source) };
    } catch (error) {
      // A remote that answers is not gone.
      if (!keepRemote || !(error instanceof KubecredError)) throw error;
      if (error.status || error.code === 'forbidden' || error.code.startsWith('link-')) throw error;
      const removal = await planRemoval(controlPlane, undefined, source);
      const skipped = `The remote of ${source.name} is skipped: ${error.message}`;
      return { source, removal: { ...removal, warnings: [skipped, ...removal.warnings] } };
    }
  };
  const prunings: Pruning[] = [];
  for (const source of selected.filter((one) => !declared.has(formatLinkRef(one)))) {
    const pruning = await plan(source).catch(failAlone(controlPlane, source.name));
    if (pruning) prunings.push(pruning);
  }
  return prunings;
}

export function printPruning({ source, removal }: Pruning): void {
  const lines = (objects: Removal['remote']): string[] =>
    objects.map((object) => describeChange({ action: 'delete', object }));
  const changes = formatLinkChanges(lines(removal.remote), lines(removal.controlPlane));
  print([`Link ${source.name} is not in the files`, ...changes].join('\n'));
  removal.warnings.forEach(noteWarning);
}
