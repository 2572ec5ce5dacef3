import { expect, test } from 'vitest';
import { formatYaml } from '../../src/kubeconfig/write.js';
import { formatLargeYaml } from '../../src/kubeconfig/write-large.js';

const WORDS = [
  '',
  'y',
  'No',
  'null',
  'false',
  'FALSE',
  '~',
  '1e3',
  '0x1F',
  '12:30:45',
  '2024-01-01',
  '.inf',
  '<<',
  '---',
];
const PIECES = [
  'abcdef',
  '/',
  ':',
  ' ',
  '#',
  '-',
  '=',
  '@',
  '"',
  "'",
  '\\',
  '\n',
  '\t',
  '\x7f',
  '\u2028',
  'é',
  '😀',
  '{',
];

test('the fast writer gives the text of the usual one', () => {
  const joined = PIECES.flatMap((a) => PIECES.flatMap((b) => PIECES.map((c) => a + b + c)));
  for (const text of [...WORDS, ...joined]) {
    // js-yaml lays out a key with a line break in another way.
    const value = { list: [text, { key: text }], map: { [text.replaceAll('\n', '')]: text } };
    expect(formatLargeYaml(value)).toBe(formatYaml(value));
  }
  const shapes = {
    a: [],
    b: {},
    c: { gone: undefined },
    d: [[1, [true]], {}, null],
    e: [{ f: [{ g: { h: 1.5 } }], i: [] }],
  };
  for (const value of [shapes, {}]) expect(formatLargeYaml(value)).toBe(formatYaml(value));
});
