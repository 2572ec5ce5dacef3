import { stat } from 'node:fs/promises';
import * as v from 'valibot';
import { isMapping } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import { type Kubeconfig, loadKubeconfigFile } from './load.js';
import type { Entry } from './parse.js';
import { type ClusterFields, GATEWAY_EXTENSION, type UserFields } from './schema.js';
import { inlinePem } from './settings.js';
import type { Endpoint, Target, TargetOptions } from './target.js';
import { toBase64 } from './write.js';
import { pemBlocks } from '../pki/certificates.js';

/** Starts the names of the clusters and users that lead to a gateway, which keeps them apart from anyone else's. */
export const ENTRY_PREFIX = 'kubecred:';

/** Is in each value of the sources' clusters and users in the agent's kubeconfig for shells. */
export const PLACEHOLDER = 'kubecred-keeps-this-value-in-your-own-kubeconfig';

export function isPlaceholder({ fields }: Entry<ClusterFields> | Entry<UserFields>): boolean {
  return ('server' in fields ? fields.server : fields.token).includes(PLACEHOLDER);
}

const markerSchema = v.object({
  version: v.literal(1),
  /** `run` lasts as long as one command. */
  by: v.picklist(['run', 'agent']),
  /** The kubeconfig files that the entry was derived from, in order of precedence. */
  sources: v.nullish(v.array(v.string()), []),
  /** Set if flags changed the server, the identity or its rights, so that the sources do not hold this login. */
  overridden: v.optional(v.boolean()),
  /** The cluster's name in the sources. */
  cluster: v.optional(v.string()),
  /** The gateway's own URL, if that is not on loopback. */
  gateway: v.optional(v.string()),
  /** Absent for a context that is too broken to have a server. */
  upstream: v.optional(
    v.object({
      server: v.string(),
      'certificate-authority': v.optional(v.string()),
      'certificate-authority-data': v.optional(v.string()),
      'tls-server-name': v.optional(v.string()),
      'insecure-skip-tls-verify': v.optional(v.boolean()),
      'proxy-url': v.optional(v.string()),
    }),
  ),
});

export type Marker = v.InferOutput<typeof markerSchema>;

/** The `extensions` of a cluster whose server is a gateway in front of `endpoint`. They hold no secret. */
export function markCluster(
  endpoint: Endpoint | undefined,
  {
    by,
    sources,
    overridden,
    cluster,
    gateway,
  }: Pick<Marker, 'by' | 'overridden' | 'cluster' | 'gateway'> & { readonly sources: readonly string[] },
): unknown[] {
  const ca = endpoint?.certificateAuthority;
  const proxy = endpoint?.proxyUrl && new URL(endpoint.proxyUrl.reveal());
  const upstream = endpoint && {
    server: endpoint.server,
    'certificate-authority': ca && 'file' in ca ? ca.file : undefined,
    // People paste a key beside its certificate.
    'certificate-authority-data':
      ca && 'data' in ca ? toBase64(pemBlocks(ca.data.reveal(), /^CERTIFICATE$/).join('')) : undefined,
    'tls-server-name': endpoint.tlsServerName,
    'insecure-skip-tls-verify': endpoint.insecure || undefined,
    'proxy-url': proxy && `${proxy.protocol}//${proxy.host}`,
  };
  const extension: Marker = {
    version: 1,
    by,
    sources: [...sources],
    overridden: overridden || undefined,
    cluster: cluster || undefined,
    gateway,
    upstream,
  };
  return [{ name: GATEWAY_EXTENSION, extension }];
}

/** The path is that of a context on the agent's shared port. */
export function isLoopbackGateway(server: string): boolean {
  return /^https:\/\/127\.0\.0\.1:\d+(?:\/kubecred\/\w+)?\/?$/.test(server);
}

/** Whether the cluster's server is a gateway. One that was pointed elsewhere by hand keeps its mark, and is not. */
export function isDerived({ fields: { server, extensions } }: Entry<ClusterFields>): boolean {
  const mark = extensions.find((item) => item?.name === GATEWAY_EXTENSION);
  return Boolean(
    mark && (isLoopbackGateway(server) || (isMapping(mark.extension) && mark.extension.gateway === server)),
  );
}

/** Returns nothing for an ordinary cluster. */
export function parseMarker(cluster: Entry<ClusterFields>): Marker | undefined {
  if (!isDerived(cluster)) return undefined;
  const parsed = v.safeParse(
    markerSchema,
    cluster.fields.extensions.find((item) => item?.name === GATEWAY_EXTENSION)?.extension,
  );
  if (parsed.success) return parsed.output;
  throw markerError(cluster);
}

/** The context behind a gateway's cluster or user. Nothing for anyone else's entry. */
export function contextBehind(name: string): string | undefined {
  return name.startsWith(ENTRY_PREFIX) ? name.slice(ENTRY_PREFIX.length) : undefined;
}

export interface GatewayEntry {
  readonly marker: Marker;
  readonly cluster: Entry<ClusterFields>;
  /** The name in the sources, which differs if the context was renamed or copied here. */
  readonly context: string;
}

/** The gateway that the selected context leads to, if it leads to one. */
export function findGateway(
  { contexts, clusters, currentContext }: Kubeconfig,
  options: Pick<TargetOptions, 'context' | 'cluster' | 'server'>,
): GatewayEntry | undefined {
  const name = options.context || currentContext;
  const cluster = clusters.get(options.cluster || (contexts.get(name)?.fields.cluster ?? ''));
  const marker = cluster && !options.server ? parseMarker(cluster) : undefined;
  return cluster && marker && { marker, cluster, context: contextBehind(cluster.name) ?? name };
}

function markerError(cluster: Entry<ClusterFields>): KubecredError {
  const summary = `the cluster ${quote(cluster.name)} is a kubecred gateway, and its real address cannot be read`;
  return new KubecredError('gateway-marker-invalid', summary, {
    origin: cluster.originOf('extensions'),
    fix: 'Name the original kubeconfig with --kubeconfig. If a newer kubecred wrote this one, upgrade.',
  });
}

/** The endpoint itself, or the API server behind it if `cluster` is a gateway. Nothing for a broken context's gateway. */
export function resolveUpstream(endpoint: Endpoint, cluster: Entry<ClusterFields> | undefined): Endpoint | undefined {
  // A server given by an option has no origin.
  const marker = cluster && endpoint.origin && parseMarker(cluster);
  if (!marker) return endpoint;
  const { upstream } = marker;
  if (!upstream) return undefined;
  const origin = cluster.originOf('extensions');
  const { 'certificate-authority': caFile, 'certificate-authority-data': caData, 'proxy-url': proxy } = upstream;
  return {
    server: upstream.server,
    certificateAuthority: caData ? inlinePem(caData, origin) : caFile ? { file: caFile, origin } : undefined,
    insecure: upstream['insecure-skip-tls-verify'] ?? false,
    tlsServerName: upstream['tls-server-name'],
    proxyUrl: proxy ? new Secret(proxy) : undefined,
    disableCompression: false,
    origin,
  };
}

/** A Target keeps no marker, so its cluster is read again. */
async function loadCluster({ endpoint, cluster }: Target): Promise<Entry<ClusterFields> | undefined> {
  const file = (isLoopbackGateway(endpoint.server) || cluster.startsWith(ENTRY_PREFIX)) && endpoint.origin?.file;
  // A pipe cannot be read twice.
  if (!file || !(await stat(file).catch(() => undefined))?.isFile()) return undefined;
  return (await loadKubeconfigFile(file))?.clusters.get(cluster);
}

/** The name that the user knows the target's cluster by, also when the target is a gateway. */
export async function loadClusterName(target: Target): Promise<string> {
  if (!target.cluster.startsWith(ENTRY_PREFIX)) return target.cluster;
  const cluster = await loadCluster(target);
  return (cluster && parseMarker(cluster)?.cluster) ?? target.cluster.slice(ENTRY_PREFIX.length);
}

/**
 * The address and CA to write into a kubeconfig or a Secret for others. That is the target's own, unless the target is
 * a gateway of `kubecred run` or `kubecred agent`: then it is the API server behind it. A proxy comes without its login.
 */
export async function loadUpstream(target: Target): Promise<Endpoint> {
  const { endpoint } = target;
  const cluster = await loadCluster(target);
  if (!cluster) return endpoint;
  return resolveUpstream(endpoint, cluster) ?? Promise.reject(markerError(cluster));
}
