// From a kubeconfig that leads to a gateway, back to the user's own. Only what needs the real login does this:
// `run --files`, a login at the terminal, and the commands that read or change the user's entries.
import { delimiter } from 'node:path';
import { KubecredError } from '../core/error.js';
import { envOf, type Host } from '../core/host.js';
import { quote } from '../core/text.js';
import { type Kubeconfig, readKubeconfigBytes } from '../kubeconfig/load.js';
import { mergeKubeconfigs } from '../kubeconfig/merge.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../kubeconfig/parse.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { Target, TargetOptions } from '../kubeconfig/target.js';
import {
  ENTRY_PREFIX,
  findGateway,
  type GatewayEntry,
  isDerived,
  isPlaceholder,
  parseMarker,
} from '../kubeconfig/marker.js';

/** The paths of `config`, with what kubecred derived replaced by the files that it was derived from. */
export function originalPaths({ location, files }: Pick<Kubeconfig, 'location' | 'files'>): string[] {
  const expanded = location.paths.flatMap((path) => {
    const clusters = [...(files.find(({ file }) => file === path)?.clusters.values() ?? [])].filter(
      (cluster) => !isPlaceholder(cluster),
    );
    const markers = clusters.flatMap((cluster) => parseMarker(cluster) ?? []);
    const isWhollyDerived = markers.length > 0 && markers.length === clusters.length;
    return [...(isWhollyDerived ? [] : [path]), ...markers.flatMap(({ sources }) => sources)];
  });
  return [...new Set(expanded)];
}

function without<Value>(map: ReadonlyMap<string, Value>, drops: (value: Value) => boolean): Map<string, Value> {
  return new Map([...map].filter(([, value]) => !drops(value)));
}

/** Merges `paths` as if no gateway's entries had ever been copied into them. `known` files are not parsed again. */
export async function loadOriginals(
  paths: readonly string[],
  known: readonly KubeconfigFile[] = [],
): Promise<Kubeconfig> {
  const files: KubeconfigFile[] = [];
  for (const path of paths) {
    const bytes = await readKubeconfigBytes(path);
    const isSame = ({ file, document }: KubeconfigFile): boolean =>
      file === path && document.text + document.rest === bytes?.toString();
    if (bytes) files.push(known.find(isSame) ?? parseKubeconfigBytes(bytes, path));
  }
  const derived = new Set(
    files.flatMap(({ clusters }) => [...clusters.values()].filter(isDerived)).map(({ name }) => name),
  );
  const cleaned = files.map((file) => ({
    ...file,
    clusters: without(file.clusters, (cluster) => isDerived(cluster) || isPlaceholder(cluster)),
    users: without(file.users, isPlaceholder),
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

export interface Original {
  readonly config: Kubeconfig;
  readonly target: Target;
  /** The one for its login. */
  readonly host: Host;
}

function noOriginalError({ context, cluster }: GatewayEntry, reason: string): KubecredError {
  return new KubecredError(
    'gateway-marker-invalid',
    `the context ${quote(context)} leads to a gateway, and ${reason}`,
    {
      origin: { file: cluster.file },
      fix: 'Use another shell, or name the original kubeconfig with --kubeconfig and give any connection flags to this command.',
    },
  );
}

/**
 * The selected context or, if that leads to a gateway, the one behind it. Behind a gateway whose flags changed or
 * limited the login there may be a stronger identity, so that is refused unless the caller gives nothing of it away.
 */
export async function resolveOriginal(
  config: Kubeconfig,
  options: TargetOptions,
  shell: Host,
  { allowsLimited = false, load = loadOriginals } = {},
): Promise<Original> {
  const gateway = findGateway(config, options);
  if (!gateway) return { config, target: resolveTarget(config, options, shell), host: shell };
  const { marker, context } = gateway;
  if (marker.overridden && !allowsLimited)
    throw noOriginalError(gateway, 'flags of the outer run changed its login, or it has limits');
  const originals = await load(marker.sources);
  if (!originals.contexts.has(context)) throw noOriginalError(gateway, 'its original is gone');
  const host = { ...shell, env: pluginEnv(shell, config, marker.sources) };
  const namespace =
    options.namespace || config.contexts.get(options.context || config.currentContext)?.fields.namespace;
  return {
    config: originals,
    target: resolveTarget(originals, { ...options, context, cluster: undefined, namespace }, host),
    host,
  };
}
