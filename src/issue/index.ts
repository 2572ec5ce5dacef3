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
  return (await import('./service-account.js')).issueServiceAccount(options);
}

/** Makes a kubeconfig with a client certificate, which cannot be revoked. It lasts 30 days by default. */
export async function issueUser(options: Types.IssueUserOptions): Promise<Types.IssuedKubeconfig> {
  return (await import('./user.js')).issueUser(options);
}

/** Writes the certificate that the API server shows to kubelets, binds it, and returns the settings for both sides. */
export async function issueKubeletClient(options: Types.IssueKubeletClientOptions): Promise<Types.IssuedKubeletClient> {
  return (await import('./kubelet-client.js')).issueKubeletClient(options);
}

/** Makes a kubeconfig from an address and files, without contacting the server. A dry run masks its secrets. */
export async function newKubeconfig(
  options: Types.NewKubeconfigOptions,
): Promise<Types.WrittenKubeconfig & { readonly kubeconfig: Secret }> {
  return (await import('./new.js')).newKubeconfig(options);
}
