import { canI } from '../../kube/reviews.js';
import type { Session } from '../../client/session.js';
import { formatDuration } from '../../core/duration.js';
import { amend, KubecredError } from '../../core/error.js';
import { endpointOf, loadAdvertisedCluster } from '../../kube/advertise.js';
import { describeObject, type ObjectRef, type Writer } from '../../kube/objects.js';
import { linkCommand, RENEWER_NAMESPACE } from '../names.js';
import { type Link, parseLink } from '../record.js';
import { createBareSession, createLinkSession, createRemote, type Remote, withToken } from '../remote.js';
import { mintAccess } from '../renew.js';
import { CLOCK_TOLERANCE } from '../schedule.js';
import type { SecretObject } from '../secrets.js';
import type { BoundToken } from '../token.js';
import type { LinkState } from '../reconcile.js';
import type { Admins } from './admins.js';
import type { Draft } from './draft.js';
import { installTargets, saveRecord } from './install.js';
import { deleteAll } from './objects.js';
import { planGeneration } from './plan-remote.js';
import { preflight } from './preflight.js';
import { prove, provisionGeneration, provisionWorker } from './provision.js';
import { findGenerations, findLegacyTokens } from './sweep.js';

export interface EstablishOptions {
  /** The link's record, if it has one. */
  readonly record?: SecretObject;
  /** Replace the renewer and the handle, although the link has them. */
  readonly rekey?: boolean;
  /** The roles to bind. A binding that someone deleted is not restored unless its role is among them. */
  readonly bind: Draft['grants'];
  /** Take nothing from the old credentials, so that a revoked link works again. */
  readonly revive?: boolean;
  /** If false, the credentials are proved at the administrator's address, and the link's own is left untried. */
  readonly verifyAddress?: boolean;
}

export interface Established extends LinkState {
  readonly link: Link;
  readonly warnings: readonly string[];
}

async function openBare({ remote: { session } }: Admins, draft: Draft, verifyAddress: boolean): Promise<Session> {
  if (verifyAddress) return createLinkSession(draft, session.host);
  return createBareSession(endpointOf(await loadAdvertisedCluster(session)), session.host);
}

/** Rights with which a worker outlives its tokens. The ClusterRoles `edit` and `admin` include the first. */
async function warnOfRights(worker: Session, link: Link, signal?: AbortSignal): Promise<string[]> {
  const { namespace, name } = link.worker;
  const rights = [
    [{ verb: 'create', resource: 'serviceaccounts', subresource: 'token', namespace, name }, 'mint tokens for itself'],
    [{ verb: 'get', resource: 'secrets', namespace: RENEWER_NAMESPACE }, "read the renewers' Secrets"],
  ] as const;
  const warnings: string[] = [];
  for (const [right, what] of rights) {
    if (!(await canI(worker, right, { signal })).allowed) continue;
    warnings.push(
      `The worker's roles let it ${what}, so whoever steals a token can keep the access. Prefer narrower ones.`,
    );
  }
  return warnings;
}

export function warnOfLegacyTokens(tokens: readonly ObjectRef[]): string[] {
  return tokens.map(
    (token) => `${describeObject(token)} on the remote is a token of the worker that never expires. It still works.`,
  );
}

/** Returns a link that has just minted. A generation that fails the proof is taken away again. */
async function proveGeneration(
  writer: Writer,
  remote: Remote,
  draft: Draft,
  uid: string,
  kept: Link | undefined,
): Promise<{ link: Link; token: BoundToken }> {
  if (kept) {
    const { mode: _mode, worker: _worker, ...decided } = draft;
    const link = { ...kept, ...decided };
    return { link, token: await prove(remote, link, writer.signal) };
  }
  const before = writer.created.length;
  try {
    const link = await provisionGeneration(writer, draft, uid, planGeneration(draft));
    return { link, token: await prove(remote, link, writer.signal) };
  } catch (error) {
    // If this fails too, the next run finds them by their labels.
    await deleteAll(writer, writer.created.slice(before).toReversed()).then(
      () => writer.created.splice(before),
      () => {},
    );
    throw error;
  }
}

function withLeftovers(error: unknown, draft: Draft, writers: Readonly<Record<string, Writer>>): unknown {
  const evidence = Object.entries(writers).flatMap(([cluster, { created }]) =>
    created.map((object) => `Already created on ${cluster}: ${describeObject(object)}`),
  );
  if (!(error instanceof KubecredError) || evidence.length === 0) return error;
  const remove = linkCommand('remove', draft, '--remote-context', 'CONTEXT');
  return amend(error, {
    evidence,
    fix: `${error.fix}\nA rerun finishes the job. To give up the link instead:\n  ${remove}`,
  });
}

/**
 * Makes both clusters agree with the draft. Whatever is in use keeps working until its replacement is proved, saved
 * and published, so any step can be the last before a crash.
 */
export async function establish(admins: Admins, draft: Draft, options: EstablishOptions): Promise<Established> {
  const { record, bind, rekey, revive, verifyAddress = true } = options;
  const { signal } = admins.remote;
  const current = record && !revive ? parseLink(record) : undefined;
  const binding = { ...draft, grants: bind };
  await preflight(admins, binding, verifyAddress);
  const [there, here]: [Writer, Writer] = [
    { ...admins.remote, created: [] },
    { ...admins.controlPlane, created: [] },
  ];
  const bare = await openBare(admins, draft, verifyAddress);
  const remote = createRemote(bare, signal);
  try {
    // A link that is revoked fails here.
    if (current) await mintAccess(remote, current, { seconds: 600 });
    const uid = await provisionWorker(there, binding);
    const { link, token } = await proveGeneration(there, remote, draft, uid, rekey ? undefined : current);
    const warnings = await warnOfRights(withToken(bare, token.secret), link, signal);
    // Listed before the save, so that a rotation that starts after it does not lose its new objects.
    const stale = (await findGenerations(there, draft)).filter(({ metadata }) => metadata.name !== link.handle.name);
    const state = await installTargets(here, await saveRecord(here, link, record), remote);
    await deleteAll(there, stale);
    if (rekey) warnings.push(...warnOfLegacyTokens(await findLegacyTokens(there, link.worker)));
    if (!verifyAddress) warnings.push(`The address ${link.server} has not been tried.`);
    const { skew = 0 } = state;
    if (Math.abs(skew) > CLOCK_TOLERANCE)
      warnings.push(`The remote's clock and this one differ by ${formatDuration(skew)}.`);
    return { ...state, link, warnings };
  } catch (error) {
    throw withLeftovers(error, draft, { 'the remote': there, 'the control plane': here });
  } finally {
    await remote.close();
  }
}
