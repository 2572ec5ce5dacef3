import type { Session } from '../client/session.js';
import { hasCode, KubecredError } from '../core/error.js';
import { quote, shellCommand } from '../core/text.js';
import { kubectlCommand, describeObject, loadObject, type ObjectRef } from './objects.js';
import { type Grants, RBAC_GROUP } from './manifests.js';

/** Undefined if the caller is not allowed to read it. The write that follows then decides. */
async function exists(session: Session, object: ObjectRef, signal?: AbortSignal): Promise<boolean | undefined> {
  try {
    return (await loadObject(session, object, signal)) !== undefined;
  } catch (error) {
    if (hasCode(error, 'forbidden')) return undefined;
    throw error;
  }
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
  const roleRef = (name: string, local: boolean): ObjectRef => ({
    apiVersion: `${RBAC_GROUP}/v1`,
    kind: local ? 'Role' : 'ClusterRole',
    metadata: local ? { name, namespace } : { name },
  });
  for (const role of [
    ...roles.map((name) => roleRef(name, true)),
    ...clusterRoles.map((name) => roleRef(name, false)),
  ]) {
    if ((await exists(session, role, signal)) !== false) continue;
    const { name } = role.metadata;
    const local = role.kind === 'Role';
    const twin = roleRef(name, !local);
    throw new KubecredError('role-not-found', `${describeObject(role)} does not exist`, {
      fix: (await exists(session, twin, signal))
        ? `There is a ${twin.kind} of that name. Use:\n  ${shellCommand(`--${twin.kind.toLowerCase()}`, name)}`
        : `Create it first, or choose one of these:\n  ${kubectlCommand(session, 'get', roleRef('', local))}`,
    });
  }
}
