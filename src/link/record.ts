// The record: the Secret that stores a link's renewer, and pins where its tokens go. Only format 3 is written.
import * as v from 'valibot';
import { parseJson } from '../core/encoding.js';
import { amend, ignoring, KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import type { Labels } from '../kube/manifests.js';
import { describeIssue, labelsField, named, serverField, tlsServerNameField } from './fields.js';
import { isLinkName, type LinkRef, linkCommand, repairAdvice } from './names.js';
import { type SecretObject, textOf } from './secrets.js';
import { consumerKey, consumerSchema, type LinkSpec, MAX_CONSUMERS, rightsOf } from './spec.js';
import { isTokenShaped } from './token.js';

export const FORMAT = 3;
const FIELDS_KEY = 'link.json';
export const TOKEN_KEY = 'token';

const uid = v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/));
const pinned = v.strictObject({ name: named('subdomain'), uid });
const account = { namespace: named('label'), ...pinned.entries };
const roleNames = v.array(named('segment'));
const common = {
  id: v.pipe(v.string(), v.regex(/^[a-f\d]{20}$/)),
  server: serverField,
  certificateAuthority: v.optional(v.pipe(v.string(), v.startsWith('-----BEGIN CERTIFICATE-----'))),
  tlsServerName: v.optional(tlsServerNameField),
  clusterUid: v.optional(uid),
  renewer: v.variant('mode', [
    v.strictObject({ mode: v.literal('anchor'), ...account }),
    v.strictObject({ mode: v.literal('rolling'), ...account, handle: pinned }),
  ]),
  admissionPolicy: v.optional(v.boolean()),
};
const { probes, warnings, ...declared } = consumerSchema.entries;
const storedSchema = v.strictObject({ ...declared, worker: pinned, handle: pinned, probes, warnings });
const target = v.pick(consumerSchema, ['namespace', 'name', 'seconds']);
const targetSchema = v.strictObject({ consumer: declared.for, ...target.entries });

/** Closed at every level: there is no way to name a program, a file, a proxy or another identity. */
const fieldsSchema = v.variant('version', [
  v.strictObject({
    version: v.literal(1),
    ...common,
    worker: v.strictObject({ ...account, dedicated: v.boolean() }),
    grants: v.strictObject({ roles: roleNames, clusterRoles: roleNames, clusterWideRoles: roleNames }),
    handle: pinned,
    targets: v.pipe(v.array(targetSchema), v.minLength(1), v.maxLength(MAX_CONSUMERS)),
  }),
  v.strictObject({
    version: v.picklist([2, FORMAT]),
    ...common,
    labels: v.optional(labelsField),
    consumers: v.pipe(v.array(storedSchema), v.minLength(1), v.maxLength(MAX_CONSUMERS)),
  }),
]);

type Fields = v.InferOutput<typeof fieldsSchema>;
/** An object of the remote. One that was deleted and recreated has another UID, and does not count. */
export type Pinned = v.InferOutput<typeof pinned>;
/** Its worker and its handle are in `remoteNamespace`. */
export type StoredConsumer = Readonly<v.InferOutput<typeof storedSchema>>;

export interface LinkRecord extends LinkSpec {
  /** The format that it was read from. */
  readonly version: number;
  readonly id: string;
  /** That of the remote's kube-system namespace, by which the cluster is known at any address. */
  readonly clusterUid?: string;
  readonly renewer: Fields['renewer'];
  readonly consumers: readonly StoredConsumer[];
  /** The renewer's, and not checked: a repair replaces it, and a removal does not need it. */
  readonly token: Secret;
}

export function isRecord(link: LinkSpec | undefined): link is LinkRecord {
  return link !== undefined && 'token' in link;
}

export function invalidRecordError(link: LinkRef, problem: string): KubecredError {
  return new KubecredError('link-invalid', `the record of link ${quote(link.name)} ${problem}`, {
    fix: `Apply the link's file again, restore the Secret from a backup, or remove the link:\n  ${linkCommand('remove', link, '--remote-context', 'CONTEXT')}`,
  });
}

function parseFields(ref: LinkRef, text: string): Fields {
  const json = parseJson(text);
  if (json === undefined) throw invalidRecordError(ref, `has no JSON in ${FIELDS_KEY}`);
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(FORMAT)) }), json)) {
    throw new KubecredError('link-version-unknown', `link ${quote(ref.name)} is in format ${json.version}`, {
      fix: `This release reads formats 1 to ${FORMAT}. Upgrade kubecred to the release that wrote the link.`,
    });
  }
  const parsed = v.safeParse(fieldsSchema, json, { abortEarly: true });
  if (parsed.success) return parsed.output;
  const field = v.getDotPath(parsed.issues[0]) ?? FIELDS_KEY;
  throw amend(invalidRecordError(ref, describeIssue(parsed.issues[0], field)), { details: { field } });
}

/** Format 2 names Argo CD's extra role in a probe only, and that role also had the verb `get`. */
function fromFormat2(consumer: StoredConsumer): StoredConsumer {
  const extraRights = consumer.probes
    ?.filter(({ right }) => !consumer.rights.some(({ name }) => name === right.name))
    .map(({ right }) => ({ ...right, allows: 'get, list and watch every kind' }));
  if (!extraRights?.length) return consumer;
  const warning = 'Argo CD can get every subresource, such as nodes/proxy, until the link is applied again';
  return { ...consumer, extraRights, warnings: [...(consumer.warnings ?? []), warning] };
}

/**
 * Formats 1 and 2 keep renewing, and `apply`, `add`, `rotate` and `repair` write them back as format 3. The consumers
 * of format 1 share a worker until their rights differ. Before it is converted, such a link follows no new CA, and its
 * Secrets are not watched, so a deleted token returns only at the next check.
 */
function migrate(fields: Fields): Omit<LinkRecord, 'name' | 'namespace' | 'mode' | 'token'> {
  if (fields.version === FORMAT) return fields;
  // Until format 3, false was the default and not a choice.
  const admissionPolicy = fields.admissionPolicy || undefined;
  if (fields.version !== 1) return { ...fields, admissionPolicy, consumers: fields.consumers.map(fromFormat2) };
  const { worker, grants, handle, targets, ...rest } = fields;
  const { namespace, dedicated, ...account } = worker;
  const wide = rightsOf({ clusterRoles: grants.clusterWideRoles, clusterWide: true }, namespace);
  const rights = [...rightsOf(grants, namespace), ...wide];
  const serviceAccount = dedicated ? undefined : account.name;
  const shared = { remoteNamespace: namespace, serviceAccount, rights, worker: account, handle };
  const consumers = targets.map(({ consumer, ...own }) => ({ for: consumer, ...own, ...shared }));
  return { ...rest, admissionPolicy, consumers };
}

export function parseRecord(record: SecretObject): LinkRecord {
  const ref = { namespace: record.metadata.namespace, name: record.metadata.name };
  const invalid = (problem: string): KubecredError => invalidRecordError(ref, problem);
  if (!isLinkName(ref.name)) throw invalid('has a name of more than 63 characters');
  const fields = migrate(parseFields(ref, textOf(record, FIELDS_KEY)));
  const unknown = Object.keys(record.data ?? {}).find((key) => key !== FIELDS_KEY && key !== TOKEN_KEY);
  if (unknown) throw invalid(`has the unknown key ${quote(unknown)}`);

  const { consumers, renewer } = fields;
  if (consumers.some(({ namespace }) => namespace === ref.namespace)) {
    throw invalid("has a consumer in the controller's own namespace");
  }
  if (new Set(consumers.map(consumerKey)).size < consumers.length) throw invalid("names one consumer's Secret twice");
  return { ...ref, ...fields, mode: renewer.mode, token: new Secret(textOf(record, TOKEN_KEY).trim()) };
}

/** Call this before the renewer's token is sent anywhere. */
export function checkRenewerToken(link: LinkRecord): void {
  if (isTokenShaped(link.token.reveal())) return;
  throw amend(invalidRecordError(link, `has no service-account token in ${TOKEN_KEY}`), { fix: repairAdvice(link) });
}

/** The result of `parse`, or nothing if what it reads is malformed. */
export function unlessInvalid<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    return ignoring('link-invalid')(error);
  }
}

/** The data of the record. The fields are apart from the token, so that they can be looked at without it. */
export function formatRecord(link: LinkRecord): Labels {
  const fields = Object.entries(link).filter(([key]) => key in fieldsSchema.options[1].entries);
  // Nothing is stored that could not be read back, and the fields are always in the schema's order.
  const checked = parseFields(link, JSON.stringify({ ...Object.fromEntries(fields), version: FORMAT }));
  return { [FIELDS_KEY]: `${JSON.stringify(checked, undefined, 2)}\n`, [TOKEN_KEY]: link.token.reveal() };
}
