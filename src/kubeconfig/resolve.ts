import { KubecredError } from '../core/error.js';
import type { PodAccount } from './in-cluster.js';
import type { Kubeconfig } from './load.js';
import { checkOneMethod, chooseCredential, resolveCertificate, resolveImpersonation } from './resolve-auth.js';
import { isHttps, resolveEndpoint } from './resolve-endpoint.js';
import { resolveExec } from './resolve-exec.js';
import { resolveProvider } from './resolve-provider.js';
import { type ClusterFields, emptyCluster, emptyUser, type UserFields } from './schema.js';
import { noServerError, selectEntries } from './select.js';
import { overlay, type PathHost } from './settings.js';
import { parseCredentials, TEXT_FILE, toPemData } from './supplied.js';
import type { AuthSpec, Target, TargetOptions } from './target.js';

function clusterOverrides(options: TargetOptions, pod: PodAccount | undefined): Partial<ClusterFields> {
  const { server, tlsServerName, certificateAuthority, certificateAuthorityData, insecureSkipTlsVerify } = options;
  const data = certificateAuthorityData?.length ? toPemData(certificateAuthorityData) : '';
  return {
    ...(pod && { server: pod.server, 'certificate-authority': pod.certificateAuthority }),
    // The file's server name belongs to the file's address.
    ...(server && { server, 'tls-server-name': '' }),
    ...(tlsServerName && { 'tls-server-name': tlsServerName }),
    ...((certificateAuthority || data || insecureSkipTlsVerify) && {
      'certificate-authority': certificateAuthority ?? '',
      'certificate-authority-data': data,
      'insecure-skip-tls-verify': insecureSkipTlsVerify ?? false,
    }),
  };
}

function userOverrides(options: TargetOptions, pod: PodAccount | undefined): Partial<UserFields> {
  const { credentials, clientCertificate, clientKey, as, asUid, asGroups = [] } = options;
  const tokenFile = options.tokenFile || (clientCertificate || credentials ? undefined : pod?.tokenFile);
  const own =
    credentials && typeof credentials !== 'function' && parseCredentials(credentials, 'the option credentials');
  return {
    ...(own && {
      token: own.token ?? '',
      'client-certificate-data': toPemData(own.certificate ?? ''),
      'client-key-data': toPemData(own.key ?? ''),
    }),
    // Falling back on the file's token would silently be someone else.
    ...(tokenFile && { tokenFile, token: '' }),
    ...(clientCertificate && { 'client-certificate': clientCertificate, 'client-certificate-data': '' }),
    ...(clientKey && { 'client-key': clientKey, 'client-key-data': '' }),
    ...(as && { as }),
    ...(asUid && { 'as-uid': asUid }),
    ...(asGroups.length > 0 && { 'as-groups': [...asGroups] }),
  };
}

/** Text has no file in which to save a rotated refresh token, so none is spent: its id-token is used as it is. */
function withoutRefresh(auth: AuthSpec): AuthSpec {
  if (!auth.oidc?.origin.file.endsWith(TEXT_FILE)) return auth;
  const { oidc, ...others } = auth;
  return oidc.idToken ? { ...others, token: oidc.idToken } : { ...others, oidc: { ...oidc, refreshToken: undefined } };
}

/** Chooses the server and the login as kubectl would, and validates only what is chosen. Reads no file. */
export function resolveTarget(config: Kubeconfig, options: TargetOptions, host: PathHost): Target {
  const selection = selectEntries(config, options);
  const { context } = selection;
  // A pod's account is used only when nothing else names a cluster or a user.
  const pod = options.server || selection.cluster || selection.user ? undefined : config.pod;
  const clusterFields = selection.cluster?.fields ?? emptyCluster();
  const cluster = overlay(selection.cluster, clusterFields, clusterOverrides(options, pod), host);
  const user = overlay(selection.user, selection.user?.fields ?? emptyUser(), userOverrides(options, pod), host);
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
    if (options.credentials) {
      throw new KubecredError('server-not-https', `no credential is sent to the plain http server ${endpoint.server}`, {
        origin: endpoint.origin,
        fix: "Use the API server's https address.",
      });
    }
    const { certificateAuthority, ...plain } = endpoint;
    const auth = { basic: login, impersonation, origin: user.originOf() };
    return { endpoint: plain, auth, unsentFiles: { certificateAuthority, certificate }, ...common };
  }
  if (typeof options.credentials === 'function') {
    return { endpoint, auth: { credentials: options.credentials, impersonation }, ...common };
  }
  const oidc = selection.user && resolveProvider(selection.user, host);
  const credential =
    login && !options.credentials
      ? { basic: login, certificate, origin: endpoint.origin }
      : chooseCredential(user, { certificate, exec, oidc });
  // In Node 20, an object that starts with a spread and then gains fields costs as much as the rest of this function.
  return { endpoint, auth: { impersonation, ...withoutRefresh(credential) }, ...common };
}
