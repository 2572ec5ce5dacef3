import { delimiter } from 'node:path';
import { KubecredError } from '../core/error.js';
import { envOf, type Host } from '../core/host.js';
import { quote } from '../core/text.js';
import { type Kubeconfig, loadKubeconfig, loadKubeconfigFile } from '../kubeconfig/load.js';
import { mergeKubeconfigs } from '../kubeconfig/merge.js';
import type { KubeconfigFile } from '../kubeconfig/parse.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { Target, TargetOptions } from '../kubeconfig/target.js';
import { ENTRY_PREFIX, isDerived, parseMarker } from '../kubeconfig/marker.js';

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
export function pluginEnv(host: Host, config: Pick<Kubeconfig, 'location'>, originals: readonly string[]): Host['env'] {
  const wasDerived = config.location.paths.join() !== originals.join() && envOf(host, 'KUBECONFIG');
  return wasDerived ? { ...host.env, KUBECONFIG: originals.join(delimiter) } : host.env;
}

/** What kubectl would use or, if that is a gateway, the context behind it. The host is the one for its login. */
export async function loadOriginalTarget(options: TargetOptions, shell: Host): Promise<{ target: Target; host: Host }> {
  const config = await loadKubeconfig(options, shell);
  const target = resolveTarget(config, options, shell);
  const cluster = config.clusters.get(target.cluster);
  const marker = cluster && parseMarker(cluster);
  if (!marker) return { target, host: shell };
  // The original may be a stronger identity than the one that this shell was given.
  if (marker.overridden) {
    const summary = `the context ${quote(target.context)} leads to a gateway whose flags changed or limited its login`;
    throw new KubecredError('gateway-marker-invalid', summary, {
      origin: { file: cluster.file },
      fix: 'Use another shell, or name the original kubeconfig with --kubeconfig.',
    });
  }
  const host = { ...shell, env: pluginEnv(shell, config, marker.sources) };
  const context = cluster.name.slice(ENTRY_PREFIX.length);
  const chosen = { ...options, context, cluster: undefined, namespace: target.namespace };
  return { target: resolveTarget(await loadOriginals(marker.sources), chosen, host), host };
}
