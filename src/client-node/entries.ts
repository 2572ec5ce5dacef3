// client-node's own objects for clusters, users and contexts, written as the kubeconfig that they stand for.
import type { Cluster, Context, User } from '@kubernetes/client-node';
import { isMapping } from '../core/encoding.js';
import { usageError } from '../core/error.js';
import { EXEC_GROUP } from '../kubeconfig/resolve-exec.js';

export interface ClientNodeEntries {
  clusters: Cluster[];
  users: User[];
  contexts: Context[];
  currentContext: string;
}

const listedUsers = new WeakSet<User>();

/** A user as the adapter lists it: by name only, so that no secret enters that library. */
export function listUser(name: string): User {
  const user = { name };
  listedUsers.add(user);
  return user;
}

// Where kubectl refuses two settings together, client-node prefers a file to data, and skipping verification to a CA.
function clusterFields({ server, caFile, caData, skipTLSVerify, tlsServerName, proxyUrl }: Cluster): object {
  const trust = caFile ? { 'certificate-authority': caFile } : { 'certificate-authority-data': caData };
  return {
    server,
    ...(skipTLSVerify ? { 'insecure-skip-tls-verify': skipTLSVerify } : trust),
    'tls-server-name': tlsServerName,
    'proxy-url': proxyUrl,
  };
}

function userFields(user: User): object {
  if (listedUsers.has(user)) {
    const fix = 'Describe the user in full, or choose its context with setCurrentContext().';
    throw usageError('a user that this KubeConfig has listed holds no credential, and cannot be loaded', fix);
  }
  const { certFile, certData, keyFile, keyData, authProvider, token, username, password } = user;
  // client-node writes a token file, and may write a plugin, as an auth-provider.
  const { tokenFile, exec = user.exec } = authProvider?.config ?? {};
  return {
    ...(certFile ? { 'client-certificate': certFile } : { 'client-certificate-data': certData }),
    ...(keyFile ? { 'client-key': keyFile } : { 'client-key-data': keyData }),
    token,
    tokenFile,
    username,
    password,
    as: user.impersonateUser,
    exec: exec && {
      apiVersion: `${EXEC_GROUP}/v1beta1`,
      ...exec,
      interactiveMode: exec.interactiveMode ?? 'IfAvailable',
    },
    'auth-provider': tokenFile || exec ? undefined : authProvider,
  };
}

function listOf<Entry>(entries: Entry[] | undefined, name: string): Entry[] {
  if (Array.isArray(entries ?? []) && (entries ?? []).every(isMapping)) return entries ?? [];
  throw usageError(`${name} must be a list of objects`, 'Pass { clusters, users, contexts, currentContext }.');
}

export function formatEntries({ clusters, users, contexts, currentContext }: Partial<ClientNodeEntries> = {}): string {
  return JSON.stringify({
    clusters: listOf(clusters, 'clusters').map((cluster) => ({ name: cluster.name, cluster: clusterFields(cluster) })),
    users: listOf(users, 'users').map((user) => ({ name: user.name, user: userFields(user) })),
    contexts: listOf(contexts, 'contexts').map(({ name, ...context }) => ({ name, context })),
    'current-context': currentContext,
  });
}
