// What `login --from` adds to a kubeconfig. No entry is replaced: one whose name is taken gets another.
import { dirname, isAbsolute, resolve, sep } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { type YamlEdit, editYaml, notEditable } from '../../kubeconfig/edit.js';
import { isDerived } from '../../kubeconfig/marker.js';
import type { MergedKubeconfig } from '../../kubeconfig/merge.js';
import { type Entry, type KubeconfigFile, parseKubeconfig } from '../../kubeconfig/parse.js';
import { formatYaml } from '../../kubeconfig/write.js';

const KINDS = ['cluster', 'user', 'context'] as const;
type Kind = (typeof KINDS)[number];
type Fields = Readonly<Record<string, unknown>>;

export interface ImportedEntry {
  readonly kind: Kind;
  /** Its name in the imported file. */
  readonly original: string;
  readonly name: string;
  /** As the file has them, unknown ones too. */
  readonly fields: Fields;
  /** False if the kubeconfig has this very entry. */
  readonly isNew: boolean;
}

const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

function writtenFields({ document }: KubeconfigFile, kind: Kind, name: string): Fields {
  const list = isMapping(document.value) ? document.value[`${kind}s`] : undefined;
  const item: unknown = Array.isArray(list) ? list.find((each) => each && (each.name ?? '') === name) : undefined;
  return isMapping(item) && isMapping(item[kind]) ? item[kind] : {};
}

/** A path in a kubeconfig is relative to that file, and the entry is about to leave it. */
function withAbsolutePaths(fields: Fields, file: string): Fields {
  const absolute = (path: string): string => (isAbsolute(path) ? path : resolve(dirname(file), path));
  const move = (key: string, value: unknown): unknown => {
    if (PATH_FIELDS.includes(key) && typeof value === 'string' && value) return absolute(value);
    const isPath =
      key === 'exec' && isMapping(value) && typeof value.command === 'string' && value.command.includes(sep);
    return isPath ? { ...value, command: absolute(String(value.command)) } : value;
  };
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, move(key, value)]));
}

/** A context that named an entry of the user's own file would send that credential to this file's server. */
function checkComplete(source: KubeconfigFile): void {
  const fix = 'Ask whoever gave you the file for a complete one.';
  if (source.contexts.size === 0) {
    throw new KubecredError('no-current-context', 'the file defines no context', {
      origin: { file: source.file },
      fix,
    });
  }
  for (const context of source.contexts.values()) {
    for (const kind of ['cluster', 'user'] as const) {
      const name = context.fields[kind];
      if (source[`${kind}s`].has(name) || (kind === 'user' && !name)) continue;
      const summary = `the context ${quote(context.name)} names the ${kind} ${quote(name)}, which the file does not define`;
      throw new KubecredError(`${kind}-not-found`, summary, { origin: context.originOf(kind), fix });
    }
  }
  const gateway = [...source.clusters.values()].find(isDerived);
  if (!gateway) return;
  throw new KubecredError('gateway-marker-invalid', `the cluster ${quote(gateway.name)} is a gateway of kubecred`, {
    origin: gateway.originOf(),
    fix: 'Name the kubeconfig that it was made from.',
  });
}

/** kubectl drops empty values when it rewrites a file, and writes out the default interactiveMode. */
function withoutEmpty(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutEmpty);
  if (!isMapping(value)) return value;
  const isEmpty = (part: unknown): boolean =>
    !part || part === 'IfAvailable' || (Array.isArray(part) && part.length === 0);
  const filled = Object.entries(value).filter(([, part]) => !isEmpty(part));
  return Object.fromEntries(filled.map(([key, part]) => [key, withoutEmpty(part)]));
}

/** The entries of the source's contexts, under the names that they are to have beside those of `own`. */
export function planImport(source: KubeconfigFile, own: MergedKubeconfig): ImportedEntry[] {
  checkComplete(source);
  const planned = new Map<string, ImportedEntry>();
  const taken = new Set<string>();
  // An entry that a context names and nothing defines must stay undefined.
  const named = new Set(
    [...own.contexts.values()].flatMap(({ fields }) => [`cluster ${fields.cluster}`, `user ${fields.user}`]),
  );
  // The user may have chosen a namespace since an earlier import.
  const essence = (kind: Kind, fields: Fields): unknown =>
    kind === 'context' ? [fields.cluster, fields.user || ''] : withoutEmpty(fields);
  const isSame = (kind: Kind, fields: Fields, entry: Entry<unknown>): boolean => {
    const holder = own.files.find(({ file }) => file === entry.file);
    const written = holder && withAbsolutePaths(writtenFields(holder, kind, entry.name), entry.file);
    return Boolean(written && isDeepStrictEqual(essence(kind, written), essence(kind, fields)));
  };
  const add = (kind: Kind, original: string, changes: Fields = {}): string => {
    const known = planned.get(`${kind} ${original}`);
    if (known) return known.name;
    const fields = { ...withAbsolutePaths(writtenFields(source, kind, original), source.file), ...changes };
    for (let count = 1; ; count++) {
      const name = count === 1 ? original : `${original}-${count}`;
      const [id, entry] = [`${kind} ${name}`, own[`${kind}s`].get(name)];
      const isFree = !taken.has(id) && (count === 1 || !source[`${kind}s`].has(name));
      if (!isFree || (entry ? !isSame(kind, fields, entry) : named.has(id))) continue;
      taken.add(id);
      planned.set(`${kind} ${original}`, { kind, original, name, fields, isNew: !entry });
      return name;
    }
  };
  for (const { name, fields } of source.contexts.values()) {
    add('context', name, {
      cluster: add('cluster', fields.cluster),
      ...(fields.user && { user: add('user', fields.user) }),
    });
  }
  return [...planned.values()];
}

/** The kubeconfig's text with the entries. Comments and every other entry stay. */
export function addEntries(text: string, file: string, entries: readonly ImportedEntry[], current?: string): string {
  const before = parseKubeconfig(text, file);
  const itemsOf = (kind: Kind): { name: string }[] =>
    entries.filter((entry) => entry.kind === kind).map(({ name, fields }) => ({ name, [kind]: fields }));
  const { value } = before.document;
  if (entries.some(({ kind, name }) => before[`${kind}s`].has(name)))
    throw notEditable(file, 'another program has just changed it');
  if (!isMapping(value)) {
    const lists = Object.fromEntries(KINDS.map((kind) => [`${kind}s`, itemsOf(kind)]));
    const comments = text.match(/^\s*#.*$/gm)?.map((line) => `${line}\n`) ?? [];
    if (before.document.rest) throw notEditable(file, 'its first YAML document is empty');
    return comments.join('') + formatYaml({ apiVersion: 'v1', kind: 'Config', 'current-context': current, ...lists });
  }
  const changes = KINDS.flatMap((kind): YamlEdit[] => {
    const [path, items] = [`${kind}s`, itemsOf(kind)];
    if (before[`${kind}s`].size > 0) return items.map((item) => ({ path: [path, { name: item.name }], set: item }));
    return items.length > 0 ? [{ path: [path], set: items }] : [];
  });
  return editYaml(text, file, current ? [...changes, { path: ['current-context'], set: current }] : changes);
}
