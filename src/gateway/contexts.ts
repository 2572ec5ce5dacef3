import { KubecredError, toKubecredError, usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { Target, TargetOptions } from '../kubeconfig/target.js';

/** A context that is handed to a program. One that is broken is still listed, and says why when it is used. */
export interface Offer {
  readonly name: string;
  readonly namespace?: string;
  readonly target: Target | KubecredError;
}

const FOR_ONE_CONTEXT = {
  cluster: '--cluster',
  user: '--user',
  server: '--server',
  certificateAuthority: '--certificate-authority',
  clientCertificate: '--client-certificate',
  clientKey: '--client-key',
  tokenFile: '--token-file',
  tlsServerName: '--tls-server-name',
  insecureSkipTlsVerify: '--insecure-skip-tls-verify',
} as const;

export function targetOf({ target }: Offer): Target | undefined {
  return target instanceof KubecredError ? undefined : target;
}

export function offerOne(config: Kubeconfig, options: TargetOptions, host: Host): Offer {
  const target = resolveTarget(config, options, host);
  // In a pod, or with --server alone, there is no context to take a name from.
  return { name: target.context || 'default', namespace: target.namespace, target };
}

/** The first flag that replaces a part of the context's cluster or user. */
export function flagForOneContext(options: TargetOptions): string | undefined {
  return Object.entries(FOR_ONE_CONTEXT).find(([name]) => options[name as keyof TargetOptions])?.[1];
}

/** Whether the options change where a context leads, or as whom. */
export function overridesLogin(options: TargetOptions): boolean {
  return Boolean(flagForOneContext(options) || options.as || options.asUid || options.asGroups?.length);
}

/** The target of a named context, or why it has none. */
function resolveOffered(config: Kubeconfig, context: string, options: TargetOptions, host: Host): Offer['target'] {
  try {
    return resolveTarget({ ...config, pod: undefined }, { ...options, context }, host);
  } catch (error) {
    return toKubecredError(error);
  }
}

export function offerAll(config: Kubeconfig, options: TargetOptions, host: Host): Offer[] {
  const flag = flagForOneContext(options);
  if (flag) throw usageError(`${flag} would apply to every context`, 'Use it without --all-contexts.');
  const named = [...config.contexts.values()].filter(({ name }) => name !== '');
  return named.map(({ name, fields }) => ({
    name,
    namespace: options.namespace || fields.namespace || undefined,
    target: resolveOffered(config, name, options, host),
  }));
}
