// The remote's part of a plan, up to the proof that the link works. Nothing that is in use is revoked here.
import { KubecredError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { sleep } from '../../core/wait.js';
import type { Manifest } from '../../kube/manifests.js';
import {
  covers,
  createObject,
  deleteObjects,
  describeObject,
  ensureObject,
  loadObject,
  type Writer,
} from '../../kube/objects.js';
import { mintToken } from '../../kube/token-request.js';
import { GENERATION_LABEL, RENEWER_NAMESPACE } from '../names.js';
import type { LinkRecord } from '../record.js';
import { identify, isLinkError, type Remote } from '../remote.js';
import type { Renewer } from '../renewers/renewer.js';
import { createStoredRenewer } from '../renewers/stored.js';
import { ROLLING_LIFE } from '../schedule.js';
import { loadSecret, textOf } from '../secrets.js';
import { type Consumer, consumerKey } from '../spec.js';
import { type BoundToken, parseBoundToken } from '../token.js';
import { wrongClusterError } from './admins.js';
import { namesAccount } from './attest.js';
import { handOver } from './bindings.js';
import { pinLink } from './generation.js';
import { applyAll, without } from './objects.js';
import type { LinkPlan } from './link-plan.js';
import { type Generation, planGeneration, planWorker } from './plan-remote.js';
import { ADMISSION_API, planPolicy } from './policy.js';

/** A token for each consumer, by its key. */
export type Tokens = ReadonlyMap<string, BoundToken>;

const ANCHOR_TIMEOUT_MS = 15_000;
const PROPAGATION_MS = 10_000;
const LONGEST_PAUSE_MS = 250;
const ROLLING_ADVICE = 'use a renewer that expires, with --renewer rolling or with renewer: rolling in the Link.';

/** New rights and policies take a moment to reach every API server. */
export async function retrying<T>(
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
  isTransient: (error: unknown) => boolean = isLinkError,
  timeoutMs = PROPAGATION_MS,
): Promise<T> {
  const giveUpAt = performance.now() + timeoutMs;
  for (let pause = 10; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    try {
      return await work();
    } catch (error) {
      if (!isTransient(error) || performance.now() > giveUpAt) throw error;
    }
    await sleep(pause, signal);
  }
}

/** Does for each consumer what the controller will do. */
export async function prove<C extends Consumer>(renewer: Renewer<C>, consumers: readonly C[]): Promise<Tokens> {
  const tokens = new Map<string, BoundToken>();
  for (const consumer of consumers) tokens.set(consumerKey(consumer), await renewer.mint(consumer, consumer.seconds));
  return tokens;
}

/** Binds the consumers' roles, and takes away the others before any token is published. */
export async function provisionAccess(writer: Writer, { draft, access, remote, handovers }: LinkPlan): Promise<void> {
  await applyAll(writer, access);
  await handOver(writer, handovers, 'add');
  const isInTheWay = (object: Manifest): boolean =>
    object.apiVersion === ADMISSION_API || draft.consumers.some(({ subject }) => covers(object.subjects, [subject]));
  await deleteObjects(writer, remote.stale.filter(isInTheWay));
}

async function createAnchor(writer: Writer, anchor: Manifest): Promise<Secret> {
  await createObject(writer, anchor).catch((error: unknown) => {
    if (!(error instanceof KubecredError) || ![400, 403, 422].includes(error.status ?? 0)) throw error;
    const summary = 'the remote refuses to create the anchor, a token Secret that never expires';
    const fix = `Where a policy bans such Secrets, ${ROLLING_ADVICE}`;
    throw new KubecredError('link-anchor-refused', summary, { evidence: [error.message], fix });
  });
  const load = async (): Promise<Secret> => {
    const token = textOf((await loadSecret(writer, anchor)) ?? {}, 'token');
    if (token) return new Secret(token);
    const fix = `That is the job of kube-controller-manager's token controller. If the remote runs none, ${ROLLING_ADVICE}`;
    throw new KubecredError('link-anchor-unfilled', `the remote put no token into ${describeObject(anchor)}`, { fix });
  };
  return retrying(writer.signal, load, isLinkError, ANCHOR_TIMEOUT_MS);
}

async function createRenewer(writer: Writer, { name, renewer, renewerSecret }: Generation): Promise<Secret> {
  const { uid } = (await createObject(writer, renewer)).metadata;
  if (renewerSecret.type !== 'Opaque') return createAnchor(writer, renewerSecret);
  const boundTo = { name, uid: (await createObject(writer, renewerSecret)).metadata.uid };
  const spec = { namespace: RENEWER_NAMESPACE, name, uid, boundTo, duration: ROLLING_LIFE };
  return (await mintToken(writer.session, spec, { signal: writer.signal })).token;
}

async function provisionPolicy(writer: Writer, { draft }: LinkPlan, { name }: Generation): Promise<void> {
  // The token is dropped.
  const spec = { namespace: RENEWER_NAMESPACE, name, duration: 600_000 };
  const { token } = await mintToken(writer.session, spec, { signal: writer.signal });
  await applyAll(writer, planPolicy(draft, parseBoundToken(token)?.audiences ?? []));
}

/** Returns a record that has just minted. */
export async function provisionStored(
  writer: Writer,
  remote: Remote,
  plan: LinkPlan,
  generation: Generation,
): Promise<{ link: LinkRecord; tokens: Tokens }> {
  const { draft, kept } = plan;
  // First, since it is what a remote is most likely to refuse.
  const token = kept?.token ?? (await createRenewer(writer, generation));
  // Nothing is granted until the link's address has accepted a token of the cluster that is being written to.
  await retrying(writer.signal, async () => {
    if (!(await identify(remote, token))) throw await wrongClusterError(writer, draft);
  });
  const uids = new Map<string, string | undefined>();
  for (const consumer of draft.consumers) {
    const worker = planWorker(draft, consumer);
    const found = await loadObject(writer.session, worker, writer.signal);
    // Rights are given by name, so an old renewer could mint for a new account.
    const mayMint = plan.remote.stale.filter((role) =>
      namesAccount(role, consumer.remoteNamespace, consumer.subject.name),
    );
    if (!found) await deleteObjects(writer, mayMint);
    const stored = found ?? (consumer.serviceAccount ? undefined : await ensureObject(writer, worker));
    uids.set(describeObject(worker), stored?.metadata.uid);
  }
  await provisionAccess(writer, plan);
  if (plan.hasPolicy) await provisionPolicy(writer, plan, generation);
  for (const object of [generation.renewer, generation.renewerSecret, ...generation.handles]) {
    uids.set(describeObject(object), (await ensureObject(writer, object, { update: true })).metadata.uid);
  }
  const leaving = kept?.consumers.map(({ worker, remoteNamespace: namespace }) => ({ ...worker, namespace }));
  await applyAll(writer, planGeneration(draft, generation.name, leaving).rights);
  const link = pinLink(draft, generation, token, (object) => uids.get(describeObject(object)));
  const tokens = await retrying(writer.signal, () => prove(createStoredRenewer(remote, link), link.consumers));
  return { link, tokens };
}

/** Deletes a new generation that has failed. If this fails too, the next run finds it by its labels. */
export async function discardGeneration(writer: Writer): Promise<void> {
  const own = writer.created.filter(({ metadata }) => metadata.labels?.[GENERATION_LABEL]);
  await deleteObjects(writer, own.toReversed());
  writer.created.splice(0, Infinity, ...without(writer.created, own));
}
