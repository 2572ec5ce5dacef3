// Bindings that others have made for a link's identities. They would lose their effect when one is replaced.
import * as v from 'valibot';
import { type Binding, bindingSchema, bindsSubject, listBindings, usernameOf } from '../../issue/bindings.js';
import { callApi } from '../../kube/api.js';
import { RBAC_GROUP, type RbacSubject } from '../../kube/manifests.js';
import { type Cluster, describeObject, type ListedObject, objectPath } from '../../kube/objects.js';
import { CONSUMERS } from '../consumers/index.js';
import { ID_LABEL, RENEWER_NAMESPACE } from '../names.js';
import { accountSubject, rightOf } from '../rbac.js';
import { isRecord } from '../record.js';
import { loadSecret, secretRef, textOf } from '../secrets.js';
import { describeRight, findConsumer, type LinkSpec } from '../spec.js';
import type { Admins } from './admins.js';
import { type Draft, subjectOf } from './draft.js';
import { remoteNamespaces } from './plan-remote.js';

/** One binding of someone else's, and what becomes of the identity that it names. */
export interface Handover {
  readonly binding: Binding;
  readonly from: RbacSubject;
  /** Absent if the consumer is gone. */
  readonly to?: RbacSubject;
}

/** Until format 2, Argo CD's key `namespaces` was the user's. Now it limits Argo CD to the namespaces of its rights. */
async function questionScope(controlPlane: Cluster, draft: Draft, hasOthers: boolean): Promise<string[]> {
  const questions: string[] = [];
  for (const consumer of draft.consumers) {
    const wanted = CONSUMERS[consumer.for].otherData?.({ ...draft, consumer }).namespaces;
    const found = wanted && textOf((await loadSecret(controlPlane, secretRef(consumer))) ?? {}, 'namespaces');
    if (found === wanted || !(found || hasOthers)) continue;
    questions.push(
      `Argo CD will be limited to ${wanted}, in place of ${found || 'all namespaces'}. Add rights for the others.`,
    );
  }
  return questions;
}

export async function reviewOthers(
  { controlPlane, remote }: Admins,
  draft: Draft,
  applied: LinkSpec | undefined,
  found: readonly ListedObject[],
): Promise<{ handovers: Handover[]; questions: string[]; warnings: string[] }> {
  const identities = (applied?.consumers ?? []).map((old) => {
    const [from, to] = [subjectOf(applied ?? draft, old, draft.issuer), findConsumer(draft.consumers, old)?.subject];
    return { from, to, ends: !old.serviceAccount && (!to || usernameOf(to) !== usernameOf(from)) };
  });
  // A worker can also be left from a record that was lost.
  const known = [...identities.map(({ from }) => from), ...draft.consumers.map(({ subject }) => subject)];
  for (const { kind, metadata } of found) {
    if (kind !== 'ServiceAccount' || metadata.namespace === RENEWER_NAMESPACE) continue;
    const from = accountSubject({ namespace: '', ...metadata });
    if (known.every((one) => usernameOf(one) !== usernameOf(from)))
      identities.push({ from, to: undefined, ends: true });
  }
  const isFormat1 = isRecord(applied) && applied.version === 1;
  if (!isFormat1 && !identities.some(({ ends }) => ends)) return { handovers: [], questions: [], warnings: [] };
  const { items, complete } = await listBindings(remote, remoteNamespaces(draft));
  const others = items
    .filter(({ metadata }) => metadata.labels[ID_LABEL] === undefined)
    .flatMap((binding) => identities.flatMap((who) => (bindsSubject(binding, who.from) ? { binding, ...who } : [])));
  const handovers = others.filter(({ ends }) => ends);
  const questions = handovers.map(({ binding, from, to }) => {
    const outcome = to ? `It will be changed to name ${usernameOf(to)}.` : 'It will lose its effect.';
    return `${describeObject(binding)} is not the link's, and gives ${describeRight(rightOf(binding))} to ${usernameOf(from)}, which ends. ${outcome}`;
  });
  if (isFormat1) questions.push(...(await questionScope(controlPlane, draft, others.length > 0)));
  const unseen = 'You cannot list every binding. Any that you made for a replaced identity may lose its effect.';
  return { handovers, questions, warnings: complete ? [] : [unseen] };
}

/** Both identities are named while consumers change over, and the old one is dropped afterwards. */
export async function handOver(
  { session, signal }: Cluster,
  handovers: readonly Handover[],
  step: 'add' | 'drop',
): Promise<void> {
  for (const { binding, from, to } of handovers) {
    if (!to) continue;
    const path = objectPath(binding);
    const stored = await callApi(session, { path, signal }, v.looseObject({}));
    const { metadata, subjects } = v.parse(bindingSchema, stored);
    const replaced = usernameOf(step === 'add' ? to : from);
    const kept = subjects.filter((one) => one.kind === 'Group' || usernameOf(one, metadata.namespace) !== replaced);
    const added = step === 'add' ? [to.kind === 'User' ? { apiGroup: RBAC_GROUP, ...to } : to] : [];
    const body = { ...stored, subjects: [...kept, ...added] };
    await callApi(session, { method: 'PUT', path, body, signal }, v.object({}));
  }
}
