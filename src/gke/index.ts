// `kubecred/gke`: credentials for Google Kubernetes Engine, made in this process.
import { type CloudOptions, createCloudFunction } from '../credentials/cloud/function.js';
import type { GkeIdentity } from '../credentials/gke/settings.js';
import type { CredentialsFunction } from '../kubeconfig/target.js';

/**
 * Which identity {@link gke} uses.
 *
 * @example
 * const options: GkeOptions = { credentialsFile: '/secrets/key.json' };
 */
export interface GkeOptions extends GkeIdentity, CloudOptions {}

/**
 * Gets tokens from `CLOUDSDK_AUTH_ACCESS_TOKEN`, or else from Google's application default credentials.
 *
 * @example
 * await connect({ server, certificateAuthorityData, credentials: gke() });
 */
export function gke(options: GkeOptions = {}): CredentialsFunction {
  const settings = { ...options };
  return createCloudFunction('gke', settings, ['credentialsFile'], async (context) =>
    (await import('../credentials/gke/token.js')).createGkeToken(settings, context),
  );
}
