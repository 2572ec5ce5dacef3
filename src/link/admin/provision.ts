import { KubecredError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { sleep } from '../../core/wait.js';
import { createObject, describeObject, ensureObject, loadObject, type Writer } from '../../kube/objects.js';
import type { Manifest } from '../../kube/manifests.js';
import { mintToken } from '../../kube/token-request.js';
import { RENEWER_NAMESPACE } from '../names.js';
import type { Link } from '../record.js';
import type { Remote } from '../remote.js';
import { mintAccess } from '../renew.js';
import { ROLLING_LIFE } from '../schedule.js';
import { loadSecret, textOf } from '../secrets.js';
import { type BoundToken, parseBoundToken } from '../token.js';
import { type Draft, longestSeconds } from './draft.js';
import { applyObject, deleteAll } from './objects.js';
import { type Generation, planNamespaces, planWorker, planWorkerBindings } from './plan-remote.js';
import { planPolicy } from './policy.js';
import { findGenerations } from './sweep.js';

const ANCHOR_TIMEOUT_MS = 15_000;
const PROOF_TIMEOUT_MS = 10_000;

/** Returns the worker's UID. */
export async function provisionWorker(writer: Writer, draft: Draft): Promise<string> {
  const { session, signal } = writer;
  for (const namespace of planNamespaces(draft)) await ensureObject(writer, namespace);
  const account = planWorker(draft);
  const found = await loadObject(session, account, signal);
  // Rights are given by name, so an old renewer could mint for the new account.
  if (!found) await deleteAll(writer, await findGenerations(writer, draft));
  const { uid } = (found ?? (await createObject(writer, account))).metadata;
  for (const binding of planWorkerBindings(draft)) await ensureObject(writer, binding);
  if (draft.admissionPolicy) {
    // The API server's audiences show only in a token. This one is dropped.
    const { token } = await mintToken(session, { ...draft.worker, uid, duration: 600_000 }, { signal });
    for (const object of planPolicy(draft, parseBoundToken(token)?.audiences ?? [])) await applyObject(writer, object);
  }
  return uid;
}

async function awaitAnchor(writer: Writer, anchor: Manifest): Promise<Secret> {
  const giveUpAt = performance.now() + ANCHOR_TIMEOUT_MS;
  for (let pause = 25; performance.now() < giveUpAt; pause = Math.min(pause * 2, 1000)) {
    const token = textOf((await loadSecret(writer, anchor)) ?? {}, 'token');
    if (token) return new Secret(token);
    await sleep(pause, writer.signal);
  }
  throw new KubecredError('link-anchor-unfilled', `the remote put no token into ${describeObject(anchor)}`, {
    fix: "That is the job of kube-controller-manager's token controller. If the remote runs none, use --renewer rolling.",
  });
}

/** Creates a new renewer and handle beside any that are in use, and returns the record that would use them. */
export async function provisionGeneration(
  writer: Writer,
  { mode, ...draft }: Draft,
  workerUid: string,
  generation: Generation,
): Promise<Link> {
  const { name } = generation;
  const create = async (object: Manifest): Promise<string> => (await createObject(writer, object)).metadata.uid;
  const handle = { name, uid: await create(generation.handle) };
  const account = { namespace: RENEWER_NAMESPACE, name, uid: await create(generation.renewer) };
  for (const object of generation.rights) await create(object);
  const own = { name, uid: await create(generation.renewerSecret) };
  const common = { version: 1, ...draft, worker: { ...draft.worker, uid: workerUid }, handle } as const;
  if (mode === 'anchor') {
    return { ...common, renewer: { mode, ...account }, token: await awaitAnchor(writer, generation.renewerSecret) };
  }
  const spec = { ...account, boundTo: own, duration: ROLLING_LIFE };
  const { token } = await mintToken(writer.session, spec, { signal: writer.signal });
  return { ...common, renewer: { mode, ...account, handle: own }, token };
}

/** Does what the controller will do. New rights and policies take a moment to reach every API server. */
export async function prove(remote: Remote, link: Link, signal?: AbortSignal): Promise<BoundToken> {
  const giveUpAt = performance.now() + PROOF_TIMEOUT_MS;
  for (;;) {
    try {
      return await mintAccess(remote, link, { seconds: longestSeconds(link) });
    } catch (error) {
      if (!(error instanceof KubecredError && error.code.startsWith('link-')) || performance.now() > giveUpAt)
        throw error;
      await sleep(250, signal);
    }
  }
}
