import { type Document, isAlias, isMap, isNode, isScalar, isSeq, type Node, parseDocument, type YAMLMap } from 'yaml';
import { childOf, notEditable } from '../../kubeconfig/edit.js';
import { parseKubeconfigYaml } from '../../kubeconfig/parse.js';
import { formatYaml } from '../../kubeconfig/write.js';
import type { Change, Step } from './change.js';

type Splice = readonly [start: number, end: number, replacement: string];

function stepInto(document: Document, parent: unknown, step: Step): unknown {
  if (typeof step === 'string') return childOf(document, parent, step);
  if (!isSeq(parent)) return undefined;
  const item =
    typeof step === 'number'
      ? parent.items[step]
      : parent.items.find((entry) => String(childOf(document, entry, 'name')) === step.name);
  return isAlias(item) ? item.resolve(document) : item;
}

/** A block's range runs on to the next line, which has to stay where it is. */
function rangeOf(node: Node, text: string): [number, number] {
  const [start = 0, end = 0] = node.range ?? [];
  return [start, start + text.slice(start, end).trimEnd().length];
}

function planChange(change: Change, document: Document, text: string): Splice | undefined {
  const parent = change.path
    .slice(0, -1)
    .reduce<unknown>((node, step) => stepInto(document, node, step), document.contents);
  const last = change.path.at(-1) ?? '';
  const node = stepInto(document, parent, last);
  const isFlow = (isMap(parent) || isSeq(parent)) && parent.flow;
  const write = (value: unknown): string => (isFlow ? JSON.stringify(value) : formatYaml(value).trimEnd());
  const lineBreakBefore = (offset: number): string =>
    `${text.includes('\r\n') ? '\r\n' : '\n'}${' '.repeat(offset - text.lastIndexOf('\n', offset - 1) - 1)}`;
  const keyIn = (map: YAMLMap, wanted?: Step): Node | undefined => {
    const { key } = (wanted ? map.items.findLast((pair) => String(pair.key) === wanted) : map.items[0]) ?? {};
    return isNode(key) ? key : undefined;
  };

  if ('quote' in change) return isScalar(node) ? [...rangeOf(node, text), JSON.stringify(node.source)] : undefined;
  if ('set' in change && isNode(node)) {
    const [start, end] = rangeOf(node, text);
    return [start, end, `${text[start - 1] === ':' && !isFlow ? ' ' : ''}${write(change.set)}`];
  }
  const key = isMap(parent) ? keyIn(parent, 'set' in change ? undefined : last) : undefined;
  if (!key) return undefined;
  const [start, end] = rangeOf(key, text);
  if ('set' in change)
    return [start, start, `${write(last)}: ${write(change.set)}${isFlow ? ', ' : lineBreakBefore(start)}`];
  if (!change.to) return [start, end, write(change.rename)];
  const pair = isFlow ? write({ [change.rename]: change.to }).slice(1, -1) : write({ [change.rename]: change.to });
  return isNode(node) ? [start, rangeOf(node, text)[1], pair.replaceAll('\n', lineBreakBefore(start))] : undefined;
}

/** Replaces only the characters that have to change, so that every other line stays exactly as it was written. */
export function applyChanges(input: string, file: string, changes: readonly Change[]): string {
  const { text, rest } = parseKubeconfigYaml(input, file);
  const document = parseDocument(text, { schema: 'failsafe', merge: true, uniqueKeys: false, logLevel: 'silent' });
  // Several paths may lead through aliases to one place.
  const splices = new Map<string, Splice>();
  for (const change of changes) {
    const splice = planChange(change, document, text);
    if (!splice) throw notEditable(file, 'the place to change is not written out plainly');
    splices.set(splice.join(), splice);
  }
  const lastFirst = [...splices.values()].sort(([a], [b]) => b - a);
  return (
    lastFirst.reduce((result, [start, end, value]) => result.slice(0, start) + value + result.slice(end), text) + rest
  );
}
