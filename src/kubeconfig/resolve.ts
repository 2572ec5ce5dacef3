import type { PodAccount } from './in-cluster.js';
import type { Kubeconfig } from './load.js';
import { checkOneMethod, chooseCredential, resolveCertificate, resolveImpersonation } from './resolve-auth.js';
import { isHttps, resolveEndpoint } from './resolve-endpoint.js';
import { resolveExec } from './resolve-exec.js';
import { resolveProvider } from './resolve-provider.js';
import { type ClusterFields, emptyCluster, emptyUser, type UserFields } from './schema.js';
import { noServerError, selectEntries } from './select.js';
import { overlay, type PathHost } from './settings.js';
import type { Target, TargetOptions } from './target.js';

function clusterOverrides(options: TargetOptions, pod: PodAccount | undefined): Partial<ClusterFields> {
  const { server, tlsServerName, certificateAuthority, insecureSkipTlsVerify } = options;
  return {
    ...(pod && { server: pod.server, 'certificate-authority': pod.certificateAuthority }),
    // The file's server name belongs to the file's address.
    ...(server && { server, 'tls-server-name': '' }),
    ...(tlsServerName && { 'tls-server-name': tlsServerName }),
    ...((certificateAuthority || insecureSkipTlsVerify) && {
      'certificate-authority': certificateAuthority ?? '',
      'certificate-authority-data': '',
      'insecure-skip-tls-verify': insecureSkipTlsVerify ?? false,
    }),
  };
}

function userOverrides(options: TargetOptions, pod: PodAccount | undefined): Partial<UserFields> {
  const { clientCertificate, clientKey, as, asUid, asGroups = [] } = options;
  const tokenFile = options.tokenFile || (clientCertificate ? undefined : pod?.tokenFile);
  return {
    // Falling back on the file's token would silently be someone else.
    ...(tokenFile && { tokenFile, token: '' }),
    ...(clientCertificate && { 'client-certificate': clientCertificate, 'client-certificate-data': '' }),
    ...(clientKey && { 'client-key': clientKey, 'client-key-data': '' }),
    ...(as && { as }),
    ...(asUid && { 'as-uid': asUid }),
    ...(asGroups.length > 0 && { 'as-groups': [...asGroups] }),
  };
}

/** Chooses the server and the login as kubectl would, and validates only what is chosen. Reads no file. */
export function resolveTarget(config: Kubeconfig, options: TargetOptions, host: PathHost): Target {
  const selection = selectEntries(config, options);
  const { context } = selection;
  // A pod's account is used only when nothing else names a cluster or a user.
  const pod = options.server || selection.cluster || selection.user ? undefined : config.pod;
  const cluster = overlay(selection.cluster, emptyCluster(), clusterOverrides(options, pod), host);
  const user = overlay(selection.user, emptyUser(), userOverrides(options, pod), host);
  if (!cluster.fields.server) throw noServerError(config, selection);

  const { endpoint, login } = resolveEndpoint(cluster);
  checkOneMethod(user);
  const impersonation = resolveImpersonation(user);
  const certificate = resolveCertificate(user);
  const exec = user.fields.exec ? resolveExec(user.fields.exec, user, cluster.fields, host) : undefined;
  const common = {
    context: context?.name ?? '',
    cluster: selection.cluster?.name ?? '',
    user: selection.user?.name ?? '',
    namespace: options.namespace || context?.fields.namespace || config.pod?.namespace || 'default',
    origin: (context ?? selection.cluster)?.originOf() ?? { file: pod?.tokenFile ?? '(options)' },
  };

  if (!isHttps(endpoint)) {
    const { certificateAuthority, ...plain } = endpoint;
    const auth = { basic: login, impersonation, origin: user.originOf() };
    return { ...common, endpoint: plain, auth, unsentFiles: { certificateAuthority, certificate } };
  }
  const oidc = selection.user && resolveProvider(selection.user, host);
  const credential = login
    ? { basic: login, certificate, origin: endpoint.origin }
    : chooseCredential(user, { certificate, exec, oidc });
  return { ...common, endpoint, auth: { ...credential, impersonation } };
}
