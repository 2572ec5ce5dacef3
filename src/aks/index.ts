// `kubecred/aks`: credentials for Azure Kubernetes Service, made in this process.
import { type AksIdentity, collectGiven, FIELD_NAMES } from '../credentials/aks/settings.js';
import { type CloudOptions, createCloudFunction } from '../credentials/cloud/function.js';
import type { CredentialsFunction } from '../kubeconfig/target.js';

/**
 * Which identity {@link aks} uses.
 *
 * @example
 * const options: AksOptions = { login: 'msi', clientId };
 */
export interface AksOptions extends AksIdentity, CloudOptions {}

/**
 * Gets tokens as a service principal, a workload identity or a managed identity. The `AZURE_` variables supply what the
 * options leave out.
 *
 * @example
 * await connect({ server, certificateAuthorityData, credentials: aks() });
 */
export function aks(options: AksOptions = {}): CredentialsFunction {
  const own = { ...options };
  const settings = { given: collectGiven((field) => own[field]), variables: 'add' } as const;
  return createCloudFunction('aks', own, FIELD_NAMES, async (context) =>
    (await import('../credentials/aks/token.js')).createAksToken(settings, context),
  );
}
