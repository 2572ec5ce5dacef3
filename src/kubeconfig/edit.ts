// The one editor of kubeconfig text. It replaces only the characters that have to change, so comments, order, quotes,
// line ends, unknown fields and further documents stay as they were written, and JSON stays JSON.
import { KubecredError } from '../core/error.js';
import { parseKubeconfigYaml } from './parse.js';
import { MAX_VALUES } from './yaml-limits.js';
import { readNodes, scalarText, type YamlNode } from './yaml-nodes.js';
import { applySplices, createSplicer, type YamlEntry, yamlEntriesOf, type Splice } from './yaml-splices.js';
import { parseYaml } from './yaml.js';

/** A key, a position in a list, or the item of a list that has this name. */
export type Step = string | number | { readonly name: string };

/** One change to a kubeconfig, at the value that `path` leads to. */
export type YamlEdit = {
  readonly path: readonly Step[];
} /** Puts quotes around the value, or around the text that is set. */ & (
  | { readonly quote: true; readonly set?: string }
  /** Adds the key or the named item if it is absent. */
  | { readonly set: string | boolean | object }
  /** Renames the key, and with `to` replaces its value as well. */
  | { readonly rename: string; readonly to?: object }
  /** Removes the key or the item, if it is there. */
  | { readonly remove: true }
);

// An edit holds the document several times: as it was read, as nodes, and as it is read back.
const MAX_EDITED_VALUES = MAX_VALUES / 2;

export function notEditable(file: string, reason: string): KubecredError {
  return new KubecredError('kubeconfig-not-editable', `the kubeconfig cannot be changed safely: ${reason}`, {
    origin: { file },
    fix: 'Have kubectl write it in a plain form, and use that copy:\n  kubectl config view --raw',
  });
}

/** Finds what a reader sees: the last of repeated keys, through aliases and merge keys. */
function createFinder(text: string): (parent: YamlNode | undefined, step: Step) => YamlEntry | undefined {
  const indexes = new Map<YamlNode, Map<string | undefined, YamlEntry>>();
  const indexOf = (node: YamlNode): Map<string | undefined, YamlEntry> => {
    const nameOf = ({ key, value }: YamlEntry): string | undefined =>
      scalarText(key ?? find(value, 'name')?.value, text);
    const index = indexes.get(node) ?? new Map(yamlEntriesOf(node).map((entry) => [nameOf(entry), entry]));
    indexes.set(node, index);
    return index;
  };
  function find(parent: YamlNode | undefined, step: Step): YamlEntry | undefined {
    const node = parent?.target ?? parent;
    if (node?.kind !== (typeof step === 'string' ? 'map' : 'list')) return undefined;
    if (typeof step === 'object') return indexOf(node).get(step.name);
    if (typeof step === 'number') return node.children[step] && { parent: node, value: node.children[step] };
    const merged = indexOf(node).get('<<')?.value;
    const sources = merged?.kind === 'list' ? merged.children : [merged];
    return sources.reduce<YamlEntry | undefined>(
      (found, source) => found ?? find(source, step),
      indexOf(node).get(step),
    );
  }
  return find;
}

function planSplices(text: string, root: YamlNode | undefined, changes: readonly YamlEdit[]): Splice[] | undefined {
  const find = createFinder(text);
  const splicer = createSplicer(text);
  const plan = (change: YamlEdit): unknown => {
    const holder = change.path
      .slice(0, -1)
      .reduce<YamlEntry | undefined>((entry, step) => find(entry?.value, step), root && { value: root });
    const [parent, last = ''] = [holder?.value.target ?? holder?.value, change.path.at(-1)];
    const entry = find(parent, last);
    // An entry that comes from a merge key belongs to other maps too.
    const own = entry?.parent === parent ? entry : undefined;
    if ('remove' in change) {
      if (!own || !parent) return !entry;
      // A repeated key would show its earlier value.
      return splicer.remove(
        parent,
        own.key ? yamlEntriesOf(parent).filter(({ key }) => scalarText(key, text) === last) : [own],
      );
    }
    if ('rename' in change) {
      return entry?.key && splicer.rename(entry, change.rename) && (!change.to || splicer.replace(entry, change.to));
    }
    const quote = 'quote' in change;
    if (change.set === undefined) {
      const source = scalarText(entry?.value, text);
      return (
        entry &&
        source !== undefined &&
        splicer.replace({ ...entry, value: entry.value.target ?? entry.value }, source, quote)
      );
    }
    if (own) return splicer.replace(own, change.set, quote);
    const key = typeof last === 'string' ? last : undefined;
    const fits = parent?.kind === (key === undefined ? 'list' : 'map');
    return holder && fits && splicer.add({ ...holder, value: parent }, { key, value: change.set, quote });
  };
  return changes.every(plan) ? splicer.finish() : undefined;
}

function applyChanges(input: string, file: string, changes: readonly YamlEdit[]): string | undefined {
  const document = parseKubeconfigYaml(input, file);
  const { text, rest, size } = document;
  if (size > MAX_EDITED_VALUES)
    throw notEditable(file, `it has more than the limit of ${MAX_EDITED_VALUES} values for an edit`);
  const splices = planSplices(text, readNodes(document), changes);
  // One change may be inside what another replaces.
  if (!splices || splices.some(({ start }, index) => start < (splices[index - 1]?.end ?? 0))) return undefined;
  return applySplices(text, splices) + rest;
}

/** Returns the text with the changes made to its first document. Every path refers to the text as it was given. */
export function editYaml(text: string, file: string, changes: readonly YamlEdit[]): string {
  const edited = applyChanges(text, file, changes);
  if (edited === undefined) throw notEditable(file, 'the place to change is not written in a plain form');
  // An alias may have lost its anchor.
  if ('problem' in parseYaml(edited)) throw notEditable(file, 'the result would not be valid YAML');
  return edited;
}
