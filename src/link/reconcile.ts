// One reconcile of one link: renew what is due, check what was asked, and say what is wrong. The controller, `list`,
// `renew` and `apply` all come in through `reconcileLink`.
import { hasCode, KubecredError, toKubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import type { Cluster } from '../kube/objects.js';
import { adopt, isLinkDeleted } from './adopt.js';
import { followAuthority, loadAuthorityStore, withAuthority } from './authority.js';
import { type Asker, checkCompanions, checkControllerRights, findLost, probeRights } from './health.js';
import { createServerLimiter } from './limits.js';
import { explainForbiddenSecret, loadPublished } from './published.js';
import { checkRenewerToken, isRecord, type LinkRecord, TOKEN_KEY } from './record.js';
import { createLinkSession, createRemote, isLinkError, type Remote } from './remote.js';
import { type Cause, checkConsumer, type LinkOutcome, type LinkRenewal, renewConsumer } from './renew.js';
import { createFederatedRenewer } from './renewers/federated.js';
import { inspect } from './renewers/inspect.js';
import { createStoredRenewer, mintWithRenewer } from './renewers/stored.js';
import { isDue, ROLLING_LIFE, type Schedule, scheduleRenewer, receiptAnnotations } from './schedule.js';
import { type SecretObject, updateSecret } from './secrets.js';
import type { Consumer, LinkSpec, BoundRole } from './spec.js';
import {
  checkApplied,
  linkDeletedError,
  type LinkSource,
  loadSource,
  serverOf,
  requireApplied,
  specOf,
} from './store.js';
import { parseBoundToken } from './token.js';

export interface ReconcileOptions extends Pick<LinkRenewal, 'verify' | 'early'> {
  /** Write nothing, and report what would need writing. */
  readonly readOnly?: boolean;
  /** With `verify`, also check the controller's rights, and the objects beside each consumer's Secret. */
  readonly asker?: Asker;
  readonly allowedHosts?: readonly string[];
  /** In place of the one that the link describes. It stays the caller's to close. */
  readonly remote?: Remote;
}

export interface ConsumerState extends Consumer {
  /** The rights that the remote was seen to grant. */
  readonly granted?: BoundRole[];
  readonly schedule?: Schedule;
  /** That of its Secret. */
  readonly resourceVersion?: string;
  /** Why this reconcile wrote it. */
  readonly written?: Cause;
}

/** What is known of a link after a reconcile. */
export interface LinkState {
  /** As last read or written. */
  readonly source: LinkSource;
  /** With the CA in use. Absent if the link is malformed. */
  readonly link?: LinkSpec;
  readonly consumers: readonly ConsumerState[];
  /** For a rolling renewer. */
  readonly renewer?: Schedule;
  /** Whether this reconcile renewed it. */
  readonly rolled?: boolean;
  /** Whether this reconcile saved a new CA bundle. */
  readonly hasNewAuthority?: boolean;
  readonly problem?: KubecredError;
  /** What could not be checked. */
  readonly unchecked?: readonly string[];
  /** Milliseconds by which the remote's clock is ahead. */
  readonly skew?: number;
}

function renewerSchedule(record: SecretObject | undefined, link: LinkSpec): Schedule | undefined {
  const token = isRecord(link) && link.mode === 'rolling' ? parseBoundToken(link.token) : undefined;
  return token && scheduleRenewer(token, record?.metadata.annotations);
}

/** Returns the record and the link with a new token, if the rolling renewer was due. */
async function rollRenewer(
  access: Cluster,
  remote: Remote,
  record: SecretObject,
  link: LinkRecord,
  isRequested: boolean,
): Promise<{ record: SecretObject; link: LinkRecord } | undefined> {
  const { clock } = access.session.host;
  const [{ renewer }, schedule] = [link, renewerSchedule(record, link)];
  if (renewer.mode !== 'rolling' || (schedule && !isDue(schedule, clock.now()) && !isRequested)) return undefined;
  const token = await mintWithRenewer(remote, link, { ...renewer, boundTo: renewer.handle, duration: ROLLING_LIFE });
  const content = { annotations: receiptAnnotations(token, clock.now()), data: { [TOKEN_KEY]: token.secret.reveal() } };
  const saved = await updateSecret(access, record, content).catch(explainForbiddenSecret(link, link));
  return { record: saved, link: { ...link, token: token.secret } };
}

async function checkUnchanged(access: Cluster, source: LinkSource): Promise<void> {
  const versionOf = ({ record, resource }: LinkSource): unknown =>
    record ? record.metadata.resourceVersion : resource?.metadata.generation;
  if (versionOf(await loadSource(access, source)) === versionOf(source)) return;
  throw new KubecredError('conflict', `link ${quote(source.name)} was changed meanwhile`, { fix: 'Try again.' });
}

/** A refusal leaves the other consumers to be served. A remote that cannot be reached would only fail again. */
function isRefusal(error: unknown): error is KubecredError {
  return isLinkError(error) || hasCode(error, 'object-mismatch', 'api-error', 'conflict', 'not-found', 'forbidden');
}

const UNINSPECTED = 'Its rights cannot be read from the remote until --side hub and --side remote are applied again';

async function reconcileSpec(
  access: Cluster,
  first: LinkSource,
  pinned: LinkSpec,
  options: ReconcileOptions,
): Promise<LinkState> {
  const { verify, early, readOnly, asker } = options;
  const problems: KubecredError[] = [];
  const note = (error: unknown): undefined => {
    if (!isRefusal(error)) throw error;
    problems.push(error);
  };
  const found = new Map<Consumer, LinkOutcome>();
  const grants = new Map<Consumer, BoundRole[]>();
  const unchecked: string[] = [];
  let [source, link, rolled, hasNewAuthority] = [first, pinned, false, false];
  let { remote } = options;
  try {
    const store = pinned.certificateAuthority ? await loadAuthorityStore(access, pinned) : undefined;
    link = withAuthority(pinned, store);
    for (const consumer of link.consumers) {
      await loadPublished(access, link, consumer).then((published) => found.set(consumer, { published }), note);
    }
    if (await isLinkDeleted(access, source, pinned)) throw linkDeletedError(link);
    if (!readOnly) source = (await adopt(access, source, pinned, found).catch(note)) ?? source;

    remote ??= createRemote(createLinkSession(link, access.session.host, options.allowedHosts), link, access.signal);
    if (!readOnly && source.record && isRecord(link)) {
      // If the renewer cannot be renewed, its old token still serves the consumers.
      const next = await rollRenewer(access, remote, source.record, link, early === 'requested').catch(note);
      if (next) [source, link, rolled] = [{ ...source, record: next.record }, next.link, true];
    }
    const renewer: LinkRenewal['renewer'] = isRecord(link)
      ? createStoredRenewer(remote, link)
      : createFederatedRenewer(access, remote, link);
    const saved =
      verify && !readOnly && store && (await followAuthority(access, pinned, store, remote, renewer).catch(note));
    if (saved) {
      link = { ...link, certificateAuthority: withAuthority(pinned, saved).certificateAuthority };
      hasNewAuthority = true;
    }

    const renewal = { access, link, renewer, verify, early, checkCurrent: () => checkUnchanged(access, source) };
    for (const [consumer, { published }] of found) {
      try {
        const outcome = await (readOnly ? checkConsumer : renewConsumer)(renewal, consumer, published);
        found.set(consumer, outcome);
        if (!verify || !outcome.published.token) continue;
        if (!outcome.cause || outcome.cause === 'edited') await renewer.check(consumer);
        const granted = await probeRights(remote, consumer, outcome.published.token.secret);
        if (isRecord(link)) grants.set(consumer, granted);
        const lost = findLost(link, consumer, granted);
        if (lost) throw lost;
        if (!asker) continue;
        await checkControllerRights(renewal, consumer, asker);
        unchecked.push(...(await checkCompanions(renewal, consumer)));
      } catch (error) {
        note(error);
      }
    }
    if (verify && !isRecord(link) && problems.every(({ code }) => code === 'link-binding-gone')) {
      const inspections = await inspect(access, remote, link);
      if (!inspections) unchecked.push(UNINSPECTED);
      for (const { consumer, granted, problem } of inspections ?? []) {
        grants.set(consumer, granted);
        if (problem) problems.push(problem);
      }
    }
    if (verify && source.record && problems.length === 0) checkApplied(source, pinned);
  } catch (error) {
    problems.unshift(toKubecredError(error));
  } finally {
    if (!options.remote) await remote?.close();
  }

  const consumers = link.consumers.map((consumer) => {
    const { published, cause: written } = found.get(consumer) ?? {};
    const resourceVersion = published?.secret.metadata.resourceVersion;
    return { ...consumer, granted: grants.get(consumer), schedule: published?.schedule, resourceVersion, written };
  });
  const [renewer, skew] = [renewerSchedule(source.record, link), remote?.skew()];
  return { source, link, consumers, renewer, rolled, hasNewAuthority, problem: problems[0], unchecked, skew };
}

/** Any failure is part of the result. */
export async function reconcileLink(access: Cluster, known: LinkSource, options: ReconcileOptions): Promise<LinkState> {
  let source = known;
  try {
    // A record and its Link are written one after the other.
    const isWhole = source.resource && (source.record || specOf(source).mode === 'federated');
    if (!isWhole) source = await loadSource(access, source);
    const link = requireApplied(source);
    if (isRecord(link)) checkRenewerToken(link);
    return await reconcileSpec(access, source, link, options);
  } catch (error) {
    return { source, consumers: [], problem: toKubecredError(error) };
  }
}

/** Reconciles each link once, with none waiting for another. */
export async function reconcileLinks(
  access: Cluster,
  sources: readonly LinkSource[],
  options: ReconcileOptions,
): Promise<LinkState[]> {
  const limit = createServerLimiter();
  const states: LinkState[] = [];
  const reconcile = async (source: LinkSource, index: number): Promise<boolean> =>
    !(states[index] = await reconcileLink(access, source, options)).problem;
  await Promise.all(sources.map((source, index) => limit(serverOf(source), () => reconcile(source, index))));
  access.signal?.throwIfAborted();
  return states;
}
