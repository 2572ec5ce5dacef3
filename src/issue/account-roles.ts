// Every token of a service account has all of the account's roles. So a run may change those roles only once no
// earlier token is valid, or if it is asked to.
import { isDeepStrictEqual } from 'node:util';
import { hasCode, ignoring, KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import { sleep } from '../core/wait.js';
import type { Manifest, RbacSubject } from '../kube/manifests.js';
import { loadObject, type ObjectRef, type Writer } from '../kube/objects.js';
import { type Binding, describeGrant, grantKey } from './bindings.js';
import { holderOfBinding, planTokenHandle } from './list.js';
import { type IssueRecord, loadRecord } from './record.js';
import { findOwnRoles } from './revoke.js';

// The API server remembers for 10 s that a token was good (TokenSuccessCacheTTL in kubeapiserver/options).
const TOKEN_CACHE_MS = 11_000;

type Account = Extract<RbacSubject, { kind: 'ServiceAccount' }>;

export interface RoleChange {
  /** To delete: the roles and bindings of earlier runs that this one does not name. */
  readonly obsolete: readonly ObjectRef[];
  /** To delete first: the Secret of the earlier tokens, which have expired unless a run was not recorded. */
  readonly handle?: ObjectRef;
  /** When tokens with fewer roles were revoked. */
  readonly revokedAt?: number;
  readonly warnings: readonly string[];
}

interface Request {
  readonly account: Account;
  readonly asked: readonly Manifest[];
  /** The cluster's bindings, as far as the caller may list them. */
  readonly existing: readonly Binding[];
  readonly changeRoles?: boolean;
}

/** A timer's login may be allowed to get its bindings, but not to list them. */
async function findAbsent({ session, signal }: Writer, bindings: readonly Manifest[]): Promise<Manifest[]> {
  const stored = await Promise.all(
    bindings.map((one) => loadObject(session, one, signal).catch(ignoring('forbidden'))),
  );
  return bindings.filter((_, index) => !stored[index]);
}

/** What cannot be shown to have ended counts as valid. */
async function examineTokens(
  { session, signal }: Writer,
  { name, namespace }: Account,
  record: IssueRecord | undefined,
): Promise<'none' | 'expired' | 'valid'> {
  try {
    const handle = await loadObject(session, planTokenHandle(name, namespace), signal);
    if (!handle) return 'none';
    const issues = record?.issues.filter((issue) => issue.handle === handle.metadata.uid) ?? [];
    const now = session.host.clock.now();
    return issues.length > 0 && issues.every(({ expiresAt }) => Date.parse(expiresAt) <= now) ? 'expired' : 'valid';
  } catch (error) {
    if (!hasCode(error, 'forbidden')) throw error;
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace } };
    return (await loadObject(session, account, signal).catch(ignoring('forbidden'))) ? 'valid' : 'none';
  }
}

/** Nothing records when the Secret was deleted with kubectl, so that may have been just now. */
function timeOfRevocation({ revoked }: IssueRecord, now: number): number {
  return revoked ? Date.parse(revoked.at) : now;
}

function rolesDifferError({ name, namespace }: Account, effects: readonly string[], context: string): KubecredError {
  const where = ['-n', namespace, ...(context ? ['--context', context] : [])];
  const revoke = shellCommand('kubecred', 'issue', 'revoke', `serviceaccount/${name}`, ...where);
  return new KubecredError('roles-differ', `${quote(name)} has tokens that were issued with other roles`, {
    evidence: effects.map((effect) => `Every token of an account has the same roles, so they would ${effect}`),
    fix: `Use another account name, or pass --change-roles to change the roles of those tokens too. Or end them first:\n  ${revoke}`,
  });
}

/** Writes nothing. A run that names no role takes the account as it is. */
export async function planRoleChange(
  writer: Writer,
  { account, asked, existing, changeRoles }: Request,
): Promise<RoleChange> {
  const unchanged = { obsolete: [], warnings: [] };
  if (asked.length === 0 && !changeRoles) return unchanged;
  const own = existing.filter((binding) => isDeepStrictEqual(holderOfBinding(binding), account));
  const dropped = own.filter((binding) => !asked.map(grantKey).includes(grantKey(binding)));
  const added = await findAbsent(writer, asked);
  if (added.length + dropped.length === 0) return unchanged;

  const record = await loadRecord(writer, account, account.namespace).catch(ignoring('forbidden', 'object-mismatch'));
  const tokens = await examineTokens(writer, account, record);
  const effects = Object.entries({ gain: added, lose: dropped }).flatMap(([verb, bindings]) =>
    bindings.length > 0 ? [`${verb} ${bindings.map(describeGrant).join(', ')}`] : [],
  );
  if (tokens === 'valid' && !changeRoles) throw rolesDifferError(account, effects, writer.session.target.context);
  const isWider = added.some((binding) => !record?.issues.at(-1)?.roles.includes(describeGrant(binding)));
  return {
    obsolete: [...(await findOwnRoles(writer, account, dropped)), ...dropped],
    handle: tokens === 'expired' ? planTokenHandle(account.name, account.namespace) : undefined,
    revokedAt:
      isWider && tokens === 'none' && record ? timeOfRevocation(record, writer.session.host.clock.now()) : undefined,
    warnings:
      tokens === 'valid'
        ? [`The earlier tokens of ${quote(account.name)} ${effects.join(', and ')}.`]
        : dropped.map(
            (binding) => `The account loses ${describeGrant(binding)}, which was for tokens that have ended.`,
          ),
  };
}

/** A token that was just revoked still works for a moment, and must not get the new roles in that time. */
export async function awaitRevocation({ session, signal }: Writer, { revokedAt }: RoleChange): Promise<void> {
  const left = revokedAt === undefined ? 0 : revokedAt + TOKEN_CACHE_MS - session.host.clock.now();
  if (left > 0) await sleep(Math.min(left, TOKEN_CACHE_MS), signal);
}
