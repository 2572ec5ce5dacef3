// Changes entries of the user's own kubeconfigs, as `kubectl config` would, and keeps their comments and layout.
import { isDeepStrictEqual } from 'node:util';
import { encodeText } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { withLock } from '../../core/lock.js';
import { writeAtomic } from '../../core/write.js';
import { type YamlEdit, editYaml, notEditable } from '../../kubeconfig/edit.js';
import { type Kubeconfig, readKubeconfigBytes } from '../../kubeconfig/load.js';
import { decodeKubeconfig, type KubeconfigFile, parseKubeconfig } from '../../kubeconfig/parse.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { entriesOf, type Fields, isSameEntry, type EntryKind, KINDS } from './entries.js';

/** One entry of a source as it has to become. */
export interface EntryEdit {
  readonly file: string;
  readonly kind: EntryKind;
  readonly name: string;
  /** Absent if the entry is to be removed. */
  readonly fields?: Fields;
}

export interface SourceEdits {
  readonly entries: readonly EntryEdit[];
  /** The new current context, which is empty for none. */
  readonly current?: string;
}

// kubectl holds the lock for a moment only, and one that is stuck must not hold up the agent.
const LOCK_TIMEOUT_MS = 1000;

/** Where kubectl puts a new entry and the current context: client-go, tools/clientcmd/config.go. */
function defaultFile({ files, location }: Kubeconfig): string {
  return files[0]?.file ?? location.paths.at(-1) ?? '';
}

/** The file that defines an entry or would get it, and the entry as it is written there. */
export function findEntry(source: Kubeconfig, kind: EntryKind, name: string): { file: string; fields?: Fields } {
  const holder = source.files.find((each) => each[`${kind}s`].has(name));
  return { file: holder?.file ?? defaultFile(source), fields: entriesOf(holder, kind).get(name) };
}

function changesFor({ kind, name, fields }: EntryEdit, file: KubeconfigFile): YamlEdit[] {
  const path = [`${kind}s`, { name }];
  if (!fields) return [{ path, remove: true }];
  const entry = { name, [kind]: fields };
  const entries = entriesOf(file, kind);
  const before = entries.get(name) ?? {};
  if (entries.size === 0) return [{ path: [`${kind}s`], set: [entry] }];
  // Only what differs is touched, so comments stay. An entry with nothing to keep is replaced whole.
  if (!Object.keys(before).some((key) => key in fields)) return [{ path, set: entry }];
  const changed = Object.entries(fields).filter(([key, value]) => !isDeepStrictEqual(before[key], value));
  const removed = Object.keys(before).filter((key) => !(key in fields));
  return [
    ...removed.map((key) => ({ path: [...path, kind, key], remove: true }) as const),
    ...changed.map(([key, value]) => ({ path: [...path, kind, key], set: value as object })),
  ];
}

/** Anchors and merge keys can carry an edit to other entries, so the result is read back before it is trusted. */
function isFaithful(before: KubeconfigFile, after: KubeconfigFile, edit: EntryEdit): boolean {
  return KINDS.every((kind) => {
    const wanted = new Map(entriesOf(before, kind));
    if (kind === edit.kind && edit.fields) wanted.set(edit.name, edit.fields);
    else if (kind === edit.kind) wanted.delete(edit.name);
    const found = entriesOf(after, kind);
    const isThere = ([name, fields]: [string, Fields]): boolean =>
      found.has(name) && isSameEntry(fields, found.get(name) ?? {}, before.file);
    return wanted.size === found.size && [...wanted].every(isThere);
  });
}

function editEntry(text: string, edit: EntryEdit): string {
  const before = parseKubeconfig(text, edit.file);
  const edited = editYaml(text, edit.file, changesFor(edit, before));
  if (isFaithful(before, parseKubeconfig(edited, edit.file), edit)) return edited;
  throw notEditable(edit.file, 'the change would alter other entries, as through a YAML anchor');
}

/** `known` is the file as it was when the edits were planned. */
async function editFile(
  file: string,
  known: KubeconfigFile | undefined,
  { entries, current }: SourceEdits,
): Promise<void> {
  const { text, encoding } = decodeKubeconfig((await readKubeconfigBytes(file)) ?? Buffer.alloc(0), file);
  const { value, rest } = parseKubeconfig(text, file).document;
  if (!isDeepStrictEqual(value ?? undefined, known?.document.value ?? undefined)) {
    throw new KubecredError('kubeconfig-changed', `${file} changed while it was being updated`, { fix: 'Try again.' });
  }
  const header = (value ?? undefined) === undefined && !rest && formatYaml({ apiVersion: 'v1', kind: 'Config' });
  const edited = entries.reduce(editEntry, header ? text.replace(/[^\n]$/, '$&\n') + header : text);
  const chosen = current === undefined ? edited : editYaml(edited, file, [{ path: ['current-context'], set: current }]);
  writeAtomic(file, encodeText(chosen, encoding));
}

/** Each file is replaced in one step, under kubectl's lock. */
export async function editSources(source: Kubeconfig, { entries, current }: SourceEdits): Promise<void> {
  const chooser = current === undefined ? undefined : current ? defaultFile(source) : source.currentContextOrigin?.file;
  // The current context comes last, so that it never names a context that is still to be written.
  const others = new Set(entries.map(({ file }) => file).filter((file) => file !== chooser));
  for (const file of chooser ? [...others, chooser] : others) {
    const own = {
      entries: entries.filter((each) => each.file === file),
      current: file === chooser ? current : undefined,
    };
    const known = source.files.find((each) => each.file === file);
    await withLock(file, () => editFile(file, known, own), undefined, { timeout: LOCK_TIMEOUT_MS });
  }
}
