// The entries of a kubeconfig as they are written, with fields that kubecred does not know.
import { dirname, isAbsolute, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../core/encoding.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';

export type EntryKind = 'cluster' | 'user' | 'context';
export type Fields = Readonly<Record<string, unknown>>;

export const KINDS = ['cluster', 'user', 'context'] as const;
export const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];
// What setting a field removes, as in kubectl's config/set_cluster.go and set_credentials.go.
const ALTERNATIVES = [
  ['certificate-authority', 'certificate-authority-data', 'insecure-skip-tls-verify'],
  ['client-certificate', 'client-certificate-data'],
  ['client-key', 'client-key-data'],
];

export function listAt(fields: unknown, key: string): Fields[] {
  const list = isMapping(fields) ? fields[key] : undefined;
  return Array.isArray(list) ? list.filter(isMapping) : [];
}

const indexes = new WeakMap<KubeconfigFile, Partial<Record<EntryKind, ReadonlyMap<string, Fields>>>>();

export function entriesOf(file: KubeconfigFile | undefined, kind: EntryKind): ReadonlyMap<string, Fields> {
  if (!file) return new Map();
  const index = indexes.get(file) ?? {};
  indexes.set(file, index);
  const toPair = ({ name, [kind]: fields }: Fields): [string, Fields] => [
    typeof name === 'string' ? name : '',
    isMapping(fields) ? fields : {},
  ];
  return (index[kind] ??= new Map(listAt(file.document.value, `${kind}s`).map(toPair)));
}

/** Without what Go reads as absent: kubectl adds fields such as `env: null` to all that it writes. */
export function withoutEmpty(fields: Fields): Fields {
  const entries = Object.entries(fields).map(([key, value]): [string, unknown] => [
    key,
    isMapping(value) ? withoutEmpty(value) : value,
  ]);
  const isSet = (value: unknown): boolean => Boolean(value && (typeof value !== 'object' || Object.keys(value).length));
  return Object.fromEntries(entries.filter(([, value]) => isSet(value)));
}

/** A relative path starts at the folder of the kubeconfig that holds it. */
export function withAbsolutePaths(fields: Fields, file: string): Fields {
  const absolute = (path: unknown): unknown =>
    typeof path === 'string' && path && !isAbsolute(path) ? resolve(dirname(file), path) : path;
  const { exec } = fields;
  const isPath = isMapping(exec) && /[\\/]/.test(String(exec.command));
  return {
    ...fields,
    ...Object.fromEntries(PATH_FIELDS.filter((key) => key in fields).map((key) => [key, absolute(fields[key])])),
    ...(isPath && { exec: { ...exec, command: absolute(exec.command) } }),
  };
}

/** Whether two entries, both as if written in `file`, mean the same. */
export function isSameEntry(first: Fields, second: Fields, file: string): boolean {
  const normalize = (fields: Fields): Fields => {
    const { exec, ...others } = withoutEmpty(withAbsolutePaths(fields, file));
    return { ...others, exec: isMapping(exec) && { interactiveMode: 'IfAvailable', ...exec } };
  };
  return isDeepStrictEqual(normalize(first), normalize(second));
}

/** `base` after a `kubectl config set-cluster` or `set-credentials` that set the fields of `changes`. */
export function patchEntry(base: Fields, changes: Fields): Fields {
  const removed = ALTERNATIVES.filter((keys) => keys.some((key) => key in changes)).flat();
  const patch = (key: string, value: unknown): unknown => {
    const before = base[key];
    if (isMapping(before) && isMapping(value)) return patchEntry(before, value);
    if (key !== 'env') return value;
    return [...new Map([...listAt(base, key), ...listAt(changes, key)].map((item) => [item.name, item])).values()];
  };
  return Object.fromEntries([
    ...Object.entries(base).filter(([key]) => !removed.includes(key)),
    ...Object.entries(changes).map(([key, value]) => [key, patch(key, value)]),
  ]);
}
