import { stripVTControlCharacters } from 'node:util';
import type { ErrorCode } from '../../core/codes/index.js';
import { decodeEditable, isMapping, parseJson } from '../../core/encoding.js';
import { parseYaml } from '../../kubeconfig/yaml.js';

/** Something that a shell, an editor or a store of secrets does to a file. */
export interface Mangling {
  readonly code: ErrorCode;
  /** Follows "the kubeconfig". */
  readonly what: string;
  /** What a repair does. */
  readonly remedy: string;
  /** How to keep it from happening again. */
  readonly advice: string;
  /** Finds the first line at fault, where that means something. */
  readonly sign?: RegExp;
  /** What the text may have been before. */
  undo(text: string): string[];
}

const TOP_KEY = /^(?:apiVersion|kind|clusters|contexts|users|current-context|preferences|extensions|x-[\w-]+):/;
const ANY_KEY =
  /^[ \t-]*"?(?:name|clusters?|contexts?|users?|current-context|server|token\w*|[a-z][a-z-]{1,30}-data|exec)"?:/m;

/** UTF-16 or UTF-32, known by where the zero bytes of its first ASCII letter fall. */
export function decodeWide(bytes: Buffer): string | undefined {
  const start = bytes.subarray(0, 4).toString('hex');
  if (/^(?:..000000|000000..|fffe0000|0000feff)$/.test(start) && bytes.length % 4 === 0) {
    const units = start.startsWith('00') ? Buffer.from(bytes).swap32() : bytes;
    const points = Array.from({ length: units.length / 4 }, (_, index) => units.readUInt32LE(index * 4));
    return points.map((point) => (point === 0xfeff ? '' : String.fromCodePoint(Math.min(point, 0x10ffff)))).join('');
  }
  if (!/^(?:..00..00|00..00..)$/.test(start)) return undefined;
  // A shell may have added one line end in a single byte.
  const even = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2)));
  return (start.startsWith('00') ? even.swap16() : even).toString('utf16le');
}

function decodeBase64(text: string): string[] {
  const compact = text
    .replace(/\s+/g, '')
    .replace(/^(["'])(.*)\1$/, '$2')
    .replace(/%$/, '');
  if (compact.length < 16 || /[^\w+/=-]/.test(compact)) return [];
  const bytes = Buffer.from(compact, 'base64');
  return [decodeWide(bytes) ?? decodeEditable(bytes)?.text ?? ''];
}

function unescapeLines(text: string): string[] {
  if (text.trim().includes('\n') || !text.includes('\\n')) return [];
  const body = text.trim().replace(/^(["'])(.*)\1$/, '$2');
  const asJson = parseJson(`"${body}"`);
  return [typeof asJson === 'string' ? asJson : body.replace(/(?:\\r)?\\n/g, '\n')];
}

function longStrings(value: unknown, depth = 0): string[] {
  if (typeof value === 'string') return depth > 0 && value.length > 60 ? [value] : [];
  const children = isMapping(value) ? Object.values(value) : Array.isArray(value) ? value : [];
  return children.flatMap((child) => longStrings(child, depth + 1));
}

/** With several kubeconfigs inside, there is no telling which was meant. */
function extract(text: string): string[] {
  const outer = parseYaml(text);
  const strings = 'problem' in outer ? [] : longStrings(outer.value);
  const inner = strings
    .flatMap((value) => [value, ...decodeBase64(value)])
    .filter((value) => /\bclusters"?:/.test(value));
  return new Set(inner).size === 1 ? inner.slice(0, 1) : [];
}

/** Nothing that looks like a part of the kubeconfig is ever dropped. */
function trimAround(original: string): string[] {
  const text = stripVTControlCharacters(original).replace(/^\s*(["'`])(?!``)(.*)\1\s*$/s, '$2\n');
  const [open, close] = [text.search(/\{\s*"/), text.lastIndexOf('}') + 1];
  const isJson = open >= 0 && !ANY_KEY.test(`${text.slice(0, open)}\n${text.slice(close)}`);
  if (isJson) return [`${text.slice(open, close)}\n`];
  const lines = text.split('\n');
  let start = lines.findIndex((line) => TOP_KEY.test(line.trimStart()));
  const margin = /^ */.exec(lines[start] ?? '')?.[0] ?? '';
  const inner = lines.map((line) => (line.startsWith(margin) ? line.slice(margin.length) : line));
  const isOwn = (line: string): boolean => /^(?:\s|- |#|$)/.test(line) || TOP_KEY.test(line);
  const after = inner.findIndex((line, index) => index > start && !isOwn(line));
  const end = after < 0 ? lines.length : after;
  while (start > 0 && /^(?:#|\s*$)/.test(inner[start - 1] ?? '')) start -= 1;
  const isRestOfValue = /^(?![A-Z]?[a-z]+\.?\s*$|EO[A-Z]\s*$)[\w+/=.-]+\s*$/.test(lines[end] ?? '');
  const dropped = [...lines.slice(0, start), ...lines.slice(end)].join('\n');
  return start < 0 || isRestOfValue || ANY_KEY.test(dropped) ? [] : [`${inner.slice(start, end).join('\n').trim()}\n`];
}

function joinBrokenValues(text: string): string[] {
  const value = /((?:-data|token): +[\w+/=.-]{20,})((?:\r?\n[\w+/=][\w+/=.-]*(?=\r?\n|$))+)/g;
  return [text.replace(value, (_, first: string, rest: string) => first + rest.replace(/\s/g, ''))];
}

/** No-break spaces where they break the structure, characters without width, controls, and curly quotes on a value. */
// With the u flag, a line of megabytes would overflow the stack.
export const STRAY_CHARACTERS =
  /^[ -]*[\u00a0\u2002-\u200a\u202f\u3000]|^[^#\n]*(?:[:-][\u00a0\u202f]|[\u200b\u2060\ufeff]|[:-] [“‘][^“‘\n]*[”’]\r?$)|[^\t\n\r -~\u0085\u00a0-\uffff]/m;

export function plainCharacters(text: string): string {
  const plain = (line: string): string =>
    stripVTControlCharacters(line)
      .replace(/[\u00a0\u2002-\u200a\u202f\u3000]/g, ' ')
      .replace(/[\u200b\u2060\ufeff]|(?![\t\r])\p{Cc}/gu, '')
      .replace(/([:-] )[“‘](.*)[”’](?=\r?$)/, '$1"$2"');
  return text.replace(/[^\n]+/g, (line) => (STRAY_CHARACTERS.test(line) ? plain(line) : line));
}

/** How wide a tab was cannot be read from the file, so each usual width is tried. */
function expandTabs(text: string): string[] {
  return [2, 4, 8, 6, 1].map((width) => {
    const toSpaces = (indent: string): string =>
      indent.split('\t').reduce((done, part) => done + ' '.repeat(width - (done.length % width)) + part);
    return text
      .replace(/^[ \t]+(?=\r?$)/gm, '')
      .replace(/^[ \t]+/gm, toSpaces)
      .replace(/^( *-)\t/gm, '$1 ');
  });
}

export const TABS: Mangling = {
  code: 'kubeconfig-tabs',
  what: 'is indented with tabs, which YAML forbids',
  remedy: 'indent with spaces',
  advice: 'Indent with spaces only.',
  sign: /^ *-?\t/m,
  undo: expandTabs,
};

export const ODD_CHARACTERS: Mangling = {
  code: 'kubeconfig-stray-characters',
  what: 'holds no-break spaces, curly quotes or invisible characters',
  remedy: 'replace the stray characters',
  advice: 'Copy a kubeconfig as a file: chats, web pages and word processors change its characters.',
  sign: STRAY_CHARACTERS,
  undo: (text) => [plainCharacters(text)],
};

export const WIDE_TEXT: Omit<Mangling, 'undo'> = {
  code: 'kubeconfig-wide-text',
  what: 'is UTF-16 without a byte order mark, or UTF-32',
  remedy: 'save it as UTF-8',
  advice: 'Save it as UTF-8. In PowerShell, write it with Out-File -Encoding utf8.',
};

/** Those that lose the least come first. */
export const MANGLINGS: readonly Mangling[] = [
  {
    code: 'kubeconfig-all-base64',
    what: 'is still encoded in base64',
    remedy: 'decode it from base64',
    advice: 'Decode it when you write it: with base64 -d, or [Convert]::FromBase64String in PowerShell.',
    undo: decodeBase64,
  },
  {
    code: 'kubeconfig-escaped-newlines',
    what: 'is one line, with \\n written in place of its line ends',
    remedy: 'restore its line ends',
    advice: 'Print it raw, with jq -r or terraform output -raw, or store the secret in base64.',
    undo: unescapeLines,
  },
  TABS,
  ODD_CHARACTERS,
  {
    code: 'kubeconfig-broken-lines',
    what: 'has a long value that is broken over several lines',
    remedy: 'join the broken lines',
    advice: 'Write each value on one line. GNU base64 breaks its output into lines unless it is given -w0.',
    sign: /^[\w+/=][\w+/=.-]*\r?$/m,
    undo: joinBrokenValues,
  },
  {
    code: 'kubeconfig-surrounding-text',
    what: 'has other text around it, such as a prompt, a message or quotes',
    remedy: 'remove the text around it',
    advice: 'Keep only the YAML or JSON. When a command writes the file, send its other output elsewhere.',
    undo: trimAround,
  },
  {
    code: 'kubeconfig-embedded',
    what: 'is a value inside another document, such as a Secret',
    remedy: 'take it out of the document around it',
    advice: 'Save only that value, decoded if it is base64.',
    undo: extract,
  },
];
