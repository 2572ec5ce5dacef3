// `kubecred/eks`: credentials for Amazon EKS, made in this process.
import { usageError } from '../core/error.js';
import { createHost, type Host } from '../core/host.js';
import { checkTypes, NAME } from '../core/options.js';
import type { EksIdentity } from '../credentials/eks/settings.js';
import type { CredentialsFunction } from '../kubeconfig/target.js';

export interface EksOptions extends EksIdentity {
  /** Replaces parts of the surroundings, such as the environment that AWS settings are read from. */
  readonly host?: Partial<Host>;
}

const OPTIONS = ['cluster', 'region', 'profile', 'roleArn', 'externalId', 'roleSessionName'] as const;

/**
 * Signs tokens as the identity that `aws eks get-token` would use.
 *
 * @example
 * await connect({ server, certificateAuthorityData, credentials: eks({ cluster: 'shop' }) });
 */
export function eks(options: EksOptions): CredentialsFunction {
  const fix = "Write it like eks({ cluster: 'shop', region: 'eu-west-1' }).";
  if (!options?.cluster) throw usageError("eks needs the cluster's name", fix);
  const { host, ...settings } = options;
  // An option that was ignored could mean acting as someone else.
  const unknown = Object.keys(settings).find((name) => !OPTIONS.some((known) => known === name));
  if (unknown) throw usageError(`eks has no option ${unknown}`, `It has: ${OPTIONS.join(', ')}.`);
  checkTypes(settings, NAME, ...OPTIONS);
  return async ({ signal }) => {
    const { createEksToken } = await import('../credentials/eks/token.js');
    const { token, expiresAt } = await createEksToken(settings, createHost(host), signal);
    return { token: token.reveal(), expiresAt };
  };
}
