import { formatMoment } from '../core/duration.js';
import { hasCode, KubecredError } from '../core/error.js';
import { type Cluster, describeObject } from '../kube/objects.js';
import { CONSUMERS } from './consumers/index.js';
import { linkCommand } from './names.js';
import { checkMutable, isAsRendered, loadPublished, type Published, publish, renderSecret } from './published.js';
import type { Renewer } from './renewers/renewer.js';
import { isDue, isHalfwayDue } from './schedule.js';
import { secretRef } from './secrets.js';
import type { Consumer, LinkSpec } from './spec.js';

/** Why a consumer's Secret is written. `edited` alone keeps the token, and restores what is around it. */
export type Cause = 'missing' | 'superseded' | 'expired' | 'due' | 'rejected' | 'requested' | 'along' | 'edited';

/** Work on one link. */
export interface LinkRenewal {
  readonly access: Cluster;
  readonly link: LinkSpec;
  readonly renewer: Renewer;
  /** Ask the remote about a token that looks fresh. */
  readonly verify: boolean;
  /** Renew a token that is not due: always, or if it is halfway there and its consumer is restarting anyway. */
  readonly early?: 'requested' | 'along';
  /** Fails with `conflict` if the link has changed since it was read. */
  checkCurrent(): Promise<void>;
}

export interface LinkOutcome {
  readonly published: Published;
  /** Set if the Secret was written. */
  readonly cause?: Cause;
}

const ATTEMPTS = 3;

async function findCause(renewal: LinkRenewal, consumer: Consumer, published: Published): Promise<Cause | undefined> {
  const { access, link, renewer, verify, early } = renewal;
  const { token, schedule } = published;
  const now = access.session.host.clock.now();
  if (!token || !schedule) return 'missing';
  if (!(await renewer.isCurrent(consumer, token))) return 'superseded';
  if (now >= schedule.expiresAt) return 'expired';
  if (isDue(schedule, now)) return 'due';
  if (early === 'requested') return early;
  if (early && CONSUMERS[consumer.for].restarts && isHalfwayDue(schedule, now)) return early;
  const edited = !isAsRendered(link, consumer, published);
  if ((verify || edited) && !(await renewer.accepts(token))) return 'rejected';
  return edited ? 'edited' : undefined;
}

/** Leaves a fresh token alone, and otherwise writes once, with a token that the remote has accepted. */
export async function renewConsumer(renewal: LinkRenewal, consumer: Consumer, first: Published): Promise<LinkOutcome> {
  const { access, link, renewer } = renewal;
  for (let attempt = 1, published = first; ; attempt++) {
    const cause = await findCause(renewal, consumer, published);
    if (!cause) return { published };
    checkMutable(link, published);
    // What looks wrong may be the work of a rotation that this copy of the link knows nothing of.
    if (cause === 'superseded' || !isAsRendered(link, consumer, published)) await renewal.checkCurrent();
    const kept = cause === 'edited' ? published : undefined;
    const token = kept?.token ?? (await renewer.mint(consumer, consumer.seconds));
    const content = renderSecret(link, consumer, token, kept?.schedule?.receivedAt ?? access.session.host.clock.now());
    try {
      return { published: await publish(access, link, consumer, published.secret, content), cause };
    } catch (error) {
      if (!hasCode(error, 'conflict') || attempt === ATTEMPTS) throw error;
      published = await loadPublished(access, link, consumer);
    }
  }
}

/** Fails if the consumer cannot log in with what it has. Writes nothing. */
export async function checkConsumer(
  renewal: LinkRenewal,
  consumer: Consumer,
  published: Published,
): Promise<LinkOutcome> {
  const { access, link, renewer } = renewal;
  const cause = await findCause(renewal, consumer, published);
  if (cause) checkMutable(link, published);
  const expiry = formatMoment(new Date(published.schedule?.expiresAt ?? 0), access.session.host.clock.now());
  const problems: Partial<Record<Cause, string>> = {
    missing: 'has no token',
    superseded: "has a token that is not the link's current one",
    expired: `has a token that expired ${expiry}`,
    rejected: 'has a token that the remote refuses',
  };
  const isRefused = cause === 'due' && published.token && !(await renewer.accepts(published.token));
  const problem = cause && problems[isRefused ? 'rejected' : cause];
  if (!problem) return { published };
  // Only an attempt to mint tells a token that will be replaced from a link that is revoked. The result is dropped.
  await renewer.mint(consumer, 600);
  throw new KubecredError('link-token-unusable', `${describeObject(secretRef(consumer))} ${problem}`, {
    fix: `Check that the controller runs. To replace the token at once:\n  ${linkCommand('renew', link)}`,
  });
}
