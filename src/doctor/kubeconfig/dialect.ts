import { lineAt } from '../../core/text.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { failure, type Result, warning } from '../result.js';
import { ODD_CHARACTERS, plainCharacters, STRAY_CHARACTERS, TABS } from './manglings.js';
import { lineOfMatch, OR_FIX } from './unwrap.js';

interface Spot {
  readonly start: number;
  readonly end: number;
  readonly replacement: string;
}

/** Go lets a tab pass after a bare value, once the line is indented further than that value's key. */
function followsBareValue(text: string, start: number, indent: string): boolean {
  const before = text.slice(0, start).trimEnd();
  const previous = before.slice(before.lastIndexOf('\n') + 1);
  return !/[:"'\]}]$|#/.test(previous) && indent.indexOf('\t') > previous.search(/[^ -]/);
}

/** What the YAML specification allows and kubectl's reader does not. */
async function findRefused(text: string): Promise<{ tabs: Spot[]; slashes: Spot[] }> {
  if (!/^ *-?\t|\\\//m.test(text)) return { tabs: [], slashes: [] };
  const { isCollection, isScalar, parseDocument, visit } = await import('yaml');
  const shielded: (readonly number[])[] = [];
  const slashes: Spot[] = [];
  visit(parseDocument(text, { schema: 'failsafe', uniqueKeys: false, logLevel: 'silent' }), {
    Node(_key, node) {
      const [start = 0, end = 0] = node.range ?? [];
      if (isScalar(node) || (isCollection(node) && node.flow)) shielded.push([start, end]);
      if (!isScalar(node) || node.type !== 'QUOTE_DOUBLE') return;
      const replacement = text.slice(start, end).replace(/\\./g, (pair) => (pair === '\\/' ? '/' : pair));
      if (replacement.length < end - start) slashes.push({ start, end, replacement });
    },
  });
  const isJson = /^\s*\{/.test(text);
  const tabs = [...(isJson ? [] : text.matchAll(/^ *-?\t[ \t]*/gm))].flatMap(({ 0: indent, index: start }) => {
    const isAllowed = shielded.some(([from = 0, to = 0]) => from < start && start < to);
    if (isAllowed || (!indent.includes('-') && followsBareValue(text, start, indent))) return [];
    return [{ start, end: start + indent.length, replacement: indent.replaceAll('\t', ' ') }];
  });
  return { tabs, slashes };
}

/** Faults in a file that kubecred can read. Whatever stops kubectl is a failure anyway. */
export async function examineDialect({ file, document }: KubeconfigFile): Promise<Result[]> {
  const found = await findRefused(document.text);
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
    const edit = async (text: string): Promise<string> =>
      (await findRefused(text))[kind].reduceRight(
        (result, { start, end, replacement }) => result.slice(0, start) + replacement + result.slice(end),
        text,
      );
    const details = { origin, evidence: ['kubecred can read it, but kubectl cannot'], fix: `${advice} ${OR_FIX}` };
    return [{ ...failure(code, `the kubeconfig ${what}`, details), repair: { kind: 'edit', file, summary, edit } }];
  });

  const line = /[^\t\r\n -~]/.test(document.text) && lineOfMatch(document.text, STRAY_CHARACTERS);
  if (!line) return results;
  const { code, what, remedy: summary, advice } = ODD_CHARACTERS;
  const judge = /(?![\t\n\r\u0085])\p{Cc}/u.test(document.text) ? failure : warning;
  const result = judge(code, `the kubeconfig ${what}`, {
    origin: { file, line },
    fix: `${advice} To fix it, add --fix.`,
  });
  return [
    ...results,
    { ...result, repair: { kind: 'edit', file, summary, edit: async (text) => plainCharacters(text) } },
  ];
}
