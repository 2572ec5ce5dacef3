// A kubeconfig from `kubecred run` or `kubecred agent` leads to a gateway. Its marker names the kubeconfig behind it,
// and that is what doctor examines where it can, so that the diagnosis is the same with and without the gateway.
import { KubecredError } from '../../core/error.js';
import { pathsOf } from '../../core/host.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { findGateway, isDerived, type Marker } from '../../kubeconfig/marker.js';
import type { CheckState, Run } from '../check.js';
import { statOf } from '../evidence/disk.js';
import { passesCredential } from '../options.js';
import { attempt } from '../result.js';
import { isInSandboxRuntime } from './sandbox-runtime.js';

export interface GatewayPlan {
  readonly marker: Marker;
  /** How to examine the same context in the source. Absent if that would not be what the gateway does. */
  readonly source?: Pick<Run, 'options' | 'host' | 'gateway'>;
}

export function leadsToGateway({ contexts, clusters }: Kubeconfig, context: string): boolean {
  const cluster = clusters.get(contexts.get(context)?.fields.cluster ?? '');
  return Boolean(cluster && isDerived(cluster));
}

/** A sandbox hides a file by leaving it out, or by covering it with an empty file or a device. */
function canSee({ sources, by }: Marker, isAgentInReach: boolean): boolean {
  const found = sources.flatMap((file) => statOf(file) ?? []);
  if (sources.length === 0 || !found.every((stats) => stats.isFile())) return false;
  return by === 'agent' ? isAgentInReach || found.length > 0 : found.some(({ size }) => size > 0);
}

/** Nothing for an ordinary context. */
export async function planGateway(
  state: CheckState<'config'>,
  isAgentInReach: boolean,
): Promise<GatewayPlan | KubecredError | undefined> {
  const { config, options, host } = state;
  const gateway = await attempt(() => findGateway(config, options));
  if (!gateway || gateway instanceof KubecredError) return gateway;
  const { marker, context: name } = gateway;
  const context = config.contexts.get(options.context || config.currentContext);
  const isOverridden = options.cluster || options.user || passesCredential(options);
  const isFromFiles = config.location.source !== 'none';
  if (
    !context ||
    !isFromFiles ||
    isOverridden ||
    // The source is visible there, and its cluster is out of reach.
    isInSandboxRuntime(host) ||
    (marker.overridden && marker.by === 'run') ||
    !canSee(marker, isAgentInReach)
  )
    return { marker };
  const { kubeconfig, namespace } = options;
  const source = {
    options: { ...options, kubeconfig: undefined, context: name, namespace: namespace || context.fields.namespace },
    // A plugin that calls kubectl must not be led back into the gateway.
    host: { ...host, env: { ...host.env, KUBECONFIG: marker.sources.join(pathsOf(host).delimiter) } },
    gateway: { context: context.name, kubeconfig, namespace },
  };
  return { marker, source };
}
