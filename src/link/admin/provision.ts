// The remote's part of a plan, up to the proof that the link works. Nothing that is in use is revoked here.
import { KubecredError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { sleep } from '../../core/wait.js';
import type { Manifest } from '../../kube/manifests.js';
import { covers, createObject, describeObject, loadObject, type Writer } from '../../kube/objects.js';
import { mintToken } from '../../kube/token-request.js';
import { GENERATION_LABEL, RENEWER_NAMESPACE } from '../names.js';
import type { Link } from '../record.js';
import { isLinkError, type Remote } from '../remote.js';
import type { Renewer } from '../renewers/renewer.js';
import { createStoredRenewer } from '../renewers/stored.js';
import { ROLLING_LIFE } from '../schedule.js';
import { loadSecret, textOf } from '../secrets.js';
import { type Consumer, consumerKey } from '../spec.js';
import { type BoundToken, parseBoundToken } from '../token.js';
import { namesAccount } from './attest.js';
import { subjectOf, workerOf } from './draft.js';
import { pinLink } from './generation.js';
import { applyAll, applyObject, deleteAll, without } from './objects.js';
import type { Plan } from './plan.js';
import { type Generation, planGeneration, planWorker } from './plan-remote.js';
import { ADMISSION_API, planPolicy } from './policy.js';

/** A token for each consumer, by its key. */
export type Tokens = ReadonlyMap<string, BoundToken>;

const ANCHOR_TIMEOUT_MS = 15_000;
const PROPAGATION_MS = 10_000;
const ROLLING_ADVICE = 'use a renewer that expires, with --renewer rolling or with renewer: rolling in the Link.';

/** New rights and policies take a moment to reach every API server. */
export async function retrying<T>(
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
  isTransient: (error: unknown) => boolean = isLinkError,
  timeoutMs = PROPAGATION_MS,
): Promise<T> {
  for (const giveUpAt = performance.now() + timeoutMs; ; await sleep(250, signal)) {
    try {
      return await work();
    } catch (error) {
      if (!isTransient(error) || performance.now() > giveUpAt) throw error;
    }
  }
}

/** Does for each consumer what the controller will do. */
export async function prove<C extends Consumer>(
  renewer: Pick<Renewer<C>, 'mint'>,
  consumers: readonly C[],
): Promise<Tokens> {
  const tokens = new Map<string, BoundToken>();
  for (const consumer of consumers) tokens.set(consumerKey(consumer), await renewer.mint(consumer, consumer.seconds));
  return tokens;
}

/** Binds the consumers' roles, and takes away the others before any token is published. */
export async function provisionAccess(writer: Writer, { draft, access, remote }: Plan): Promise<void> {
  await applyAll(writer, access);
  const subjects = draft.consumers.map((consumer) => subjectOf(draft, consumer));
  const isInTheWay = (object: Manifest): boolean =>
    object.apiVersion === ADMISSION_API || subjects.some((subject) => covers(object.subjects, [subject]));
  await deleteAll(writer, remote.stale.filter(isInTheWay));
}

async function createAnchor(writer: Writer, anchor: Manifest): Promise<Secret> {
  await createObject(writer, anchor).catch((error: unknown) => {
    if (!(error instanceof KubecredError) || ![400, 403, 422].includes(error.status ?? 0)) throw error;
    throw new KubecredError(
      'link-anchor-refused',
      'the remote refuses to create the anchor, a token Secret that never expires',
      {
        evidence: [error.message],
        fix: `Where a policy bans such Secrets, ${ROLLING_ADVICE}`,
      },
    );
  });
  const giveUpAt = performance.now() + ANCHOR_TIMEOUT_MS;
  for (let pause = 10; performance.now() < giveUpAt; pause = Math.min(pause * 2, 1000)) {
    const token = textOf((await loadSecret(writer, anchor)) ?? {}, 'token');
    if (token) return new Secret(token);
    await sleep(pause, writer.signal);
  }
  throw new KubecredError('link-anchor-unfilled', `the remote put no token into ${describeObject(anchor)}`, {
    fix: `That is the job of kube-controller-manager's token controller. If the remote runs none, ${ROLLING_ADVICE}`,
  });
}

async function createRenewer(writer: Writer, { name, renewer, renewerSecret }: Generation): Promise<Secret> {
  const { uid } = (await createObject(writer, renewer)).metadata;
  if (renewerSecret.type !== 'Opaque') return createAnchor(writer, renewerSecret);
  const boundTo = { name, uid: (await createObject(writer, renewerSecret)).metadata.uid };
  const spec = { namespace: RENEWER_NAMESPACE, name, uid, boundTo, duration: ROLLING_LIFE };
  return (await mintToken(writer.session, spec, { signal: writer.signal })).token;
}

async function provisionPolicy(writer: Writer, { draft }: Plan, { name }: Generation): Promise<void> {
  // The token is dropped.
  const spec = { namespace: RENEWER_NAMESPACE, name, duration: 600_000 };
  const { token } = await mintToken(writer.session, spec, { signal: writer.signal });
  await applyAll(writer, planPolicy(draft, parseBoundToken(token)?.audiences ?? []));
}

async function provision(
  writer: Writer,
  remote: Remote,
  plan: Plan,
  generation: Generation,
): Promise<{ link: Link; tokens: Tokens }> {
  const { draft, kept } = plan;
  // First, since it is what a remote is most likely to refuse.
  const token = kept?.token ?? (await createRenewer(writer, generation));
  const uids = new Map<string, string | undefined>();
  for (const consumer of draft.consumers) {
    const worker = planWorker(draft, consumer);
    const found = await loadObject(writer.session, worker, writer.signal);
    // Rights are given by name, so an old renewer could mint for a new account.
    if (!found)
      await deleteAll(
        writer,
        plan.remote.stale.filter((role) => namesAccount(role, workerOf(draft, consumer))),
      );
    uids.set(describeObject(worker), consumer.serviceAccount ? found?.metadata.uid : await applyObject(writer, worker));
  }
  await provisionAccess(writer, plan);
  if (draft.admissionPolicy) await provisionPolicy(writer, plan, generation);
  for (const object of [generation.renewer, generation.renewerSecret, ...generation.handles]) {
    uids.set(describeObject(object), await applyObject(writer, object));
  }
  const leaving = kept?.consumers.map(({ worker, remoteNamespace }) => ({
    name: worker.name,
    namespace: remoteNamespace,
  }));
  await applyAll(writer, planGeneration(draft, generation.name, leaving).rights);
  const link = pinLink(draft, generation, token, (object) => uids.get(describeObject(object)));
  return {
    link,
    tokens: await retrying(writer.signal, () => prove(createStoredRenewer(remote, link), link.consumers)),
  };
}

/** Returns a record that has just minted. A new generation that fails is deleted again. */
export async function provisionStored(
  writer: Writer,
  remote: Remote,
  plan: Plan,
  generation: Generation,
): Promise<{ link: Link; tokens: Tokens }> {
  try {
    return await provision(writer, remote, plan, generation);
  } catch (error) {
    const own = plan.kept ? [] : writer.created.filter(({ metadata }) => metadata.labels?.[GENERATION_LABEL]);
    // If this fails too, the next run finds them by their labels.
    await deleteAll(writer, own.toReversed()).then(
      () => writer.created.splice(0, Infinity, ...without(writer.created, own)),
      () => {},
    );
    throw error;
  }
}
