import { hasCode, KubecredError, toKubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { createServerLimiter } from './limits.js';
import { formatLink, type Link, type LinkTarget, parseLink, serverOf } from './record.js';
import { createLinkSession, createRemote, type Remote } from './remote.js';
import { type Cause, checkTarget, type Renewal, renewTarget } from './renew.js';
import { isDue, ROLLING_LIFE, type Schedule, scheduleRenewer, stampOf } from './schedule.js';
import { type Access, type SecretObject, updateSecret } from './secrets.js';
import { loadRecord } from './store.js';
import { loadPublished, type Published } from './target.js';
import { parseBoundToken } from './token.js';

export interface ReconcileOptions extends Pick<Renewal, 'verify' | 'early'> {
  /** Write nothing, and report what would need writing. */
  readonly readOnly?: boolean;
  readonly allowedHosts?: readonly string[];
  /** In place of the one that the link describes. It stays the caller's to close. */
  readonly remote?: Remote;
}

export interface TargetState extends LinkTarget {
  readonly schedule?: Schedule;
  /** Why this reconcile wrote it. */
  readonly written?: Cause;
}

/** What is known of a link after a reconcile. */
export interface LinkState {
  /** As last read or written. */
  readonly record: SecretObject;
  /** Absent if the record is malformed. */
  readonly link?: Link;
  readonly targets: readonly TargetState[];
  /** For a rolling renewer. */
  readonly renewer?: Schedule;
  /** Whether this reconcile renewed it. */
  readonly rolled?: boolean;
  readonly problem?: KubecredError;
  /** Milliseconds by which the remote's clock is ahead. */
  readonly skew?: number;
}

function renewerSchedule(link: Link, record: SecretObject): Schedule | undefined {
  const token = link.renewer.mode === 'rolling' ? parseBoundToken(link.token) : undefined;
  return token && scheduleRenewer(token, record.metadata.annotations);
}

function changedError({ name }: Link): KubecredError {
  return new KubecredError('conflict', `link ${quote(name)} was changed meanwhile`, { fix: 'Try again.' });
}

async function reconcileParsed(
  access: Access,
  first: SecretObject,
  parsed: Link,
  options: ReconcileOptions,
): Promise<LinkState> {
  const { host } = access.session;
  const { verify, early, readOnly } = options;
  let [record, link] = [first, parsed];
  const problems: KubecredError[] = [];
  const note = (error: unknown): undefined => void problems.push(toKubecredError(error));

  const found = new Map<LinkTarget, { published: Published; cause?: Cause }>();
  for (const target of link.targets) {
    await loadPublished(access, link, target).then((published) => found.set(target, { published }), note);
  }

  const rollRenewer = async (remote: Remote): Promise<void> => {
    const { renewer } = link;
    const schedule = renewerSchedule(link, record);
    if (renewer.mode !== 'rolling' || (schedule && !isDue(schedule, host.clock.now()) && early !== 'requested')) return;
    const token = await remote.mint(link, { account: renewer, handle: renewer.handle, duration: ROLLING_LIFE });
    const next = { ...link, token: token.secret };
    const content = { annotations: stampOf(token, host.clock.now()), data: formatLink(next) };
    // If it cannot be saved, the old one still serves the consumers.
    const saved = await updateSecret(access, record, content).catch(note);
    if (saved) [record, link] = [saved, next];
  };

  const checkCurrent = async (): Promise<void> => {
    const current = await loadRecord(access, link);
    if (current.metadata.resourceVersion !== record.metadata.resourceVersion) throw changedError(link);
  };

  let { remote } = options;
  try {
    remote ??= createRemote(createLinkSession(link, host, options.allowedHosts), access.signal);
    if (!readOnly) await rollRenewer(remote);
    const renewal = { access, link, remote, verify, early, checkCurrent };
    for (const [target, { published }] of found) {
      try {
        if (readOnly) await checkTarget(renewal, target, published);
        else found.set(target, await renewTarget(renewal, target, published));
      } catch (error) {
        // Trouble with one Secret leaves the others to be served. Trouble with the remote would only repeat.
        if (!isAboutTarget(error)) throw error;
        note(error);
      }
    }
    const hasMinted = [...found.values()].some(({ cause }) => cause && cause !== 'edited');
    if (verify && !hasMinted) await remote.checkRenewer(link);
  } catch (error) {
    problems.unshift(toKubecredError(error));
  } finally {
    if (!options.remote) await remote?.close();
  }

  const targets = link.targets.map((target) => {
    const { published, cause } = found.get(target) ?? {};
    return { ...target, schedule: published?.schedule, written: cause };
  });
  const renewer = renewerSchedule(link, record);
  return { record, link, targets, renewer, rolled: record !== first, problem: problems[0], skew: remote?.skew() };
}

/** A remote's statuses never carry these codes: they are all turned into the link's own. */
function isAboutTarget(error: unknown): boolean {
  const own = ['link-target-forbidden', 'link-target-foreign', 'link-target-missing', 'link-token-unusable'] as const;
  return hasCode(error, ...own, 'object-mismatch', 'api-error', 'conflict', 'not-found');
}

/** One look at one link, renewing what is due. Any failure is part of the result. */
export async function reconcileLink(
  access: Access,
  record: SecretObject,
  options: ReconcileOptions,
): Promise<LinkState> {
  try {
    return await reconcileParsed(access, record, parseLink(record), options);
  } catch (error) {
    return { record, targets: [], problem: toKubecredError(error) };
  }
}

/** Reconciles each link once, with none waiting for another. */
export async function reconcileLinks(
  access: Access,
  records: readonly SecretObject[],
  options: ReconcileOptions,
): Promise<LinkState[]> {
  const queue = createServerLimiter();
  const states: LinkState[] = [];
  const reconcile = async (record: SecretObject, index: number): Promise<boolean> =>
    !(states[index] = await reconcileLink(access, record, options)).problem;
  await Promise.all(records.map((record, index) => queue(serverOf(record), () => reconcile(record, index))));
  access.signal?.throwIfAborted();
  return states;
}
