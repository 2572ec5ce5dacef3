import { lineAt } from '../../core/text.js';
import { type KubeconfigFile, parseKubeconfigYaml } from '../../kubeconfig/parse.js';
import { readNodes, type YamlNode } from '../../kubeconfig/yaml-nodes.js';
import { applySplices, type Splice } from '../../kubeconfig/yaml-splices.js';
import type { YamlDocument } from '../../kubeconfig/yaml.js';
import { failure, type Result, warning } from '../result.js';
import { ODD_CHARACTERS, plainCharacters, STRAY_CHARACTERS, TABS } from './manglings.js';
import { lineOfMatch } from './unwrap.js';

/** Go lets a tab pass after a bare value, once the line is indented further than that value's key. */
function followsBareValue(text: string, start: number, indent: string): boolean {
  const before = text.slice(0, start).trimEnd();
  const previous = before.slice(before.lastIndexOf('\n') + 1);
  return !/[:"'\]}]$|#/.test(previous) && indent.indexOf('\t') > previous.search(/[^ -]/);
}

/** What the YAML specification allows and kubectl's reader does not. */
function findRefused(document: YamlDocument): { tabs: Splice[]; slashes: Splice[] } {
  const { text } = document;
  if (!/^ *-?\t|\\\//m.test(text)) return { tabs: [], slashes: [] };
  // In the order of the text, and none inside another.
  const shielded: YamlNode[] = [];
  const slashes: Splice[] = [];
  const visit = (node: YamlNode, isInside: boolean): void => {
    const { start, end, kind, flow = false } = node;
    if (!isInside && (flow || kind === 'scalar')) shielded.push(node);
    for (const child of node.children) visit(child, isInside || flow);
    if (kind !== 'scalar' || text[start] !== '"') return;
    const replacement = text.slice(start, end).replace(/\\./g, (pair) => (pair === '\\/' ? '/' : pair));
    if (replacement.length < end - start) slashes.push({ start, end, replacement });
  };
  const root = readNodes(document);
  if (root) visit(root, false);
  const tabs: Splice[] = [];
  let next = 0;
  for (const { 0: indent, index: start } of /^\s*\{/.test(text) ? [] : text.matchAll(/^ *-?\t[ \t]*/gm)) {
    while ((shielded[next]?.end ?? Infinity) <= start) next += 1;
    const isAllowed = (shielded[next]?.start ?? Infinity) < start;
    if (isAllowed || (!indent.includes('-') && followsBareValue(text, start, indent))) continue;
    tabs.push({ start, end: start + indent.length, replacement: indent.replaceAll('\t', ' ') });
  }
  return { tabs, slashes };
}

/** Faults in a file that kubecred can read. Whatever stops kubectl is a failure anyway. */
export async function examineDialect({ file, document }: KubeconfigFile): Promise<Result[]> {
  const found = findRefused(document);
  const kinds = [
    ['tabs', TABS.code, TABS.what, TABS.remedy, TABS.advice],
    [
      'slashes',
      'kubeconfig-escaped-slash',
      'writes a slash as \\/',
      'write each slash plainly',
      'Write / in place of \\/.',
    ],
  ] as const;
  const results = kinds.flatMap(([kind, code, what, summary, advice]): Result[] => {
    const [first] = found[kind];
    if (!first) return [];
    const origin = { file, line: lineAt(document.text, first.start) };
    const edit = async (text: string): Promise<string> => {
      const current = parseKubeconfigYaml(text, file);
      return applySplices(current.text, findRefused(current)[kind]) + current.rest;
    };
    const details = { origin, evidence: ['kubecred can read it, but kubectl cannot'], fix: advice };
    return [{ ...failure(code, `the kubeconfig ${what}`, details), repair: { kind: 'edit', file, summary, edit } }];
  });

  const line = /[^\t\r\n -~]/.test(document.text) && lineOfMatch(document.text, STRAY_CHARACTERS);
  if (!line) return results;
  const { code, what, remedy: summary, advice } = ODD_CHARACTERS;
  const judge = /(?![\t\n\r\u0085])\p{Cc}/u.test(document.text) ? failure : warning;
  const result = judge(code, `the kubeconfig ${what}`, { origin: { file, line }, fix: advice });
  return [
    ...results,
    { ...result, repair: { kind: 'edit', file, summary, edit: async (text) => plainCharacters(text) } },
  ];
}
