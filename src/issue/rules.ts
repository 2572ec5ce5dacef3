// `issue serviceaccount --rules`: roles from a file, each bound to the one account.
import { isDeepStrictEqual } from 'node:util';
import { KubecredError } from '../core/error.js';
import { type Manifest, planBindings, planMetadata, type RbacSubject } from '../kube/manifests.js';
import { deriveName } from '../kube/names.js';
import { describeObject, ensureObject, kubectlCommand, type Writer } from '../kube/objects.js';
import { type Role, roleManifest } from '../kube/rbac.js';
import { usernameOf } from './bindings.js';

/** Marks a role that was created for one holder, and that is deleted when its login is revoked. */
export const OWNER_LABEL = 'kubecred/rules-for';

export function ownerLabelOf(holder: RbacSubject): string {
  return deriveName([usernameOf(holder)]);
}

/** A role's name ends in a hash of its rules, so an existing role is never changed or mistaken for it. */
export function planRules(holder: RbacSubject, given: readonly Role[]): { roles: Manifest[]; bindings: Manifest[] } {
  const named = given.map((role) => ({
    ...role,
    name: deriveName([holder.name, role.name.replace(/^kubecred-/, '')], [usernameOf(holder), JSON.stringify(role)]),
  }));
  const unique = [...new Map(named.map((role) => [role.name, role])).values()];
  const labels = { [OWNER_LABEL]: ownerLabelOf(holder) };
  return {
    roles: unique.map((role) => ({ ...roleManifest(role), metadata: planMetadata(role.name, role.namespace, labels) })),
    bindings: unique.flatMap(({ name, namespace }) =>
      namespace
        ? planBindings(holder, namespace, { roles: [name] })
        : planBindings(holder, 'default', { clusterRoles: [name], clusterWide: true }),
    ),
  };
}

/** Unlike other objects, a role that has more than was asked for cannot be reused. */
export async function ensureRole(writer: Writer, role: Manifest): Promise<void> {
  const stored = await ensureObject(writer, role);
  if (isDeepStrictEqual(stored.rules ?? [], role.rules)) return;
  throw new KubecredError('object-mismatch', `${describeObject(role)} exists, but its rules were changed`, {
    fix: `Delete it, and run this again:\n  ${kubectlCommand(writer.session, 'delete', role)}`,
  });
}
