// `issue revoke`: removes what `issue` gave to one holder, and reports what is left.
import { amend, ignoring, KubecredError, usageError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import type { RbacSubject } from '../kube/manifests.js';
import { deleteObject, describeObject, loadObject, type ObjectRef, type Writer } from '../kube/objects.js';
import { roleRef } from '../kube/roles.js';
import type { Binding } from './bindings.js';
import { toIssuedLogin, describeUnlisted, type Inventory, loadInventories, planTokenHandle } from './list.js';
import { isLoginGroup } from './login-group.js';
import { recordRevocation } from './record.js';
import { OWNER_LABEL, ownerLabelOf } from './rules.js';

export interface Revocation {
  readonly holder: RbacSubject;
  /** In a dry run, what would be deleted. */
  readonly deleted: readonly ObjectRef[];
  readonly warnings: readonly string[];
}

function revokeCommand(holder: RbacSubject): string {
  const where = holder.kind === 'User' ? [] : ['-n', holder.namespace];
  return `  ${shellCommand('kubecred', 'issue', 'revoke', `${holder.kind.toLowerCase()}/${holder.name}`, ...where)}`;
}

function chooseHolder(holders: readonly Inventory[], given: string, namespace: string): Inventory {
  const [, prefix, name = given] = /^(serviceaccount|sa|user)\/(.+)$/s.exec(given) ?? [];
  const named = holders.filter(
    ({ holder }) => holder.name === name && (!prefix || (prefix === 'user') === (holder.kind === 'User')),
  );
  const commands = (found: readonly Inventory[]): string => found.map(({ holder }) => revokeCommand(holder)).join('\n');
  const here = named.filter(({ holder }) => holder.kind === 'User' || holder.namespace === namespace);
  if (here.length > 1)
    throw usageError(`${quote(name)} is both a user and a service account`, `Choose:\n${commands(here)}`);
  if (here[0]) return here[0];
  throw new KubecredError(
    'issued-not-found',
    `kubecred has issued no login for ${quote(name)} in ${quote(namespace)}`,
    {
      fix:
        named.length > 0
          ? `It is in another namespace:\n${commands(named)}`
          : 'See what was issued:\n  kubecred issue list',
    },
  );
}

/** The roles of `--rules`. Their own label decides, since anyone who can write a binding can point it at any role. */
export async function findOwnRoles(
  { session, signal }: Writer,
  holder: RbacSubject,
  own: readonly Binding[],
): Promise<ObjectRef[]> {
  const roles: ObjectRef[] = [];
  for (const binding of own) {
    const role = roleRef(binding.roleRef.kind, binding.roleRef.name, binding.metadata.namespace);
    const stored = await loadObject(session, role, signal).catch(ignoring('forbidden'));
    if (stored?.metadata.labels?.[OWNER_LABEL] === ownerLabelOf(holder)) roles.push(role);
  }
  return roles;
}

/** `given` is a name, `serviceaccount/NAME` or `user/NAME`. The account itself stays, since pods may use it. */
export async function revokeIssued(writer: Writer, given: string, dryRun = false): Promise<Revocation> {
  const { session, signal } = writer;
  const all = await loadInventories(writer);
  const inventory = chooseHolder(all.holders, given, session.target.namespace);
  const { holder, own, records, handle } = inventory;
  // Without the right to list Secrets, the handle may exist unseen.
  const hasHandle = holder.kind === 'ServiceAccount' && (handle || all.unlisted.includes('Secrets'));
  const handles = hasHandle ? [planTokenHandle(holder.name, holder.namespace)] : [];
  // A role goes before its binding, by which a rerun after a failure finds it.
  const planned = [...handles, ...(await findOwnRoles(writer, holder, own)), ...own];
  const deleted: ObjectRef[] = dryRun ? planned : [];
  for (const object of dryRun ? [] : planned) {
    try {
      if (await deleteObject(session, object, signal)) deleted.push(object);
    } catch (error) {
      if (!(error instanceof KubecredError)) throw error;
      throw amend(error, { evidence: deleted.map((each) => `Already deleted: ${describeObject(each)}`) });
    }
  }

  const warnings = all.unlisted.length > 0 ? [`Some bindings may be left: ${describeUnlisted(all.unlisted)}.`] : [];
  const homes = holder.kind === 'User' ? [...records.keys()] : [holder.namespace];
  for (const namespace of dryRun || deleted.length === 0 ? [] : homes) {
    warnings.push(...(await recordRevocation(writer, holder, namespace)));
  }
  const others = all.bindings.filter((binding) => !own.includes(binding));
  const { roles, state, expiresAt, history } = toIssuedLogin(
    inventory,
    { ...all, bindings: others },
    session.host.clock.now(),
  );
  if (holder.kind === 'User' && state !== 'expired') {
    const named = history.flatMap((issue) => issue.groups ?? []).filter((group) => !isLoginGroup(group));
    const groups = [...new Set(named)].map(quote).join(', ');
    const until = expiresAt ? `until ${expiresAt.replace(/\.\d+Z$/, 'Z')}` : 'until it expires';
    warnings.push(`A certificate cannot be revoked. It can log in ${until}${groups && `, in the groups ${groups}`}.`);
  }
  if (roles.length > 0) warnings.push(`Bindings that kubecred did not make still give it: ${roles.join(', ')}.`);
  return { holder, deleted, warnings };
}
