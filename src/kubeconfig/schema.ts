import * as v from 'valibot';
import { isMapping } from '../core/encoding.js';

// Go reads null as the zero value everywhere, and coerces nothing. Each message says what belongs in the field.
const text = v.nullish(v.string('text'), '');
const flag = v.nullish(v.boolean('true or false'), false);
const list = <Item extends v.GenericSchema>(item: Item): v.NullishSchema<v.ArraySchema<Item, string>, () => []> =>
  v.nullish(v.array(item, 'a list'), (): [] => []);

const isMap = v.custom<Record<string, unknown>>(isMapping, 'a map');

// valibot's object would take a list, and its record would drop keys such as "constructor".
const fields = <Entries extends v.ObjectEntries>(
  entries: Entries,
): v.GenericSchema<unknown, v.InferOutput<v.ObjectSchema<Entries, undefined>>> =>
  v.pipe(v.unknown(), v.check(isMapping, 'a map'), v.object(entries)) as never;
const mapOf = <Value extends v.GenericSchema>(
  value: Value,
): v.GenericSchema<unknown, Map<string, v.InferOutput<Value>>> =>
  v.nullish(
    v.pipe(
      isMap,
      v.transform((map) => new Map(Object.entries(map))),
      v.map(v.string(), value),
    ),
    {},
  ) as never;

/** kubectl keeps a cluster's extensions when it rewrites, flattens or minifies a file, so this mark travels with copies. */
export const GATEWAY_EXTENSION = 'kubecred/gateway';

export const NOT_BASE64 = 'base64';

/** Padded base64, in which line breaks are allowed and spaces are not. */
export function isBase64(value: string): boolean {
  // Decoding is far quicker than a pattern, and only clean base64 comes back unchanged.
  if (Buffer.from(value, 'base64').toString('base64') === value) return true;
  const compact = value.replace(/[\r\n]/g, '');
  return compact.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(compact.replace(/={1,2}$/, ''));
}

const data = v.nullish(v.pipe(v.string('text'), v.check(isBase64, NOT_BASE64)), '');
const extensions = list(v.nullable(fields({ name: text, extension: v.optional(v.unknown()) })));

const cluster = fields({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': data,
  'proxy-url': text,
  'disable-compression': flag,
  extensions,
});

const exec = fields({
  apiVersion: text,
  command: text,
  args: list(text),
  env: list(v.nullish(fields({ name: text, value: text }), {})),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const user = fields({
  'client-certificate': text,
  'client-certificate-data': data,
  'client-key': text,
  'client-key-data': data,
  token: text,
  tokenFile: text,
  as: text,
  'as-uid': text,
  'as-groups': list(text),
  'as-user-extra': mapOf(list(text)),
  username: text,
  password: text,
  'auth-provider': v.nullish(fields({ name: text, config: mapOf(text) })),
  exec: v.nullish(exec),
  extensions,
});

const context = fields({ cluster: text, user: text, namespace: text, extensions });

export const kubeconfigSchema = fields({
  apiVersion: text,
  kind: text,
  'current-context': text,
  preferences: v.nullish(fields({ colors: flag, extensions })),
  clusters: list(v.nullable(fields({ name: text, cluster: v.nullish(cluster, {}) }))),
  users: list(v.nullable(fields({ name: text, user: v.nullish(user, {}) }))),
  contexts: list(v.nullable(fields({ name: text, context: v.nullish(context, {}) }))),
  extensions,
});

/** The fields as the file spells them, with absent ones empty. They hold secrets as plain text. */
export type ClusterFields = v.InferOutput<typeof cluster>;
export type UserFields = v.InferOutput<typeof user>;
export type ExecFields = v.InferOutput<typeof exec>;
export type ContextFields = v.InferOutput<typeof context>;

export const emptyCluster = (): ClusterFields => v.parse(cluster, {});
export const emptyUser = (): UserFields => v.parse(user, {});
