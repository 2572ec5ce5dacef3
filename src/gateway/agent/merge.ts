// A three-way merge of what a tool did to the shells' kubeconfig into the sources, one field at a time.
import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../core/encoding.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { type Fields, isSameEntry, type EntryKind, KINDS, patchEntry } from './entries.js';
import { type Mirror, withEnvAsList, withEnvAsMap } from './mirror.js';
import { type EntryEdit, findEntry, type SourceEdits } from './source-edit.js';
import { entryIn, type ToolEdits } from './tool-edits.js';

/** The same thing before the tool ran, after it, and in the sources now. Equal values have equal placeholders. */
export interface Versions<T> {
  readonly base: T;
  readonly tool: T;
  readonly source: T;
}

export interface Merge extends SourceEdits {
  /** Whether both files changed the same value, other than a choice of context or namespace. */
  readonly hasConflict: boolean;
}

/** `values` are those that the placeholders stand for. */
interface Merging {
  readonly hidden: Versions<unknown>;
  readonly values: Omit<Versions<unknown>, 'base'>;
}

function fieldOf(value: unknown, key: string): unknown {
  return isMapping(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

function mergingAt({ hidden, values }: Merging, key: string): Merging {
  return {
    hidden: { base: fieldOf(hidden.base, key), tool: fieldOf(hidden.tool, key), source: fieldOf(hidden.source, key) },
    values: { tool: fieldOf(values.tool, key), source: fieldOf(values.source, key) },
  };
}

/** `toolWins` is asked for each value that both have changed. */
function mergeValue(merging: Merging, toolWins: (key: string) => boolean, key = ''): unknown {
  const { base, tool, source } = merging.hidden;
  const { values } = merging;
  if (isDeepStrictEqual(base, tool) || isDeepStrictEqual(source, tool)) return values.source;
  if (isMapping(base) && isMapping(tool) && isMapping(values.source)) {
    const keys = new Set([values.source, base, tool].flatMap(Object.keys));
    const merged = [...keys].map((each) => [each, mergeValue(mergingAt(merging, each), toolWins, each)]);
    return Object.fromEntries(merged.filter(([, value]) => value !== undefined));
  }
  if (isDeepStrictEqual(base, source)) return values.tool;
  // An edit cannot bring back what was removed from the source, since its other values are gone.
  const isGone = isMapping(base) && source === undefined;
  return toolWins(key) && !isGone ? values.tool : values.source;
}

/** Of two changes to one value, the later one wins, as it would in one file. */
export function mergeEdits(
  mirrors: Versions<Mirror>,
  edits: ToolEdits,
  source: Kubeconfig,
  isToolLater: boolean,
): Merge {
  let hasConflict = false;
  const toolWins = (key: string): boolean => {
    if (key !== 'namespace' && key !== 'current') hasConflict = true;
    return isToolLater;
  };
  const editOf = (kind: EntryKind, name: string): EntryEdit[] => {
    const at = (mirror: Mirror): Fields | undefined => entryIn(mirror[kind], name);
    const hidden = { base: at(mirrors.base), tool: at(mirrors.tool), source: at(mirrors.source) };
    const patches = edits.patches.filter((patch) => patch.kind === kind && patch.name === name);
    if (patches.length === 0 && isDeepStrictEqual(hidden.base, hidden.tool)) return [];
    const { file, fields: before } = findEntry(source, kind, name);
    const values = { tool: entryIn(edits[kind], name), source: before && withEnvAsMap(before) };
    const merged = mergeValue({ hidden, values }, toolWins);
    if (!isMapping(merged)) return before ? [{ file, kind, name }] : [];
    // A context that was renamed stays in its file, with the fields that the agent's kubeconfig does not have.
    const originName = kind === 'context' && !before ? edits.origins.get(name) : undefined;
    const origin = originName === undefined ? undefined : findEntry(source, kind, originName);
    const { cluster: _cluster, user: _user, namespace: _namespace, ...inherited } = origin?.fields ?? {};
    const fields = patches.reduce(
      (all, patch) => patchEntry(all, patch.fields),
      withEnvAsList({ ...inherited, ...merged }),
    );
    return before && isSameEntry(before, fields, file) ? [] : [{ file: origin?.file ?? file, kind, name, fields }];
  };
  const entries = KINDS.flatMap((kind) => {
    const patched = edits.patches.flatMap((patch) => (patch.kind === kind ? patch.name : []));
    const names = new Set([...Object.keys(mirrors.tool[kind]), ...Object.keys(mirrors.base[kind]), ...patched]);
    return [...names].flatMap((name) => editOf(kind, name));
  });
  const hidden = { base: mirrors.base.current, tool: edits.current, source: source.currentContext };
  const current = String(mergeValue({ hidden, values: hidden }, toolWins, 'current'));
  return { entries, current: current === source.currentContext ? undefined : current, hasConflict };
}
