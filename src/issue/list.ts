// `issue list`: joins the records with what the cluster holds at this moment.
import * as v from 'valibot';
import { KubecredError } from '../core/error.js';
import { MANAGED_BY, type Manifest, planHandle, type RbacSubject } from '../kube/manifests.js';
import { deriveName } from '../kube/names.js';
import type { Writer } from '../kube/objects.js';
import { type Binding, bindingsOf, describeGrant, isIssued, listBindings, listWherePossible } from './bindings.js';
import { userOfBinding } from './login-group.js';
import {
  type IssueRecord,
  issueSchema,
  RECORD_LABEL,
  recordIn,
  revocationSchema,
  storedRecordSchema,
} from './record.js';

const loginSchema = v.object({
  kind: v.picklist(['ServiceAccount', 'User']),
  name: v.string(),
  namespace: v.optional(v.string()),
  /** `unbound` is a certificate that is still valid, after its bindings were removed. `unknown` has no record. */
  state: v.picklist(['active', 'expired', 'revoked', 'unbound', 'unknown']),
  /** All that are bound to it at this moment, by anyone. */
  roles: v.array(v.string()),
  issuedBy: v.optional(v.string()),
  issuedAt: v.optional(v.string()),
  /** Of the credential that lasts longest. */
  expiresAt: v.optional(v.string()),
  revoked: v.optional(revocationSchema),
  history: v.array(issueSchema),
});

/** The output of `issue list -o json`. */
export const issuedListSchema = v.object({ version: v.literal(1), logins: v.array(loginSchema) });

export type IssuedLogin = v.InferOutput<typeof loginSchema>;

/** One holder, with all that `issue` left for it. */
export interface Inventory {
  readonly holder: RbacSubject;
  /** By namespace. */
  readonly records: Map<string, IssueRecord>;
  /** The uid of the Secret that its tokens are bound to. */
  handle?: string;
  /** Those that `issue` made. */
  readonly own: Binding[];
}

export interface Inventories {
  readonly holders: readonly Inventory[];
  readonly bindings: readonly Binding[];
  /** The kinds that the caller is not allowed to list everywhere. */
  readonly unlisted: readonly string[];
}

const objectSchema = v.object({
  metadata: v.object({
    name: v.string(),
    namespace: v.string(),
    uid: v.string(),
    labels: v.optional(v.record(v.string(), v.string()), {}),
  }),
});

/** One for all runs: a timer creates no further objects, and one deletion revokes every token. */
export function planTokenHandle(name: string, namespace: string): Manifest {
  return planHandle(deriveName([name, 'tokens']), namespace);
}

function subjectOf(kind: string, name: string, namespace = ''): RbacSubject {
  return kind === 'User' ? { kind, name } : { kind: 'ServiceAccount', name, namespace };
}

/** For whom `issue` made the binding, if it did. Earlier releases bound a certificate's roles to its user name. */
export function holderOfBinding(binding: Binding): RbacSubject | undefined {
  const [subject, ...others] = binding.subjects;
  if (!subject || others.length > 0 || !isIssued(binding.metadata.labels)) return undefined;
  // The controller's own bindings have the label too, and plain names.
  if (!/-[\da-f]{10}$/.test(binding.metadata.name)) return undefined;
  if (subject.kind !== 'Group') return subjectOf(subject.kind, subject.name, subject.namespace);
  const user = userOfBinding(binding);
  return user === undefined ? undefined : subjectOf('User', user);
}

/** A login from before there were records is found by its Secret or its bindings. */
export async function loadInventories(writer: Writer): Promise<Inventories> {
  const core = (kind: string, query?: string): Parameters<typeof listWherePossible>[1] => ({
    apiVersion: 'v1',
    kind,
    query,
  });
  const onlyHandles = `?labelSelector=${encodeURIComponent(`${MANAGED_BY}=kubecred`)}&fieldSelector=type%3DOpaque`;
  const [records, secrets, accounts, bindings] = await Promise.all([
    listWherePossible(writer, core('ConfigMap', `?labelSelector=${RECORD_LABEL}`), storedRecordSchema),
    listWherePossible(writer, core('Secret', onlyHandles), objectSchema),
    listWherePossible(writer, core('ServiceAccount'), objectSchema),
    listBindings(writer),
  ]);
  const holders = new Map<string, Inventory>();
  const inventoryOf = (holder: RbacSubject): Inventory => {
    const inventory = holders.get(JSON.stringify(holder)) ?? { holder, records: new Map(), own: [] };
    holders.set(JSON.stringify(holder), inventory);
    return inventory;
  };
  for (const stored of records.items) {
    const [record, { namespace }] = [recordIn(stored), stored.metadata];
    inventoryOf(subjectOf(record.kind, record.name, namespace)).records.set(namespace, record);
  }
  for (const binding of bindings.items) {
    const holder = holderOfBinding(binding);
    if (holder) inventoryOf(holder).own.push(binding);
  }
  const handles = new Map(secrets.items.map(({ metadata }) => [`${metadata.namespace}/${metadata.name}`, metadata]));
  const known = [...holders.values()].flatMap(({ holder }) => (holder.kind === 'User' ? [] : [holder]));
  for (const { name, namespace } of [...known, ...accounts.items.map(({ metadata }) => metadata)]) {
    const handle = handles.get(`${namespace}/${planTokenHandle(name, namespace).metadata.name}`);
    if (handle && isIssued(handle.labels))
      inventoryOf(subjectOf('ServiceAccount', name, namespace)).handle = handle.uid;
  }
  const lists = { ConfigMaps: records, Secrets: secrets, 'role bindings': bindings };
  const unlisted = Object.entries(lists).flatMap(([kind, { complete }]) => (complete ? [] : [kind]));
  if (holders.size > 0 || unlisted.length === 0)
    return { holders: [...holders.values()], bindings: bindings.items, unlisted };
  throw new KubecredError('forbidden', `no login was found, and ${describeUnlisted(unlisted)}`, {
    fix: 'Name the namespace with -n, or use a context that is allowed to list them.',
  });
}

export function describeUnlisted(unlisted: readonly string[]): string {
  return `you are not allowed to list ${unlisted.join(', ')} in all namespaces`;
}

export function toIssuedLogin(inventory: Inventory, { bindings, unlisted }: Inventories, now: number): IssuedLogin {
  const { holder, handle, own } = inventory;
  const records = [...inventory.records.values()];
  const history = records.flatMap(({ issues }) => issues).sort((a, b) => a.at.localeCompare(b.at));
  // A user has a record in each namespace that issued. Revoking marks them all, and a later run clears only its own.
  const revoked = records.every((record) => record.revoked) ? records[0]?.revoked : undefined;
  const live = handle ? history.filter((issue) => issue.handle === handle) : history;
  const expiresAt = live
    .map((issue) => issue.expiresAt)
    .sort()
    .at(-1);
  const stateOf = (): IssuedLogin['state'] => {
    const isAccount = holder.kind === 'ServiceAccount';
    if (isAccount && !handle) return revoked || !unlisted.includes('Secrets') ? 'revoked' : 'unknown';
    if (!expiresAt) return 'unknown';
    if (Date.parse(expiresAt) <= now) return 'expired';
    return !isAccount && revoked && own.length === 0 ? 'unbound' : 'active';
  };
  const groups = live.filter((issue) => Date.parse(issue.expiresAt) > now).flatMap((issue) => issue.groups ?? []);
  const ownGroups = own.flatMap(({ subjects }) =>
    subjects.filter(({ kind }) => kind === 'Group').map(({ name }) => name),
  );
  const roles = [...new Set(bindingsOf(bindings, holder, [...groups, ...ownGroups]).map(describeGrant))].sort();
  const { by: issuedBy, at: issuedAt } = history.at(-1) ?? {};
  return { ...holder, state: stateOf(), roles, issuedBy, issuedAt, expiresAt, revoked, history };
}

function isIn(namespace: string, { holder, records, own }: Inventory): boolean {
  if (holder.kind === 'ServiceAccount') return holder.namespace === namespace;
  return records.has(namespace) || own.some(({ metadata }) => metadata.namespace === namespace);
}

/** Every namespace, unless one is given. */
export async function listIssued(
  writer: Writer,
  namespace?: string,
): Promise<{ logins: IssuedLogin[]; warnings: string[] }> {
  const all = await loadInventories(writer);
  const sortKey = (login: IssuedLogin): string => `${login.kind} ${login.namespace} ${login.name}`;
  const logins = all.holders
    .filter((inventory) => !namespace || isIn(namespace, inventory))
    .map((inventory) => toIssuedLogin(inventory, all, writer.session.host.clock.now()))
    .sort((a, b) => sortKey(a).localeCompare(sortKey(b), 'en'));
  const warnings = all.unlisted.length > 0 ? [`The list may be incomplete: ${describeUnlisted(all.unlisted)}.`] : [];
  return { logins, warnings };
}
