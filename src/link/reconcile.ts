// One reconcile of one link: renew what is due, check what was asked, and say what is wrong. The controller, `list`,
// `renew` and `apply` all come in through `reconcileLink`.
import { hasCode, KubecredError, toKubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { followAuthority, loadAuthorityStore, withAuthority } from './authority.js';
import { type Asker, checkBindings, isControllerAllowed } from './health.js';
import { createServerLimiter } from './limits.js';
import { forbiddenError, loadPublished } from './published.js';
import { type Link, parseLink, type ReviewedConsumer, TOKEN_KEY } from './record.js';
import { createLinkSession, createRemote, isLinkError, type Remote } from './remote.js';
import { type Cause, checkConsumer, type Outcome, type Renewal, renewConsumer } from './renew.js';
import { accountOf, createFederatedRenewer, notAllowedError } from './renewers/federated.js';
import { createStoredRenewer, mintWithRenewer } from './renewers/stored.js';
import { parseLinkResource } from './resource.js';
import { isDue, ROLLING_LIFE, type Schedule, scheduleRenewer, stampOf } from './schedule.js';
import { type Access, type SecretObject, updateSecret } from './secrets.js';
import type { Consumer, LinkSpec } from './spec.js';
import { checkApplied, type LinkSource, loadSource, recordMissingError, serverOf } from './store.js';
import { parseBoundToken } from './token.js';

export interface ReconcileOptions extends Pick<Renewal, 'verify' | 'early'> {
  /** Write nothing, and report what would need writing. */
  readonly readOnly?: boolean;
  /** With `verify`, also check the controller's rights. */
  readonly asker?: Asker;
  readonly allowedHosts?: readonly string[];
  /** In place of the one that the link describes. It stays the caller's to close. */
  readonly remote?: Remote;
}

export interface ConsumerState extends ReviewedConsumer {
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
  /** With the CA in use, and no credential. Absent if the link is malformed. */
  readonly link?: LinkSpec;
  readonly consumers: readonly ConsumerState[];
  /** For a rolling renewer. */
  readonly renewer?: Schedule;
  /** Whether this reconcile renewed it. */
  readonly rolled?: boolean;
  /** Whether this reconcile saved a new CA bundle. */
  readonly hasNewAuthority?: boolean;
  readonly problem?: KubecredError;
  /** Milliseconds by which the remote's clock is ahead. */
  readonly skew?: number;
}

/** A stored link, or a federated one. */
type Active = Link | LinkSpec;

function parseActive(source: LinkSource): Active {
  if (source.record) return parseLink(source.record);
  const declared = source.resource && parseLinkResource(source.resource, source.namespace);
  if (declared?.mode === 'federated') return declared;
  throw recordMissingError(source);
}

function renewerSchedule(record: SecretObject | undefined, link: Active): Schedule | undefined {
  const token = 'token' in link && link.mode === 'rolling' ? parseBoundToken(link.token) : undefined;
  return token && scheduleRenewer(token, record?.metadata.annotations);
}

/** Returns the record and the link with a new token, if the rolling renewer was due. */
async function rollRenewer(
  access: Access,
  remote: Remote,
  record: SecretObject,
  link: Link,
  isRequested: boolean,
): Promise<{ record: SecretObject; link: Link } | undefined> {
  const { clock } = access.session.host;
  const [{ renewer }, schedule] = [link, renewerSchedule(record, link)];
  if (renewer.mode !== 'rolling' || (schedule && !isDue(schedule, clock.now()) && !isRequested)) return undefined;
  const token = await mintWithRenewer(remote, link, {
    account: renewer,
    handle: renewer.handle,
    duration: ROLLING_LIFE,
  });
  const content = { annotations: stampOf(token, clock.now()), data: { [TOKEN_KEY]: token.secret.reveal() } };
  const saved = await updateSecret(access, record, content).catch((error: unknown) => {
    throw hasCode(error, 'forbidden') ? forbiddenError(link, link) : error;
  });
  return { record: saved, link: { ...link, token: token.secret } };
}

async function checkUnchanged(access: Access, source: LinkSource): Promise<void> {
  const versionOf = ({ record, resource }: LinkSource): unknown =>
    record ? record.metadata.resourceVersion : resource?.metadata.generation;
  if (versionOf(await loadSource(access, source)) === versionOf(source)) return;
  throw new KubecredError('conflict', `link ${quote(source.name)} was changed meanwhile`, { fix: 'Try again.' });
}

/** The controller writes each consumer's Secret and a rolling link's record, and mints a federated link's tokens. */
async function checkControllerRights(access: Access, asker: Asker, link: LinkSpec, consumer: Consumer): Promise<void> {
  for (const { namespace, name } of link.mode === 'rolling' ? [consumer, link] : [consumer]) {
    const permission = { verb: 'update', resource: 'secrets', namespace, name };
    if (!(await isControllerAllowed(access, asker, link, permission))) throw forbiddenError(link, { namespace, name });
  }
  if (link.mode !== 'federated') return;
  const account = { namespace: link.namespace, name: accountOf(link, consumer) };
  const permission = { verb: 'create', resource: 'serviceaccounts', subresource: 'token', ...account };
  if (!(await isControllerAllowed(access, asker, link, permission))) throw notAllowedError(link, consumer);
}

/** A refusal leaves the other consumers to be served. A remote that cannot be reached would only fail again. */
function isRefusal(error: unknown): error is KubecredError {
  return isLinkError(error) || hasCode(error, 'object-mismatch', 'api-error', 'conflict', 'not-found', 'forbidden');
}

async function reconcileActive(
  access: Access,
  first: LinkSource,
  pinned: Active,
  options: ReconcileOptions,
): Promise<LinkState> {
  const { verify, early, readOnly, asker } = options;
  const problems: KubecredError[] = [];
  const note = (error: unknown): undefined => {
    if (!isRefusal(error)) throw error;
    problems.push(error);
  };
  const followsAuthority = pinned.certificateAuthority !== undefined && !('version' in pinned && pinned.version === 1);
  const found = new Map<ReviewedConsumer, Outcome>();
  let [source, link, hasNewAuthority] = [first, pinned, false];
  let { remote } = options;
  try {
    const store = followsAuthority ? await loadAuthorityStore(access, pinned) : undefined;
    link = withAuthority(pinned, store);
    for (const consumer of link.consumers) {
      await loadPublished(access, link, consumer).then((published) => found.set(consumer, { published }), note);
    }
    remote ??= createRemote(createLinkSession(link, access.session.host, options.allowedHosts), link, access.signal);
    if (!readOnly && source.record && 'token' in link) {
      // If the renewer cannot be renewed, its old token still serves the consumers.
      const rolled = await rollRenewer(access, remote, source.record, link, early === 'requested').catch(note);
      if (rolled) [source, link] = [{ ...source, record: rolled.record }, rolled.link];
    }
    const renewer: Renewal['renewer'] =
      'token' in link ? createStoredRenewer(remote, link) : createFederatedRenewer(access, remote, link);

    if (verify && !readOnly && store) {
      const saved = await followAuthority(access, pinned, store, remote, renewer).catch(note);
      if (saved)
        [link, hasNewAuthority] = [
          { ...link, certificateAuthority: withAuthority(pinned, saved).certificateAuthority },
          true,
        ];
    }

    const renewal = { access, link, renewer, verify, early, checkCurrent: () => checkUnchanged(access, source) };
    for (const [consumer, { published }] of found) {
      try {
        const outcome = await (readOnly ? checkConsumer : renewConsumer)(renewal, consumer, published);
        found.set(consumer, outcome);
        if (!verify) continue;
        if (!outcome.cause || outcome.cause === 'edited') await renewer.check(consumer);
        if (outcome.published.token) await checkBindings(remote, link, consumer, outcome.published.token.secret);
        if (asker) await checkControllerRights(access, asker, link, consumer);
      } catch (error) {
        note(error);
      }
    }
    if (source.record && problems.length === 0) checkApplied(source, pinned);
  } catch (error) {
    problems.unshift(toKubecredError(error));
  } finally {
    if (!options.remote) await remote?.close();
  }

  const { name, namespace, server, certificateAuthority, tlsServerName, mode, admissionPolicy } = link;
  const consumers = link.consumers.map((consumer) => {
    const { published, cause: written } = found.get(consumer) ?? {};
    return {
      ...consumer,
      schedule: published?.schedule,
      resourceVersion: published?.secret.metadata.resourceVersion,
      written,
    };
  });
  return {
    source,
    link: { name, namespace, server, certificateAuthority, tlsServerName, mode, admissionPolicy, consumers },
    consumers,
    renewer: renewerSchedule(source.record, link),
    rolled: source !== first,
    hasNewAuthority,
    problem: problems[0],
    skew: remote?.skew(),
  };
}

/** Any failure is part of the result. */
export async function reconcileLink(access: Access, source: LinkSource, options: ReconcileOptions): Promise<LinkState> {
  try {
    return await reconcileActive(access, source, parseActive(source), options);
  } catch (error) {
    return { source, consumers: [], problem: toKubecredError(error) };
  }
}

/** Reconciles each link once, with none waiting for another. */
export async function reconcileLinks(
  access: Access,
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
