// Issuing gives a job or a person a login of its own: a service account token or a client certificate, with role
// bindings. The functions below are the way in.
import type { Secret } from '../core/secret.js';
import type * as Types from './options.js';

export type {
  IssuedKubeconfig,
  IssuedKubeletClient,
  IssueKubeletClientOptions,
  IssueServiceAccountOptions,
  IssueUserOptions,
  NewKubeconfigOptions,
  WrittenKubeconfig,
} from './options.js';

// Each loads its code when called, so that importing the package stays cheap.

/**
 * Creates or reuses a service account, binds the roles asked for, and makes a kubeconfig with a token that can be
 * revoked. It lasts 24 hours by default.
 *
 * @example await issueServiceAccount({ name: 'ci', namespace: 'shop', clusterRoles: ['view'], out: 'ci.yaml' });
 */
export async function issueServiceAccount(options: Types.IssueServiceAccountOptions): Promise<Types.IssuedKubeconfig> {
  const { accept } = await import('./options.js');
  return (await import('./service-account.js')).issueServiceAccount(accept.serviceAccount(options));
}

/**
 * Makes a kubeconfig with a client certificate, which cannot be revoked. It lasts 30 days by default.
 *
 * @example
 * await issueUser({ name: 'ada', clusterRoles: ['edit'], namespace: 'shop', out: 'ada.yaml' });
 */
export async function issueUser(options: Types.IssueUserOptions): Promise<Types.IssuedKubeconfig> {
  const { accept } = await import('./options.js');
  return (await import('./user.js')).issueUser(accept.user(options));
}

/**
 * Writes the certificate that the API server shows to kubelets, binds it, and returns the settings for both sides.
 *
 * @example
 * const { apiServerFlags } = await issueKubeletClient({ out: 'pki' });
 */
export async function issueKubeletClient(options: Types.IssueKubeletClientOptions): Promise<Types.IssuedKubeletClient> {
  const { accept } = await import('./options.js');
  return (await import('./kubelet-client.js')).issueKubeletClient(accept.kubeletClient(options));
}

/**
 * Makes a kubeconfig from an address and files, without contacting the server. A dry run masks its secrets.
 *
 * @example
 * await newKubeconfig({ server, certificateAuthority: 'ca.crt', tokenFile: 'token', out: 'job.yaml' });
 */
export async function newKubeconfig(
  options: Types.NewKubeconfigOptions,
): Promise<Types.WrittenKubeconfig & { readonly kubeconfig: Secret }> {
  const { accept } = await import('./options.js');
  return (await import('./new.js')).newKubeconfig(accept.newKubeconfig(options));
}
