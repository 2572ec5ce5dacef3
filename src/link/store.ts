import * as v from 'valibot';
import { apiPath, callApi } from '../kube/api.js';
import { KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { LINK_TYPE, type LinkRef } from './names.js';
import { type Access, loadSecret, type SecretObject, secretRef, secretSchema } from './secrets.js';

// This many Secrets of the largest size still fit in one answer.
const PAGE = 40;
const pageSchema = v.object({
  metadata: v.object({ continue: v.optional(v.string()) }),
  items: v.array(secretSchema),
});

/** The records of one namespace, unparsed, so that a malformed one stops nothing but itself. */
export async function listRecords({ session, signal }: Access, namespace: string): Promise<SecretObject[]> {
  const records: SecretObject[] = [];
  let next = '';
  do {
    const path = apiPath`/api/v1/namespaces/${namespace}/secrets?fieldSelector=${`type=${LINK_TYPE}`}&limit=${PAGE}&continue=${next}`;
    const page = await callApi(session, { path, signal }, pageSchema);
    records.push(...page.items);
    next = page.metadata.continue ?? '';
  } while (next);
  return records;
}

export function linkNotFoundError({ namespace, name }: LinkRef): KubecredError {
  return new KubecredError('link-not-found', `there is no link ${quote(name)} in ${quote(namespace)}`, {
    fix: 'Check --context and --controller-namespace. To see the links:\n  kubecred link list',
  });
}

export async function loadRecord(access: Access, link: LinkRef): Promise<SecretObject> {
  const record = await loadSecret(access, secretRef(link));
  if (record?.type !== LINK_TYPE) throw linkNotFoundError(link);
  return record;
}
