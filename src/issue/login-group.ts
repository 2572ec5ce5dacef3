// A certificate cannot be revoked, so its roles are never bound to its user name, which a later login may have too.
// They are bound to a group that is made for it. Only the run that makes a group binds roles to it, so a certificate
// never gains a role later, and never regains one.
import { createHash, randomBytes } from 'node:crypto';
import { KubecredError } from '../core/error.js';
import { type Grants, type Manifest, planBinding, planBindings, planMetadata } from '../kube/manifests.js';
import { deriveName } from '../kube/names.js';
import { describeObject, ensureObject, loadObject, type Writer } from '../kube/objects.js';
import { type Binding, grantKey, roleOf } from './bindings.js';

const PREFIX = 'kubecred:login:';
/** On a binding, the user whose certificate has the group. */
const USER_ANNOTATION = 'kubecred/user';

export interface LoginGroup {
  /** Empty where there is no role to bind. */
  readonly groups: readonly string[];
  readonly bindings: readonly Manifest[];
  /** Whether an earlier run made it, for the same user and roles, and all its bindings still exist. */
  readonly isReused: boolean;
}

export function isLoginGroup(group: string): boolean {
  return group.startsWith(PREFIX);
}

/** The user for whom `issue` made the binding, if it is one of a login group. */
export function userOfBinding({ metadata, subjects: [subject] }: Binding): string | undefined {
  return subject?.kind === 'Group' && isLoginGroup(subject.name) ? metadata.annotations[USER_ANNOTATION] : undefined;
}

function bindToGroup(binding: Manifest, user: string, group: string): Manifest {
  const role = roleOf(binding);
  const name = deriveName([user, role.name], [role.kind, group]);
  const metadata = { ...planMetadata(name, binding.metadata.namespace), annotations: { [USER_ANNOTATION]: user } };
  return planBinding(metadata, role, [{ kind: 'Group', name: group }]);
}

/** `existing` are the cluster's bindings, as far as the caller may list them. */
export function planLoginGroup(
  user: string,
  namespace: string,
  grants: Grants,
  existing: readonly Binding[],
): LoginGroup {
  const asked = planBindings({ kind: 'User', name: user }, namespace, grants);
  if (asked.length === 0) return { groups: [], bindings: [], isReused: false };
  const hash = createHash('sha256').update(JSON.stringify([user, asked.map(grantKey).sort()]));
  const stem = `${PREFIX}${hash.digest('hex').slice(0, 16)}-`;
  const bindingsFor = (group: string): Manifest[] => asked.map((binding) => bindToGroup(binding, user, group));
  const present = new Set(existing.map(describeObject));
  const earlier = existing
    .flatMap(({ subjects }) => subjects.map(({ name }) => name))
    .filter((name) => name.startsWith(stem))
    .find((group) => bindingsFor(group).every((binding) => present.has(describeObject(binding))));
  const group = earlier ?? stem + randomBytes(6).toString('hex');
  return { groups: [group], bindings: bindingsFor(group), isReused: earlier !== undefined };
}

export async function bindLoginGroup(writer: Writer, { bindings, isReused }: LoginGroup): Promise<void> {
  for (const binding of bindings) {
    if (!isReused) await ensureObject(writer, binding);
    else if (!(await loadObject(writer.session, binding, writer.signal))) {
      throw new KubecredError('object-mismatch', `${describeObject(binding)} was deleted while this ran`, {
        fix: 'Someone may have revoked this user. If the login is still wanted, run this again.',
      });
    }
  }
}
