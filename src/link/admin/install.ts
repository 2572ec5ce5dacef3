import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { createObject, ensureObject, type Writer } from '../../kube/objects.js';
import { formatLink, type Link, parseLink, parseLinkSpec } from '../record.js';
import type { Remote } from '../remote.js';
import { mintAccess } from '../renew.js';
import { stampOf } from '../schedule.js';
import { loadSecret, type SecretObject, secretRef, updateSecret } from '../secrets.js';
import { loadRecord } from '../store.js';
import { renderTarget } from '../target.js';
import { parseBoundToken } from '../token.js';
import { type LinkState, reconcileLink } from '../reconcile.js';
import { draftOf } from './draft.js';
import { applyObject, deleteAll } from './objects.js';
import {
  planCompanions,
  planControllerRight,
  planControllerRights,
  planLocalNamespaces,
  planRecord,
  planTarget,
} from './plan-local.js';

/** Saves the record and reads it back, since what it replaces is about to be revoked. */
export async function saveRecord(writer: Writer, link: Link, over: SecretObject | undefined): Promise<SecretObject> {
  const draft = draftOf(link);
  for (const namespace of planLocalNamespaces(draft)) await ensureObject(writer, namespace);
  const isKept = over && parseLinkSpec(over).handle.uid === link.handle.uid;
  const rolling = isKept ? undefined : parseBoundToken(link.token);
  const content = { data: formatLink(link), annotations: rolling && stampOf(rolling, writer.session.host.clock.now()) };
  await (over ? updateSecret(writer, over, content) : createObject(writer, planRecord(draft, content)));
  const saved = await loadRecord(writer, link);
  if (parseLink(saved).handle.uid === link.handle.uid) return saved;
  throw new KubecredError('conflict', `link ${quote(link.name)} was overwritten as soon as it was saved`, {
    fix: 'If a GitOps tool manages its Secret, suspend that, and run this again.',
  });
}

/** Gives each consumer valid data from its first moment. A ClientConfig comes last: a broken one stops its operator. */
export async function installTargets(writer: Writer, record: SecretObject, remote: Remote): Promise<LinkState> {
  const link = parseLink(record);
  const draft = draftOf(link);
  for (const object of planControllerRights(draft)) await applyObject(writer, object);
  if (draft.mode === 'anchor') await deleteAll(writer, planControllerRight(draft, draft));
  for (const target of link.targets) {
    if (await loadSecret(writer, secretRef(target))) continue;
    const token = await mintAccess(remote, link, target);
    const content = renderTarget(link, target, token, writer.session.host.clock.now());
    await createObject(writer, planTarget(draft, target, content));
  }
  const state = await reconcileLink(writer, record, { verify: true, remote });
  if (state.problem) throw state.problem;
  for (const object of link.targets.flatMap((target) => planCompanions(draft, target)))
    await applyObject(writer, object);
  return state;
}
