// The control plane's part of a plan, once the link is proved.
import * as v from 'valibot';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { callApi } from '../../kube/api.js';
import { createObject, objectPath, type Writer } from '../../kube/objects.js';
import { authorityRef, loadAuthorityStore } from '../authority.js';
import { ID_LABEL } from '../names.js';
import { renderSecret } from '../published.js';
import { formatLink, type Link, parseLink } from '../record.js';
import { stampOf } from '../schedule.js';
import { loadSecret, secretRef, updateSecret } from '../secrets.js';
import { consumerKey } from '../spec.js';
import { loadResource } from '../store.js';
import { parseBoundToken } from '../token.js';
import { applyAll, deleteAll } from './objects.js';
import type { Plan } from './plan.js';
import { planConsumerSecret, planControllerObjects, planLocalNamespaces, planRecord } from './plan-local.js';
import type { Tokens } from './provision.js';

export async function installControllerObjects(writer: Writer, { draft, effective }: Plan): Promise<void> {
  await applyAll(writer, planLocalNamespaces(draft));
  // The controller must not go on to use a bundle that this plan did not.
  const store = effective === draft ? await loadAuthorityStore(writer, draft) : undefined;
  if (store?.data) await deleteAll(writer, [secretRef(authorityRef(draft))]);
  await applyAll(writer, planControllerObjects(draft));
}

/** Gives each new consumer valid data from its first moment, and before the controller looks for it. */
export async function createConsumerSecrets(writer: Writer, { effective }: Plan, tokens: Tokens): Promise<void> {
  for (const consumer of effective.consumers) {
    const token = tokens.get(consumerKey(consumer));
    if (!token || (await loadSecret(writer, secretRef(consumer)))) continue;
    const content = renderSecret(effective, consumer, token, writer.session.host.clock.now());
    await createObject(writer, planConsumerSecret(effective, consumer, content));
  }
}

/** Saves the record and reads it back, since what it replaces is about to be revoked. */
export async function saveRecord(writer: Writer, { draft, source, kept }: Plan, link: Link): Promise<void> {
  const rolling = kept ? undefined : parseBoundToken(link.token);
  const annotations = { [ID_LABEL]: link.id, ...(rolling && stampOf(rolling, writer.session.host.clock.now())) };
  const content = { data: formatLink(link), annotations };
  await (source.record
    ? updateSecret(writer, { ...source.record, data: {} }, content)
    : createObject(writer, planRecord(draft, content)));
  const saved = await loadSecret(writer, secretRef(link));
  if (saved && parseLink(saved).renewer.uid === link.renewer.uid) return;
  throw new KubecredError('conflict', `link ${quote(link.name)} was overwritten as soon as it was saved`, {
    fix: 'If a GitOps tool manages its Secret, suspend that, and run this again.',
  });
}

/** Replaces the whole spec, and keeps the labels and annotations of others. */
export async function saveResource(writer: Writer, { draft, controlPlane }: Plan): Promise<void> {
  const object = controlPlane.changes.find((change) => change.object.kind === 'Link')?.object;
  if (!object) return;
  const found = await loadResource(writer, draft);
  if (!found) {
    await createObject(writer, object);
    return;
  }
  const labels = { ...found.metadata.labels, ...object.metadata.labels };
  const annotations = { ...found.metadata.annotations, ...object.metadata.annotations };
  const body = { ...found, metadata: { ...found.metadata, labels, annotations }, spec: object.spec };
  await callApi(writer.session, { method: 'PUT', path: objectPath(object), body, signal: writer.signal }, v.object({}));
}
