// What was issued to one holder, kept in a ConfigMap so that every administrator can list it. It holds no secret.
import * as v from 'valibot';
import { parseJson } from '../core/encoding.js';
import { hasCode, ignoring, KubecredError } from '../core/error.js';
import { callApi } from '../kube/api.js';
import { type Manifest, planMetadata, type RbacSubject } from '../kube/manifests.js';
import { deriveName } from '../kube/names.js';
import { collectionPath, loadObject, objectPath, type StoredObject, type Writer } from '../kube/objects.js';
import { whoAmI } from '../kube/reviews.js';

export const RECORD_LABEL = 'kubecred/issued';
const KEY = 'record.json';
const MAX_ISSUES = 20;
const MAX_ATTEMPTS = 5;

const timestamp = v.pipe(v.string(), v.isoTimestamp());

export const issueSchema = v.object({
  /** Absent before Kubernetes 1.28, where no review names the caller. */
  by: v.optional(v.string()),
  at: timestamp,
  expiresAt: timestamp,
  /** Those that this run bound, such as "edit in shop". */
  roles: v.array(v.string()),
  groups: v.optional(v.array(v.string())),
  /** The uid of the Secret that a token is bound to. */
  handle: v.optional(v.string()),
});
export const revocationSchema = v.object({ by: v.optional(v.string()), at: timestamp });

const recordSchema = v.object({
  version: v.literal(1),
  kind: v.picklist(['ServiceAccount', 'User']),
  name: v.string(),
  /** Oldest first. */
  issues: v.array(issueSchema),
  revoked: v.optional(revocationSchema),
});

/** A ConfigMap that holds a record. */
export const storedRecordSchema = v.object({
  metadata: v.object({ namespace: v.string() }),
  data: v.object({ [KEY]: v.pipe(v.string(), v.transform(parseJson as (text: string) => unknown), recordSchema) }),
});

export type Issue = v.InferOutput<typeof issueSchema>;
export type IssueRecord = v.InferOutput<typeof recordSchema>;

export function recordIn({ data }: v.InferOutput<typeof storedRecordSchema>): IssueRecord {
  return data[KEY];
}

/** The latest, and always the one that lasts longest for its Secret, since that says until when the holder has access. */
function prune(issues: readonly Issue[]): Issue[] {
  const current = issues.filter(({ handle }) => handle === issues.at(-1)?.handle);
  const longest = current.toSorted((a, b) => a.expiresAt.localeCompare(b.expiresAt)).at(-1);
  return issues.filter((issue, index) => issue === longest || index >= issues.length - MAX_ISSUES);
}

function planRecord({ kind, name }: RbacSubject, namespace: string): Manifest {
  const metadata = planMetadata(deriveName([name, 'issued'], [kind]), namespace, { [RECORD_LABEL]: kind });
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata };
}

function parseRecord(stored: StoredObject): IssueRecord {
  const parsed = v.safeParse(storedRecordSchema, stored);
  if (parsed.success) return recordIn(parsed.output);
  const summary = `the ConfigMap ${stored.metadata.name} is damaged, or from a later version of kubecred`;
  throw new KubecredError('object-mismatch', summary, { fix: 'Delete it, or upgrade.' });
}

export async function loadRecord(
  { session, signal }: Writer,
  holder: RbacSubject,
  namespace: string,
): Promise<IssueRecord | undefined> {
  const stored = await loadObject(session, planRecord(holder, namespace), signal);
  return stored && parseRecord(stored);
}

async function update(
  { session, signal }: Writer,
  holder: RbacSubject,
  namespace: string,
  change: (record: IssueRecord) => IssueRecord,
): Promise<void> {
  const { kind, name } = holder;
  const object = planRecord(holder, namespace);
  for (let attempt = 1; ; attempt++) {
    const stored = await loadObject(session, object, signal);
    const record = change(stored ? parseRecord(stored) : { version: 1, kind, name, issues: [] });
    const body = { ...object, ...stored, data: { [KEY]: JSON.stringify(record) } };
    const call = stored ? { method: 'PUT', path: objectPath(object) } : { path: collectionPath(object) };
    try {
      await callApi(session, { ...call, body, signal }, v.unknown());
      return;
    } catch (error) {
      if (!hasCode(error, 'conflict') || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

/** A failure is a warning, since the credential has been issued or revoked by then. */
async function tryUpdate(
  writer: Writer,
  holder: RbacSubject,
  namespace: string,
  change: (record: IssueRecord, act: { by?: string; at: string }) => IssueRecord,
): Promise<string[]> {
  const { session, signal } = writer;
  try {
    const by = (await whoAmI(session, { signal }).catch(ignoring('not-found', 'forbidden')))?.username;
    const at = new Date(session.host.clock.now()).toISOString();
    await update(writer, holder, namespace, (record) => change(record, { by, at }));
    return [];
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    return [`This run was not recorded for "kubecred issue list": ${error.message}`];
  }
}

/** A user's record is in the namespace of the context that issued. Returns warnings. */
export function recordIssue(writer: Writer, holder: RbacSubject, issue: Omit<Issue, 'by' | 'at'>): Promise<string[]> {
  return tryUpdate(writer, holder, writer.session.target.namespace, (record, act) => ({
    ...record,
    issues: prune([...record.issues, { ...act, ...issue }]),
    revoked: undefined,
  }));
}

/** A renewal has the roles of the login that it continues, unless it names others. Returns warnings. */
export function recordRenewal(
  writer: Writer,
  holder: RbacSubject,
  namespace: string,
  issue: Omit<Issue, 'by' | 'at' | 'roles'> & Partial<Pick<Issue, 'roles'>>,
): Promise<string[]> {
  const loginOf = ({ handle, groups = [] }: typeof issue): string => JSON.stringify([handle, groups.toSorted()]);
  return tryUpdate(writer, holder, namespace, (record, act) => {
    const roles = issue.roles ?? record.issues.findLast((each) => loginOf(each) === loginOf(issue))?.roles ?? [];
    const revoked = issue.roles ? undefined : record.revoked;
    return { ...record, issues: prune([...record.issues, { ...act, ...issue, roles }]), revoked };
  });
}

export function recordRevocation(writer: Writer, holder: RbacSubject, namespace: string): Promise<string[]> {
  return tryUpdate(writer, holder, namespace, (record, revoked) => ({ ...record, revoked }));
}
