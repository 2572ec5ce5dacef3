import * as v from 'valibot';
import { parseJson } from '../core/encoding.js';
import { amend, KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import { isValidName, type NameRule } from '../kube/names.js';
import type { Labels } from '../kube/manifests.js';
import { CONSUMER_NAMES } from './consumers/index.js';
import { isLinkName, LINK_TYPE, type LinkRef, linkCommand, repairAdvice } from './names.js';
import { type SecretObject, textOf } from './secrets.js';
import { isTokenShaped } from './token.js';

const SETTINGS_KEY = 'link.json';
const TOKEN_KEY = 'token';
export const MOST_TARGETS = 32;

function isServer(text: string): boolean {
  const url = /^https:\/\/[^\s@?#\\\p{C}]{1,2000}$/u.test(text) ? URL.parse(text) : null;
  return Boolean(url?.hostname);
}

const named = (rule: NameRule): v.GenericSchema<string> => v.custom<string>((name) => isValidName(rule, name));
const uid = v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/));
const roleNames = v.array(named('segment'));
const account = { namespace: named('label'), name: named('subdomain'), uid };
const handle = v.strictObject({ name: named('subdomain'), uid });

/** Closed at every level: there is no way to name a program, a file, a proxy or another identity. */
const settingsSchema = v.strictObject({
  version: v.literal(1),
  id: v.pipe(v.string(), v.regex(/^[a-f\d]{20}$/)),
  server: v.pipe(v.string(), v.check(isServer)),
  certificateAuthority: v.optional(v.pipe(v.string(), v.startsWith('-----BEGIN CERTIFICATE-----'))),
  tlsServerName: v.optional(v.pipe(v.string(), v.regex(/^[\w.:[\]-]{1,253}$/))),
  /** That of the remote's kube-system namespace, by which the cluster is known at any address. */
  clusterUid: v.optional(uid),
  /** `dedicated` if the account was made for this link, and goes with it. */
  worker: v.strictObject({ ...account, dedicated: v.boolean() }),
  grants: v.strictObject({ roles: roleNames, clusterRoles: roleNames, clusterWideRoles: roleNames }),
  handle,
  renewer: v.variant('mode', [
    v.strictObject({ mode: v.literal('anchor'), ...account }),
    v.strictObject({ mode: v.literal('rolling'), ...account, handle }),
  ]),
  admissionPolicy: v.boolean(),
  targets: v.pipe(
    v.array(
      v.strictObject({
        consumer: v.picklist(CONSUMER_NAMES),
        namespace: named('label'),
        name: named('subdomain'),
        /** The life to ask for. */
        seconds: v.pipe(v.number(), v.integer(), v.minValue(600), v.maxValue(2 ** 31)),
      }),
    ),
    v.minLength(1),
    v.maxLength(MOST_TARGETS),
  ),
});

export type RecordFields = v.InferOutput<typeof settingsSchema>;
/** A consumer's Secret. */
export type LinkTarget = RecordFields['targets'][number];
export type RenewerMode = RecordFields['renewer']['mode'];

export type LinkSpec = LinkRef & RecordFields;

export interface Link extends LinkSpec {
  /** The renewer's. It can do nothing but mint. */
  readonly token: Secret;
}

export function targetKey({ namespace, name }: Pick<LinkTarget, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

function invalid(link: LinkRef, problem: string): KubecredError {
  return new KubecredError('link-invalid', `the record of link ${quote(link.name)} ${problem}`, {
    fix: `Restore the Secret from a backup, or remove the link and add it again:\n  ${linkCommand('remove', link, '--remote-context', 'CONTEXT')}`,
  });
}

/** Valibot's own message would quote the value. */
function describeIssue(issue: v.BaseIssue<unknown>): string {
  const field = quote(v.getDotPath(issue) ?? SETTINGS_KEY);
  if (issue.expected === 'never') return `has the unknown field ${field}`;
  return issue.input === undefined ? `lacks the field ${field}` : `has a value that is not valid in ${field}`;
}

function parseSettings(ref: LinkRef, text: string): RecordFields {
  const json = parseJson(text);
  if (json === undefined) throw invalid(ref, `has no JSON in ${SETTINGS_KEY}`);
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(1)) }), json)) {
    throw new KubecredError('link-version-unknown', `link ${quote(ref.name)} is in format ${json.version}`, {
      fix: 'This release reads format 1. Upgrade kubecred to the release that wrote the link.',
    });
  }
  const parsed = v.safeParse(settingsSchema, json, { abortEarly: true });
  if (!parsed.success) throw invalid(ref, describeIssue(parsed.issues[0]));
  return parsed.output;
}

/** All but the renewer's token, which a repair replaces and a removal does not need. */
export function parseLinkSpec(secret: SecretObject): LinkSpec {
  const ref = { namespace: secret.metadata.namespace, name: secret.metadata.name };
  if (secret.type !== LINK_TYPE) throw invalid(ref, `is not of the type ${LINK_TYPE}`);
  if (!isLinkName(ref.name)) throw invalid(ref, 'has a name of more than 63 characters');
  const settings = parseSettings(ref, textOf(secret, SETTINGS_KEY));
  const unknown = Object.keys(secret.data ?? {}).find((key) => key !== SETTINGS_KEY && key !== TOKEN_KEY);
  if (unknown) throw invalid(ref, `has the unknown key ${quote(unknown)}`);

  const { targets } = settings;
  if (targets.some(({ namespace }) => namespace === ref.namespace)) {
    throw invalid(ref, "has a target in the controller's own namespace");
  }
  if (new Set(targets.map(targetKey)).size < targets.length) throw invalid(ref, 'names one target twice');
  return { ...ref, ...settings };
}

/** Empty for a malformed record. */
export function serverOf(record: SecretObject): string {
  try {
    return parseLinkSpec(record).server;
  } catch {
    return '';
  }
}

export function parseLink(secret: SecretObject): Link {
  const spec = parseLinkSpec(secret);
  const token = textOf(secret, TOKEN_KEY).trim();
  if (isTokenShaped(token)) return { ...spec, token: new Secret(token) };
  throw amend(invalid(spec, `has no service-account token in ${TOKEN_KEY}`), { fix: repairAdvice(spec) });
}

/** The data of the record. The settings are apart from the token, so that they can be looked at without it. */
export function formatLink({ name, namespace, token, ...settings }: Link): Labels {
  // Nothing is stored that could not be read back, and the fields are always in the schema's order.
  const checked = parseSettings({ name, namespace }, JSON.stringify(settings));
  return { [SETTINGS_KEY]: `${JSON.stringify(checked, undefined, 2)}\n`, [TOKEN_KEY]: token.reveal() };
}
