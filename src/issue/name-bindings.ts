// Release 0.2 bound a certificate's roles to its user name, so they apply to every certificate of that name. They cannot
// be moved to a group, since the old certificate has none of its own.
import { KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import type { Manifest } from '../kube/manifests.js';
import { type Cluster, describeObject } from '../kube/objects.js';
import { type Binding, describeGrant, grantKey } from './bindings.js';
import { holderOfBinding } from './list.js';

/** The bindings that `issue` made for the name. Revoking a new certificate has to delete these too. */
export function findNameBindings(user: string, existing: readonly Binding[]): Binding[] {
  return existing.filter((binding) => binding.subjects[0]?.kind === 'User' && holderOfBinding(binding)?.name === user);
}

/** Fails if a new certificate would get, through its name, a role that is not among those `asked` for. */
export function checkNameBindings(
  { session }: Cluster,
  user: string,
  byName: readonly Binding[],
  asked: readonly Manifest[],
): void {
  const unasked = byName.filter((binding) => !asked.map(grantKey).includes(grantKey(binding)));
  if (unasked.length === 0) return;
  const { context } = session.target;
  const revoke = shellCommand(
    'kubecred',
    'issue',
    'revoke',
    `user/${user}`,
    ...(context ? ['--context', context] : []),
  );
  throw new KubecredError('roles-differ', `an earlier release bound other roles to the name ${quote(user)}`, {
    evidence: unasked.map((one) => `The new certificate would get ${describeGrant(one)}, by ${describeObject(one)}`),
    fix: `Use another name, or ask for those roles too. Or first take their roles from the earlier certificates:\n  ${revoke}`,
  });
}
