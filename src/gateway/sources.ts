import { delimiter } from 'node:path';
import { envOf, type Host } from '../core/host.js';
import { type Kubeconfig, loadKubeconfigFile } from '../kubeconfig/load.js';
import { mergeKubeconfigs } from '../kubeconfig/merge.js';
import type { KubeconfigFile } from '../kubeconfig/parse.js';
import { ENTRY_PREFIX } from './contexts.js';
import { isDerived, parseMarker } from '../kubeconfig/marker.js';

/** The paths of `config`, with what kubecred derived replaced by the files that it was derived from. */
export function originalPaths({ location, files }: Pick<Kubeconfig, 'location' | 'files'>): string[] {
  const expanded = location.paths.flatMap((path) => {
    const clusters = [...(files.find(({ file }) => file === path)?.clusters.values() ?? [])];
    const markers = clusters.flatMap((cluster) => parseMarker(cluster) ?? []);
    const isWhollyDerived = markers.length > 0 && markers.length === clusters.length;
    return [...(isWhollyDerived ? [] : [path]), ...markers.flatMap(({ sources }) => sources)];
  });
  return [...new Set(expanded)];
}

function without<Value>(map: ReadonlyMap<string, Value>, drops: (value: Value) => boolean): Map<string, Value> {
  return new Map([...map].filter(([, value]) => !drops(value)));
}

/** Merges `paths` as if no gateway's entries had ever been copied into them. */
export async function loadOriginals(paths: readonly string[]): Promise<Kubeconfig> {
  const files: KubeconfigFile[] = [];
  for (const path of paths) {
    const file = await loadKubeconfigFile(path);
    if (file) files.push(file);
  }
  const derived = new Set(
    files.flatMap(({ clusters }) => [...clusters.values()].filter(isDerived)).map(({ name }) => name),
  );
  const cleaned = files.map((file) => ({
    ...file,
    clusters: without(file.clusters, isDerived),
    contexts: without(
      file.contexts,
      ({ fields }) => derived.has(fields.cluster) || fields.cluster.startsWith(ENTRY_PREFIX),
    ),
  }));
  return { ...mergeKubeconfigs(cleaned), location: { source: 'KUBECONFIG', paths } };
}

/** The environment for plugins. One that calls kubectl must not be led back into the gateway that waits for it. */
export function pluginEnv(host: Host, config: Kubeconfig, originals: readonly string[]): Host['env'] {
  const wasDerived = config.location.paths.join() !== originals.join() && envOf(host, 'KUBECONFIG');
  return wasDerived ? { ...host.env, KUBECONFIG: originals.join(delimiter) } : host.env;
}
