import { isDeepStrictEqual } from 'node:util';
import { type Change, editYaml, notEditable } from '../../kubeconfig/edit.js';
import { type KubeconfigFile, parseKubeconfig } from '../../kubeconfig/parse.js';
import { formatYaml } from '../../kubeconfig/write.js';
import type { Move } from './differences.js';
import { entriesOf, type Fields, isSameEntry } from './entries.js';

function changesFor({ kind, name, fields, becomesCurrent }: Move, file: KubeconfigFile): Change[] {
  const path = [`${kind}s`, { name }];
  if (!fields) return [{ path, remove: true }];
  const current = becomesCurrent ? [{ path: ['current-context'], set: name }] : [];
  const entry = { name, [kind]: fields };
  const entries = entriesOf(file, kind);
  const before = entries.get(name) ?? {};
  if (entries.size === 0) return [...current, { path: [`${kind}s`], set: [entry] }];
  // Only what differs is touched, so comments stay. An entry with nothing to keep is replaced whole.
  if (!Object.keys(before).some((key) => key in fields)) return [...current, { path, set: entry }];
  const changed = Object.entries(fields).filter(([key, value]) => !isDeepStrictEqual(before[key], value));
  const removed = Object.keys(before).filter((key) => !(key in fields));
  return [
    ...current,
    ...removed.map((key) => ({ path: [...path, kind, key], remove: true }) as const),
    ...changed.map(([key, value]) => ({ path: [...path, kind, key], set: value as object })),
  ];
}

/** Anchors and merge keys can carry an edit to other entries, so the result is read back before it is trusted. */
function isFaithful(before: KubeconfigFile, after: KubeconfigFile, move: Move): boolean {
  return (['cluster', 'user', 'context'] as const).every((kind) => {
    const wanted = new Map(entriesOf(before, kind));
    if (kind === move.kind && move.fields) wanted.set(move.name, move.fields);
    else if (kind === move.kind) wanted.delete(move.name);
    const found = entriesOf(after, kind);
    const isThere = ([name, fields]: [string, Fields]): boolean =>
      found.has(name) && isSameEntry(fields, found.get(name) ?? {}, before.file);
    return wanted.size === found.size && [...wanted].every(isThere);
  });
}

/** The text of a source with one entry added, changed or removed. Comments and every other entry stay. */
export function applyMove(text: string, move: Move): string {
  const { file, kind, name, fields } = move;
  const before = parseKubeconfig(text, file);
  if ((before.document.value ?? undefined) === undefined && !before.document.rest) {
    const entry = fields && { [`${kind}s`]: [{ name, [kind]: fields }] };
    return `${text.replace(/[^\n]$/, '$&\n')}${formatYaml({ apiVersion: 'v1', kind: 'Config', ...entry })}`;
  }
  const edited = editYaml(text, file, changesFor(move, before));
  if (isFaithful(before, parseKubeconfig(edited, file), move)) return edited;
  throw notEditable(file, 'the change would alter other entries, as through a YAML anchor');
}
