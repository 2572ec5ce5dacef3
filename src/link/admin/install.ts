// The control plane's part of a plan, once the link is proved.
import * as v from 'valibot';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { callApi } from '../../kube/api.js';
import { createObject, deleteObjects, loadObject, objectPath, type Writer } from '../../kube/objects.js';
import type { Labels } from '../../kube/manifests.js';
import type { KubeObject } from '../../kube/watch.js';
import { authorityRef, loadAuthorityStore } from '../authority.js';
import { ID_LABEL } from '../names.js';
import { renderSecret } from '../published.js';
import { formatRecord, type LinkRecord, parseRecord } from '../record.js';
import { receiptAnnotations } from '../schedule.js';
import { loadSecret, secretRef, updateSecret, withoutKeys } from '../secrets.js';
import { consumerKey, inheritedLabels } from '../spec.js';
import { parseBoundToken } from '../token.js';
import { applyAll } from './objects.js';
import type { LinkPlan } from './link-plan.js';
import { planConsumerSecret, planPrerequisites, planRecord } from './plan-local.js';
import type { Tokens } from './provision.js';

export async function installControllerObjects(writer: Writer, { draft, effective }: LinkPlan): Promise<void> {
  // The controller must not go on to use a bundle that this plan did not.
  const store = effective === draft ? await loadAuthorityStore(writer, draft) : undefined;
  if (store?.data) await deleteObjects(writer, [secretRef(authorityRef(draft))]);
  await applyAll(writer, planPrerequisites(draft));
}

/** Gives each new consumer valid data from its first moment, and before the controller looks for it. */
export async function createConsumerSecrets(writer: Writer, { effective }: LinkPlan, tokens: Tokens): Promise<void> {
  for (const consumer of effective.consumers) {
    const token = tokens.get(consumerKey(consumer));
    if (!token || (await loadSecret(writer, secretRef(consumer)))) continue;
    const content = renderSecret(effective, consumer, token, writer.session.host.clock.now());
    await createObject(writer, planConsumerSecret(effective, consumer, content));
  }
}

/** Saves the record and reads it back, since what it replaces is about to be revoked. */
export async function saveRecord(writer: Writer, plan: LinkPlan, link: LinkRecord): Promise<void> {
  const { draft, source, kept, applied } = plan;
  const rolling = kept ? undefined : parseBoundToken(link.token);
  const annotations = {
    [ID_LABEL]: link.id,
    ...(rolling && receiptAnnotations(rolling, writer.session.host.clock.now())),
  };
  const content = { data: formatRecord(link), labels: inheritedLabels(link), annotations };
  const { record } = source;
  const labels = withoutKeys(record?.metadata.labels, Object.keys(inheritedLabels(applied ?? {})));
  await (record
    ? updateSecret(writer, { ...record, metadata: { ...record.metadata, labels }, data: {} }, content)
    : createObject(writer, planRecord(draft, content)));
  const saved = await loadSecret(writer, secretRef(link));
  if (saved && parseRecord(saved).renewer.uid === link.renewer.uid) return;
  throw new KubecredError('conflict', `link ${quote(link.name)} was overwritten as soon as it was saved`, {
    fix: 'If a GitOps tool manages its Secret, suspend that, and run this again.',
  });
}

const ownedKeys = v.optional(v.record(v.string(), v.unknown()));
const managerSchema = v.object({
  manager: v.literal('kubecred'),
  fieldsV1: v.object({ 'f:metadata': v.object({ 'f:labels': ownedKeys, 'f:annotations': ownedKeys }) }),
});

/** The labels and annotations that a Link is to have: those of the file, and those that others wrote. */
export function mergeMetadata(found: KubeObject, { draft, options }: Pick<LinkPlan, 'draft' | 'options'>): object {
  const { managedFields } = found.metadata;
  const own = [managedFields]
    .flat()
    .flatMap((entry) => (v.is(managerSchema, entry) ? entry.fieldsV1['f:metadata'] : []));
  const merge = (field: 'labels' | 'annotations'): Labels | undefined => {
    // Without a file, they stay as they are.
    if (options.basis) return found.metadata[field];
    const written = own.flatMap((owned) => Object.keys(owned[`f:${field}`] ?? {})).map((key) => key.slice('f:'.length));
    const merged = { ...withoutKeys(found.metadata[field], written), ...draft[field] };
    return Object.keys(merged).length > 0 ? merged : undefined;
  };
  return { labels: merge('labels'), annotations: merge('annotations') };
}

export async function saveResource(writer: Writer, plan: LinkPlan): Promise<void> {
  const object = plan.controlPlane.changes.find((change) => change.object.kind === 'Link')?.object;
  if (!object) return;
  const found = await loadObject(writer.session, object, writer.signal);
  if (!found) {
    await createObject(writer, object);
    return;
  }
  const body = { ...found, metadata: { ...found.metadata, ...mergeMetadata(found, plan) }, spec: object.spec };
  const call = { method: 'PUT', path: objectPath(object), body, signal: writer.signal };
  await callApi(writer.session, call, v.object({}));
}
