import { formatMoment } from '../core/duration.js';
import { hasCode, KubecredError } from '../core/error.js';
import { describeObject } from '../kube/objects.js';
import { CONSUMERS } from './consumers/index.js';
import { linkCommand } from './names.js';
import type { Link, LinkTarget } from './record.js';
import type { Remote } from './remote.js';
import { isDue, isHalfwayDue } from './schedule.js';
import { type Access, secretRef } from './secrets.js';
import { checkMutable, isAsRendered, loadPublished, type Published, publish, renderTarget } from './target.js';
import type { BoundToken } from './token.js';

/** Why a target is written. `edited` alone keeps the token, and restores what is around it. */
export type Cause = 'missing' | 'superseded' | 'expired' | 'due' | 'rejected' | 'requested' | 'along' | 'edited';

/** Work on one link. */
export interface Renewal {
  readonly access: Access;
  readonly link: Link;
  readonly remote: Remote;
  /** Ask the remote about a token that looks fresh. */
  readonly verify: boolean;
  /** Renew a token that is not due: always, or if it is halfway there and its consumer is restarting anyway. */
  readonly early?: 'requested' | 'along';
  /** Fails with `conflict` if the record has changed since it was read. */
  checkCurrent(): Promise<void>;
}

const ATTEMPTS = 3;

export function mintAccess(remote: Remote, link: Link, { seconds }: Pick<LinkTarget, 'seconds'>): Promise<BoundToken> {
  return remote.mint(link, { account: link.worker, handle: link.handle, duration: seconds * 1000 });
}

async function findCause(renewal: Renewal, target: LinkTarget, published: Published): Promise<Cause | undefined> {
  const { access, link, remote, verify, early } = renewal;
  const { token, schedule } = published;
  const now = access.session.host.clock.now();
  if (!token || !schedule) return 'missing';
  if (token.accountUid !== link.worker.uid || token.handleUid !== link.handle.uid) return 'superseded';
  if (now >= schedule.expiresAt) return 'expired';
  if (isDue(schedule, now)) return 'due';
  if (early === 'requested') return early;
  if (early && CONSUMERS[target.consumer].restarts && isHalfwayDue(schedule, now)) return early;
  const edited = !isAsRendered(link, target, published);
  if ((verify || edited) && !(await remote.accepts(link, token))) return 'rejected';
  return edited ? 'edited' : undefined;
}

/**
 * Leaves a fresh token alone, and otherwise writes once, with a token that the remote has accepted. Returns the cause
 * and the result if it wrote.
 */
export async function renewTarget(
  renewal: Renewal,
  target: LinkTarget,
  first: Published,
): Promise<{ published: Published; cause?: Cause }> {
  const { access, link, remote } = renewal;
  for (let attempt = 1, published = first; ; attempt++) {
    const cause = await findCause(renewal, target, published);
    if (!cause) return { published };
    checkMutable(link, target, published);
    // What looks wrong may be the work of a rotation that this copy of the record knows nothing of.
    if (cause === 'superseded' || !isAsRendered(link, target, published)) await renewal.checkCurrent();
    const kept = cause === 'edited' ? published : undefined;
    const token = kept?.token ?? (await mintAccess(remote, link, target));
    const content = renderTarget(link, target, token, kept?.schedule?.receivedAt ?? access.session.host.clock.now());
    try {
      return { published: await publish(access, link, target, published.secret, content), cause };
    } catch (error) {
      if (!hasCode(error, 'conflict') || attempt === ATTEMPTS) throw error;
      published = await loadPublished(access, link, target);
    }
  }
}

/** Fails if the consumer cannot log in with what it has. Writes nothing. */
export async function checkTarget(renewal: Renewal, target: LinkTarget, published: Published): Promise<void> {
  const { access, link, remote } = renewal;
  const cause = await findCause(renewal, target, published);
  if (cause) checkMutable(link, target, published);
  const expiry = formatMoment(new Date(published.schedule?.expiresAt ?? 0), access.session.host.clock.now());
  const problems: Partial<Record<Cause, string>> = {
    missing: 'has no token',
    superseded: "has a token that is not the link's current one",
    expired: `has a token that expired ${expiry}`,
    rejected: 'has a token that the remote refuses',
  };
  const isRefused = cause === 'due' && published.token && !(await remote.accepts(link, published.token));
  const problem = cause && problems[isRefused ? 'rejected' : cause];
  if (!problem) return;
  // Only an attempt to mint tells a token that will be replaced from a link that is revoked. The result is dropped.
  await mintAccess(remote, link, { seconds: 600 });
  throw new KubecredError('link-token-unusable', `${describeObject(secretRef(target))} ${problem}`, {
    fix: `Check that the controller runs. To replace the token at once:\n  ${linkCommand('renew', link)}`,
  });
}
