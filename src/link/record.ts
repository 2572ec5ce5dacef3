// The record: the Secret that stores a link's renewer, and pins where its tokens go. Formats 1 and 2 are both written.
import * as v from 'valibot';
import { parseJson } from '../core/encoding.js';
import { amend, ignoring, KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import type { Labels } from '../kube/manifests.js';
import { CONSUMER_NAMES } from './consumers/index.js';
import { describeIssue, labelsField, named, serverField, tlsServerNameField } from './fields.js';
import { isLinkName, LINK_TYPE, type LinkRef, linkCommand, repairAdvice } from './names.js';
import { type SecretObject, textOf } from './secrets.js';
import { type Consumer, consumerKey, type LinkSpec, MAX_CONSUMERS, type Right } from './spec.js';
import { isTokenShaped } from './token.js';

const FIELDS_KEY = 'link.json';
export const TOKEN_KEY = 'token';

const uid = v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/));
const pinned = v.strictObject({ name: named('subdomain'), uid });
const account = { namespace: named('label'), ...pinned.entries };
const secret = { namespace: named('label'), name: named('subdomain') };
const seconds = v.pipe(v.number(), v.integer(), v.minValue(600), v.maxValue(2 ** 31));
const consumerName = v.picklist(CONSUMER_NAMES);
const roleNames = v.array(named('segment'));
const remote = {
  id: v.pipe(v.string(), v.regex(/^[a-f\d]{20}$/)),
  server: serverField,
  certificateAuthority: v.optional(v.pipe(v.string(), v.startsWith('-----BEGIN CERTIFICATE-----'))),
  tlsServerName: v.optional(tlsServerNameField),
  clusterUid: v.optional(uid),
};
const renewerSchema = v.variant('mode', [
  v.strictObject({ mode: v.literal('anchor'), ...account }),
  v.strictObject({ mode: v.literal('rolling'), ...account, handle: pinned }),
]);
const rightSchema = v.strictObject({
  kind: v.picklist(['Role', 'ClusterRole']),
  name: named('segment'),
  namespace: v.optional(named('label')),
});
const probeSchema = v.strictObject({
  right: rightSchema,
  verb: v.string(),
  group: v.string(),
  resource: v.string(),
  name: v.optional(v.string()),
});

function consumersOf<Schema extends v.GenericSchema>(
  schema: Schema,
): v.GenericSchema<unknown, v.InferOutput<Schema>[]> {
  return v.pipe(v.array(schema), v.minLength(1), v.maxLength(MAX_CONSUMERS));
}

/** Closed at every level: there is no way to name a program, a file, a proxy or another identity. */
const fieldsSchema = v.variant('version', [
  v.strictObject({
    version: v.literal(1),
    ...remote,
    worker: v.strictObject({ ...account, dedicated: v.boolean() }),
    grants: v.strictObject({ roles: roleNames, clusterRoles: roleNames, clusterWideRoles: roleNames }),
    handle: pinned,
    renewer: renewerSchema,
    admissionPolicy: v.boolean(),
    targets: consumersOf(v.strictObject({ consumer: consumerName, ...secret, seconds })),
  }),
  v.strictObject({
    version: v.literal(2),
    ...remote,
    renewer: renewerSchema,
    admissionPolicy: v.boolean(),
    consumers: consumersOf(
      v.strictObject({
        for: consumerName,
        ...secret,
        labels: v.optional(labelsField),
        project: v.optional(named('subdomain')),
        seconds,
        remoteNamespace: named('label'),
        serviceAccount: v.optional(named('subdomain')),
        rights: v.array(rightSchema),
        worker: pinned,
        handle: pinned,
        probes: v.optional(v.array(probeSchema)),
        warnings: v.optional(v.array(v.string())),
      }),
    ),
  }),
]);

type Fields = v.InferOutput<typeof fieldsSchema>;
/** An object of the remote. One that was deleted and recreated has another UID, and does not count. */
export type Pinned = v.InferOutput<typeof pinned>;
/** A permission that only `right` gives the worker. Asking for it shows whether the binding still works. */
export type Probe = v.InferOutput<typeof probeSchema>;

/** A consumer, with what its administrator learned from its roles. */
export interface ReviewedConsumer extends Consumer {
  readonly probes?: readonly Probe[];
  /** Needs of the program that its rights do not meet. */
  readonly warnings?: readonly string[];
}

export interface StoredConsumer extends ReviewedConsumer {
  /** Both are in `remoteNamespace`. */
  readonly worker: Pinned;
  readonly handle: Pinned;
}

export interface StoredLink extends LinkSpec {
  /** In format 1, all consumers share one worker. */
  readonly version: 1 | 2;
  readonly id: string;
  /** That of the remote's kube-system namespace, by which the cluster is known at any address. */
  readonly clusterUid?: string;
  readonly renewer: v.InferOutput<typeof renewerSchema>;
  readonly consumers: readonly StoredConsumer[];
}

export interface Link extends StoredLink {
  /** The renewer's. It can create the workers' tokens and read the remote's CA, and nothing else. */
  readonly token: Secret;
}

export function invalidRecordError(link: LinkRef, problem: string): KubecredError {
  return new KubecredError('link-invalid', `the record of link ${quote(link.name)} ${problem}`, {
    fix: `Apply the link's file again, restore the Secret from a backup, or remove the link:\n  ${linkCommand('remove', link, '--remote-context', 'CONTEXT')}`,
  });
}

function parseFields(ref: LinkRef, text: string): Fields {
  const json = parseJson(text);
  if (json === undefined) throw invalidRecordError(ref, `has no JSON in ${FIELDS_KEY}`);
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(2)) }), json)) {
    throw new KubecredError('link-version-unknown', `link ${quote(ref.name)} is in format ${json.version}`, {
      fix: 'This release reads formats 1 and 2. Upgrade kubecred to the release that wrote the link.',
    });
  }
  const parsed = v.safeParse(fieldsSchema, json, { abortEarly: true });
  if (parsed.success) return parsed.output;
  const field = v.getDotPath(parsed.issues[0]) ?? FIELDS_KEY;
  throw amend(invalidRecordError(ref, describeIssue(parsed.issues[0], field)), { details: { field } });
}

function fromFields(ref: LinkRef, fields: Fields): StoredLink {
  if (fields.version === 2) return { ...ref, ...fields, mode: fields.renewer.mode };
  const { worker, grants, handle, targets, ...rest } = fields;
  const { namespace, dedicated, ...account } = worker;
  const rights = [
    ...grants.roles.map((name): Right => ({ kind: 'Role', name, namespace })),
    ...grants.clusterRoles.map((name): Right => ({ kind: 'ClusterRole', name, namespace })),
    ...grants.clusterWideRoles.map((name): Right => ({ kind: 'ClusterRole', name })),
  ];
  const serviceAccount = dedicated ? undefined : account.name;
  const shared = { remoteNamespace: namespace, serviceAccount, rights, worker: account, handle };
  const consumers = targets.map(({ consumer, ...own }) => ({ for: consumer, ...own, ...shared }));
  return { ...ref, ...rest, mode: fields.renewer.mode, consumers };
}

function toFields({ name: _name, namespace: _namespace, mode: _mode, ...fields }: StoredLink): object {
  const { consumers, ...rest } = fields;
  const [first] = consumers;
  if (fields.version === 2 || !first) return fields;
  const roles = (kind: Right['kind'], isLocal: boolean): string[] =>
    first.rights.filter((right) => right.kind === kind && Boolean(right.namespace) === isLocal).map(({ name }) => name);
  return {
    ...rest,
    worker: { namespace: first.remoteNamespace, ...first.worker, dedicated: !first.serviceAccount },
    grants: {
      roles: roles('Role', true),
      clusterRoles: roles('ClusterRole', true),
      clusterWideRoles: roles('ClusterRole', false),
    },
    handle: first.handle,
    targets: consumers.map(({ for: consumer, namespace, name, seconds }) => ({ consumer, namespace, name, seconds })),
  };
}

/** All but the renewer's token, which a repair replaces and a removal does not need. */
export function parseStoredLink(record: SecretObject): StoredLink {
  const ref = { namespace: record.metadata.namespace, name: record.metadata.name };
  const invalid = (problem: string): KubecredError => invalidRecordError(ref, problem);
  if (record.type !== LINK_TYPE) throw invalid(`is not of the type ${LINK_TYPE}`);
  if (!isLinkName(ref.name)) throw invalid('has a name of more than 63 characters');
  const link = fromFields(ref, parseFields(ref, textOf(record, FIELDS_KEY)));
  const unknown = Object.keys(record.data ?? {}).find((key) => key !== FIELDS_KEY && key !== TOKEN_KEY);
  if (unknown) throw invalid(`has the unknown key ${quote(unknown)}`);

  const { consumers } = link;
  if (consumers.some(({ namespace }) => namespace === ref.namespace)) {
    throw invalid("has a consumer in the controller's own namespace");
  }
  if (new Set(consumers.map(consumerKey)).size < consumers.length) throw invalid("names one consumer's Secret twice");
  return link;
}

export function parseLink(record: SecretObject): Link {
  const link = parseStoredLink(record);
  const token = textOf(record, TOKEN_KEY).trim();
  if (isTokenShaped(token)) return { ...link, token: new Secret(token) };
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
export function formatLink({ token, ...link }: Link): Labels {
  // Nothing is stored that could not be read back, and the fields are always in the schema's order.
  const checked = parseFields(link, JSON.stringify(toFields(link)));
  return { [FIELDS_KEY]: `${JSON.stringify(checked, undefined, 2)}\n`, [TOKEN_KEY]: token.reveal() };
}
