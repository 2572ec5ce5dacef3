// The kubeconfig for shells also lists each cluster and user of the sources under its own name, with a placeholder for
// each value. So `kubectl config` and the clouds' CLIs find what they would find in the source, and what they do to it
// shows exactly what they would have done there. A placeholder holds a keyed digest, which tells when its value changes.
import { createHmac } from 'node:crypto';
import { isMapping } from '../../core/encoding.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { PLACEHOLDER } from '../../kubeconfig/marker.js';
import { emptyCluster, emptyUser } from '../../kubeconfig/schema.js';
import { toBase64 } from '../../kubeconfig/write.js';
import {
  entriesOf,
  type Fields,
  type EntryKind,
  listAt,
  PATH_FIELDS,
  withAbsolutePaths,
  withoutEmpty,
} from './entries.js';

/** Entries by name. `exec.env` is a map, so that each variable is a field. */
export type Entries = Readonly<Record<string, Fields>>;

/** The sources with placeholders. Contexts and paths hold no secret, and are as they are. */
export type Mirror = Readonly<Record<EntryKind, Entries>> & { readonly current: string };

// The length of PLACEHOLDER is a multiple of three, so its base64 starts that of every placeholder.
const PLACEHOLDERS = [PLACEHOLDER, toBase64(PLACEHOLDER)];
const PLAIN_FIELDS = new Set([...PATH_FIELDS, 'exec.apiVersion', 'exec.interactiveMode', 'auth-provider.name']);
// kubectl drops a field that it does not know whenever it writes the file.
const MIRRORED = {
  cluster: Object.keys(emptyCluster()),
  user: [...Object.keys(emptyUser()), 'exec', 'auth-provider'],
  context: ['cluster', 'user', 'namespace'],
};

export function hasPlaceholder(value: unknown): boolean {
  const text = JSON.stringify(value) ?? '';
  return PLACEHOLDERS.some((placeholder) => text.includes(placeholder));
}

export function mapValues<From, To>(
  map: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value, key)]));
}

export function withEnvAsMap({ exec, ...others }: Fields): Fields {
  if (!isMapping(exec) || !Array.isArray(exec.env)) return exec === undefined ? others : { ...others, exec };
  const env = Object.fromEntries(listAt(exec, 'env').map(({ name, value }) => [name, value ?? '']));
  return { ...others, exec: { ...exec, env } };
}

export function withEnvAsList(fields: Fields): Fields {
  const { exec } = fields;
  if (!isMapping(exec) || !isMapping(exec.env)) return fields;
  return { ...fields, exec: { ...exec, env: Object.entries(exec.env).map(([name, value]) => ({ name, value })) } };
}

/** The form in which an entry of `file` is compared. */
export function normalize(fields: Fields, file: string): Fields {
  return withEnvAsMap(withoutEmpty(withAbsolutePaths(fields, file)));
}

/** Returns a function that replaces each value with its placeholder. One that is a placeholder already stays. */
export function createHider(seed: string): (fields: Fields) => Fields {
  // The entries of a fleet have most of their values in common.
  const known = new Map<string, string>();
  const placeholderOf = (value: unknown): string => {
    const json = JSON.stringify(value);
    const text =
      known.get(json) ?? `${PLACEHOLDER}-${createHmac('sha256', seed).update(json).digest('hex').slice(0, 8)}`;
    known.set(json, text);
    return text;
  };
  const hide = (fields: Fields, parent: string): Fields =>
    mapValues(fields, (value, key) => {
      const path = parent + key;
      if (isMapping(value)) return hide(value, `${path}.`);
      const only = Array.isArray(value) && value.length === 1 ? value[0] : value;
      const isHidden = typeof only === 'string' && PLACEHOLDERS.some((placeholder) => only.includes(placeholder));
      if (isHidden || typeof value === 'boolean' || PLAIN_FIELDS.has(path)) return value;
      const text = placeholderOf(value);
      if (Array.isArray(value)) return [text];
      // With --cluster, kubectl quotes a server that has a path and no host. For any other it says only "invalid character".
      if (path === 'server') return `/${text}`;
      return !parent && key.endsWith('-data') ? toBase64(text) : text;
    });
  return (fields) => hide(fields, '');
}

function mirrorEntries(source: Kubeconfig, kind: EntryKind, seed: string): Entries {
  const hide = createHider(seed);
  const files = new Map(source.files.map((file) => [file.file, file]));
  const pairs = [...source[`${kind}s`].values()].map(({ name, file }): [string, Fields] => {
    const written = Object.entries(entriesOf(files.get(file), kind).get(name) ?? {});
    const known = written.filter(([key]) => key !== 'extensions' && MIRRORED[kind].includes(key));
    const fields = normalize(Object.fromEntries(known), file);
    if (kind === 'context') return [name, fields];
    // These mark the entry as a placeholder. With a token, kubectl also runs no plugin, and the gateway can say why it refuses this user.
    const mark = kind === 'user' ? { token: '' } : { server: '' };
    // kubectl writes this default out.
    const exec = isMapping(fields.exec) && { exec: { interactiveMode: 'IfAvailable', ...fields.exec } };
    return [name, hide({ ...mark, ...fields, ...exec })];
  });
  return Object.fromEntries(pairs);
}

export function mirrorOf(source: Kubeconfig, seed: string): Mirror {
  return {
    current: source.currentContext,
    cluster: mirrorEntries(source, 'cluster', seed),
    user: mirrorEntries(source, 'user', seed),
    context: mirrorEntries(source, 'context', seed),
  };
}

/** The items for a kubeconfig's list. Each path becomes `placeholderFile`, since `kubectl config view --flatten` reads them all. */
export function listMirrored(mirror: Mirror, kind: 'cluster' | 'user', placeholderFile: string): Fields[] {
  return Object.entries(mirror[kind]).map(([name, fields]) => ({
    name,
    [kind]: withEnvAsList(mapValues(fields, (value, key) => (PATH_FIELDS.includes(key) ? placeholderFile : value))),
  }));
}

/** Puts back the paths of `mirrored` where the entry still has the placeholder file, or its content after a flatten. */
export function restorePaths(fields: Fields, mirrored: Fields | undefined, placeholderFile: string): Fields {
  const pairs = Object.entries(fields).map(([key, value]) => {
    const pathKey = key.replace(/-data$/, '');
    if (value !== placeholderFile && value !== toBase64(PLACEHOLDER)) return [key, value];
    return [pathKey, mirrored?.[pathKey] ?? PLACEHOLDER];
  });
  return Object.fromEntries(pairs);
}
