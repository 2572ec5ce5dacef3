import { formatYaml } from './write.js';
import type { YamlNode } from './yaml-nodes.js';

/** A value, with the collection and the key that hold it. The top of a document has neither. */
export interface YamlEntry {
  readonly parent?: YamlNode;
  readonly key?: YamlNode;
  readonly value: YamlNode;
}

export interface Splice {
  readonly start: number;
  readonly end: number;
  readonly replacement: string;
}

interface Addition {
  readonly key?: string;
  readonly value: unknown;
  readonly quote?: boolean;
}

/** Collects edits, and writes each in the layout of the text around it. */
export interface Splicer {
  replace(entry: YamlEntry, value: unknown, quote?: boolean): true;
  rename(entry: YamlEntry, key: string): true;
  add(collection: YamlEntry, addition: Addition): true;
  remove(collection: YamlNode, entries: readonly YamlEntry[]): true;
  /** In the order of the text. */
  finish(): Splice[];
}

// Left bare between quotes, these are refused by kubectl or taken for a line break.
const MISREAD_BY_GO = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

function formatJson(value: unknown, indent?: string): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value, null, indent).replace(MISREAD_BY_GO, escape);
}

/** The splices are in the order of the text, and do not overlap. */
export function applySplices(text: string, splices: readonly Splice[]): string {
  const pieces = splices.map(
    ({ start, replacement }, index) => text.slice(splices[index - 1]?.end, start) + replacement,
  );
  return pieces.join('') + text.slice(splices.at(-1)?.end);
}

export function yamlEntriesOf(parent: YamlNode): YamlEntry[] {
  const { kind, children } = parent;
  if (kind === 'list') return children.map((value) => ({ parent, value }));
  return children.flatMap((value, index) => (index % 2 === 1 ? { parent, key: children[index - 1], value } : []));
}

/** Where its key, its dash or its value starts. */
function startOf({ parent, key, value }: YamlEntry): number {
  return key?.outerStart ?? (parent?.flow ? value.outerStart : value.lead - 1);
}

export function createSplicer(text: string): Splicer {
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  // By content, since several paths may lead through aliases to one place.
  const splices = new Map<string, Splice>();
  const edited = new Map<YamlNode, { holder?: YamlEntry; added: Map<string, Addition>; removed: Set<YamlNode> }>();

  const splice = (start: number, end: number, replacement: string): true => {
    splices.set(`${start} ${end} ${replacement}`, { start, end, replacement });
    return true;
  };
  const editsOf = (collection: YamlNode): NonNullable<ReturnType<typeof edited.get>> => {
    const edits = edited.get(collection) ?? { added: new Map(), removed: new Set() };
    edited.set(collection, edits);
    return edits;
  };

  const lineStart = (offset: number): number => (offset > 0 ? text.lastIndexOf('\n', offset - 1) + 1 : 0);
  const lineEnd = (offset: number): number => offset + text.slice(offset).search(/[\r\n]|$/);
  const startsLine = (offset: number): boolean => text.slice(lineStart(offset), offset).trim() === '';
  /** A line break that continues in the column of `offset`. */
  const breakAt = (offset: number): string => newline + text.slice(lineStart(offset), offset).replace(/\S/g, ' ');
  const block = (value: unknown, lineBreak: string): string => formatYaml(value).trimEnd().replaceAll('\n', lineBreak);
  const json = (value: unknown, beside: number): string =>
    startsLine(beside)
      ? formatJson(value, /^[ \t]+/m.exec(text)?.[0]).replaceAll('\n', breakAt(beside))
      : formatJson(value);

  const replace: Splicer['replace'] = (entry, value, quote) => {
    const { parent, key, value: node } = entry;
    const isInline = typeof value !== 'object' || Object.keys(value ?? {}).length === 0;
    if (!parent || parent.flow) {
      // In `{a}`, the key has no colon.
      const colon = key?.end === node.start ? ': ' : node.start === node.end ? ' ' : '';
      return splice(
        node.start,
        node.end,
        colon + (isInline ? formatJson(value) : json(value, parent ? startOf(entry) : 0)),
      );
    }
    if (isInline) {
      const written = quote ? formatJson(value) : block(value, '');
      const isInPlace = node.kind === 'scalar' && node.start < node.end;
      return isInPlace ? splice(node.start, node.end, written) : splice(node.lead, node.end, ` ${written}`);
    }
    const outer = breakAt(startOf(entry));
    if (!key) return splice(node.lead, node.end, ` ${block(value, `${outer}  `)}`);
    const inner = Array.isArray(value) ? outer : `${outer}  `;
    const comment = text.slice(node.end, lineEnd(node.end));
    return splice(node.lead, lineEnd(node.end), comment + inner + block(value, inner));
  };

  const editBlock = (collection: YamlNode, added: readonly Addition[], removed: ReadonlySet<YamlNode>): void => {
    const entries = yamlEntriesOf(collection);
    if (removed.size === entries.length && added.length === 0) {
      splice(collection.lead, collection.lead, collection.kind === 'map' ? ' {}' : ' []');
    }
    for (const entry of entries.filter(({ value }) => removed.has(value))) {
      const start = startOf(entry);
      // The line ends of one file may be mixed.
      const lineBreakLength = text[lineStart(start) - 2] === '\r' ? 2 : 1;
      const from = startsLine(start) ? Math.max(lineStart(start) - lineBreakLength, 0) : start;
      splice(from, lineEnd(entry.value.end), '');
    }
    const lineBreak = breakAt(entries[0] ? startOf(entries[0]) : 0);
    const lines = added.map(({ key, value, quote }) =>
      quote
        ? `${block(key, '')}: ${formatJson(value)}`
        : block(key === undefined ? [value] : { [key]: value }, lineBreak),
    );
    const end = lineEnd(collection.end);
    if (lines.length > 0) splice(end, end, lineBreak + lines.join(lineBreak));
  };

  const editFlow = (collection: YamlNode, added: readonly Addition[], removed: ReadonlySet<YamlNode>): void => {
    const entries = yamlEntriesOf(collection);
    const lastKept = entries.findLastIndex(({ value }) => !removed.has(value));
    // An entry goes with the comma after it. Those at the end go with the comma before them.
    entries.slice(0, Math.max(lastKept, 0)).forEach((entry, index) => {
      if (removed.has(entry.value)) splice(startOf(entry), startOf(entries[index + 1] ?? entry), '');
    });
    const kept = entries[lastKept];
    const beside = kept ? startOf(kept) : collection.start + 1;
    const items = added.map(
      ({ key, value }) => (key === undefined ? '' : `${formatJson(key)}: `) + json(value, beside),
    );
    if (!kept) return void splice(collection.start + 1, collection.end - 1, items.join(', '));
    const comma = startsLine(beside) ? `,${breakAt(beside)}` : ', ';
    splice(kept.value.end, entries.at(-1)?.value.end ?? 0, items.map((item) => comma + item).join(''));
  };

  return {
    replace,
    rename: ({ parent, key }, name) =>
      splice(key?.start ?? 0, key?.end ?? 0, parent?.flow ? formatJson(name) : block(name, '')),
    add(holder, addition) {
      Object.assign(editsOf(holder.value), { holder }).added.set(addition.key ?? formatJson(addition.value), addition);
      return true;
    },
    remove(collection, entries) {
      for (const { value } of entries) editsOf(collection).removed.add(value);
      return true;
    },
    finish() {
      // Inner collections come first, since one may end where the collection around it does.
      for (const [collection, edits] of [...edited].sort(([a], [b]) => b.start - a.start)) {
        const added = [...edits.added.values()];
        // kubectl writes an empty collection as [] or {}, which would put all that is added on one line.
        if (edits.holder && collection.children.length === 0 && collection.outerStart === collection.start) {
          const pairs = added.map(({ key, value }) => [key, value]);
          replace(
            edits.holder,
            collection.kind === 'map' ? Object.fromEntries(pairs) : added.map(({ value }) => value),
          );
        } else {
          (collection.flow ? editFlow : editBlock)(collection, added, edits.removed);
        }
      }
      return [...splices.values()].sort((a, b) => a.start - b.start || a.end - b.end);
    },
  };
}
