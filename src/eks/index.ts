// `kubecred/eks`: credentials for Amazon EKS, made in this process.
import { usageError } from '../core/error.js';
import { type CloudOptions, createCloudFunction } from '../credentials/cloud/function.js';
import type { EksIdentity } from '../credentials/eks/settings.js';
import type { CredentialsFunction } from '../kubeconfig/target.js';

/**
 * Which identity {@link eks} uses.
 *
 * @example
 * const options: EksOptions = { cluster: 'shop', region: 'eu-west-1', profile: 'deploy' };
 */
export interface EksOptions extends EksIdentity, CloudOptions {}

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
  const settings = { ...options };
  return createCloudFunction('eks', settings, OPTIONS, async (context) =>
    (await import('../credentials/eks/token.js')).createEksToken(settings, context),
  );
}
