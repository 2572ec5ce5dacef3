import { isDeepStrictEqual } from 'node:util';
import {
  type SchemaOptions,
  type Document,
  isAlias,
  isMap,
  isSeq,
  parseDocument,
  type Range,
  Scalar,
  visit,
  type YAMLMap,
} from 'yaml';
import { KubecredError } from '../core/error.js';
import { parseKubeconfigYaml } from './parse.js';

export function notEditable(file: string, reason: string): KubecredError {
  return new KubecredError('kubeconfig-not-editable', `the kubeconfig cannot be changed safely: ${reason}`, {
    origin: { file },
    fix: 'Have kubectl write it out plainly, and use that copy:\n  kubectl config view --raw',
  });
}

// Left bare between quotes, these are refused by kubectl or taken for a line break.
const MISREAD_BY_GO = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

function escapeForGo(text: string): string {
  if (text.search(MISREAD_BY_GO) < 0) return text;
  const spans: Range[] = [];
  visit(parseDocument(text, { uniqueKeys: false, logLevel: 'silent' }), {
    Scalar(_key, { type, range }) {
      if (type === Scalar.QUOTE_DOUBLE && range) spans.push(range);
    },
  });
  return text.replace(MISREAD_BY_GO, (character, at: number) =>
    spans.some(([start, end]) => start < at && at < end)
      ? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
      : character,
  );
}

/**
 * Returns the text with `change` applied to its first document. Comments, order, unknown fields, line ends and any
 * further documents stay, and JSON stays JSON. This module is slow to load: import it on demand.
 */
export function editYaml(text: string, file: string, change: (document: Document) => void): string {
  const { text: first, rest, value } = parseKubeconfigYaml(text, file);
  const isJson = /^\s*\{\s*"/.test(first);
  // With numbers read as text, none changes its spelling on the way back.
  const schema: SchemaOptions = isJson ? { schema: 'core' } : { schema: 'failsafe', customTags: ['bool', 'null'] };
  const document: Document = parseDocument(first, { ...schema, merge: true, uniqueKeys: false, logLevel: 'silent' });
  const format = (): string =>
    isJson
      ? `${JSON.stringify(document, null, /^[ \t]+/m.exec(first)?.[0])}\n`
      : document.toString({
          lineWidth: 0,
          flowCollectionPadding: false,
          indentSeq: !/^- /m.test(first),
          // For new values only: what was read keeps its own style.
          defaultStringType: 'QUOTE_DOUBLE',
          defaultKeyType: 'PLAIN',
        });
  // Two parsers are at work here. If they disagree on any value, the file is left alone.
  if (
    document.errors.length > 0 ||
    !isDeepStrictEqual(parseKubeconfigYaml(format(), file).value ?? null, value ?? null)
  ) {
    throw notEditable(file, 'it uses a form of YAML that cannot be written back');
  }
  change(document);
  const edited = escapeForGo(format());
  return (first.includes('\r\n') ? edited.replaceAll('\n', '\r\n') : edited) + rest;
}

/** A string that every YAML reader takes for text. */
export function quoted(value: string): Scalar<string> {
  return Object.assign(new Scalar(value), { type: Scalar.QUOTE_DOUBLE });
}

/** The value that a reader sees under `key`: the last of repeated keys, through aliases and merge keys. */
export function childOf(document: Document, parent: unknown, key: string): unknown {
  const resolve = (node: unknown): unknown => (isAlias(node) ? node.resolve(document) : node);
  const map = resolve(parent);
  if (!isMap(map)) return undefined;
  const pairsNamed = (name: string): unknown[] =>
    map.items
      .filter((pair) => (pair.key as Scalar).source === name || String(pair.key) === name)
      .map((pair) => pair.value);
  const own = pairsNamed(key);
  if (own.length > 0) return resolve(own.at(-1));
  const merged = pairsNamed('<<').flatMap((source) => (isSeq(source) ? source.items : [source]));
  return merged.map((source) => childOf(document, source, key)).find((value) => value !== undefined);
}

/** The map at `path` inside a named entry's body, such as a user's `auth-provider`, `config`. */
export function entryMap(
  document: Document,
  kind: 'cluster' | 'user' | 'context',
  name: string,
  ...path: readonly string[]
): YAMLMap | undefined {
  const list = childOf(document, document.contents, `${kind}s`);
  const entry = isSeq(list) ? list.items.find((item) => String(childOf(document, item, 'name')) === name) : undefined;
  const found = [kind, ...path].reduce((node, key) => childOf(document, node, key), entry);
  return isMap(found) ? found : undefined;
}

/** Sets a text field where a reader will see it, which for a repeated key is its last place. */
export function setText(map: YAMLMap, key: string, value: string): void {
  const pair = map.items.findLast((item) => String(item.key) === key);
  if (!pair) return map.set(key, quoted(value));
  pair.value = Object.assign(quoted(value), { comment: (pair.value as Scalar | null)?.comment });
}
