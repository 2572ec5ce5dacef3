import type { Session } from '../client/session.js';
import { ignoring, KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import { kubectlCommand, describeObject, loadObject, type ObjectRef } from './objects.js';
import { type Grants, RBAC_API } from './manifests.js';

/** `namespace` is ignored for a ClusterRole. */
export function roleRef(kind: string, name: string, namespace?: string): ObjectRef {
  return { apiVersion: RBAC_API, kind, metadata: kind === 'Role' ? { name, namespace } : { name } };
}

/** Undefined if the caller is not allowed to read it. The write that follows then decides. */
function exists(session: Session, object: ObjectRef, signal?: AbortSignal): Promise<boolean | undefined> {
  return loadObject(session, object, signal).then(Boolean, ignoring('forbidden'));
}

export async function checkNamespace(session: Session, name: string, signal?: AbortSignal): Promise<void> {
  if ((await exists(session, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, signal)) !== false) return;
  throw new KubecredError('namespace-not-found', `the namespace ${quote(name)} does not exist`, {
    fix: `Choose another with -n, or create it:\n  ${shellCommand('kubectl', 'create', 'namespace', name)}`,
  });
}

/** The API server lets an administrator bind a role that does not exist, which grants nothing and says nothing. */
export async function checkRoles(
  session: Session,
  namespace: string,
  { roles = [], clusterRoles = [] }: Grants,
  signal?: AbortSignal,
): Promise<void> {
  for (const role of [
    ...roles.map((name) => roleRef('Role', name, namespace)),
    ...clusterRoles.map((name) => roleRef('ClusterRole', name)),
  ]) {
    if ((await exists(session, role, signal)) !== false) continue;
    const { name } = role.metadata;
    const twin = roleRef(role.kind === 'Role' ? 'ClusterRole' : 'Role', name, namespace);
    throw new KubecredError('role-not-found', `${describeObject(role)} does not exist`, {
      fix: (await exists(session, twin, signal))
        ? `There is a ${twin.kind} of that name. Use:\n  ${shellCommand(`--${twin.kind.toLowerCase()}`, name)}`
        : `Create it first, or choose one of these:\n  ${kubectlCommand(session, 'get', roleRef(role.kind, '', namespace))}`,
    });
  }
}
