import { KubecredError } from '../core/error.js';
import { resolveFromCwd } from '../core/host.js';
import { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import type { Entry } from './parse.js';
import type { UserFields } from './schema.js';
import { inlinePem, type PathHost } from './settings.js';
import type { OidcSpec, PemSource } from './target.js';

const REPLACEMENTS: ReadonlyMap<string, string> = new Map([
  [
    'gcp',
    'Install the plugin that replaces it, and write the entry again:\n  gcloud components install gke-gcloud-auth-plugin\n  gcloud container clusters get-credentials CLUSTER',
  ],
  [
    'azure',
    'Install the plugin that replaces it, and convert the entry:\n  az aks install-cli\n  kubelogin convert-kubeconfig',
  ],
]);

/** The user's `auth-provider`, if it has one. Only `oidc` still exists. */
export function resolveProvider(user: Entry<UserFields>, host: PathHost): OidcSpec | undefined {
  const provider = user.fields['auth-provider'];
  if (!provider) return undefined;
  const origin = user.originOf('auth-provider');
  const replacement = REPLACEMENTS.get(provider.name);
  if (replacement) {
    const summary = `the ${provider.name} auth-provider has been removed from Kubernetes clients`;
    throw new KubecredError('auth-provider-removed', summary, { origin, fix: replacement });
  }
  if (provider.name !== 'oidc') {
    throw new KubecredError('auth-provider-unknown', `the auth-provider ${quote(provider.name)} is unknown`, {
      origin,
      fix: 'Remove it, or replace it with an exec plugin. The only provider left is oidc.',
    });
  }

  const { config } = provider;
  const required = (key: string): string => {
    const value = config.get(key);
    if (value) return value;
    throw new KubecredError('oidc-invalid', `the oidc auth-provider has no ${key}`, {
      origin,
      fix: `Add ${key} under its config.`,
    });
  };
  const secret = (key: string): Secret | undefined => (config.get(key) ? new Secret(config.get(key) ?? '') : undefined);
  const authority = (): PemSource | undefined => {
    const [data, file] = [config.get('idp-certificate-authority-data'), config.get('idp-certificate-authority')];
    if (data) return inlinePem(data, origin);
    // Unlike the other paths, kubectl takes this one from the working directory.
    return file ? { file: resolveFromCwd(host, file), origin } : undefined;
  };
  return {
    issuer: required('idp-issuer-url'),
    clientId: required('client-id'),
    clientSecret: secret('client-secret'),
    idToken: secret('id-token'),
    refreshToken: secret('refresh-token'),
    certificateAuthority: authority(),
    user: user.name,
    origin,
  };
}
