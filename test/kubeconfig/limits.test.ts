import { expect, test } from 'vitest';
import { parseKubeconfig } from '../../src/kubeconfig/parse.js';
import { heavyFile, runWithinHeap } from './heavy-files.js';

test('20 MB of nested lists are refused by name in a 512 MB heap', async () => {
  expect(await runWithinHeap(heavyFile('nested lists', 200_000))).toEqual({
    code: 1,
    codes: ['kubeconfig-too-complex'],
  });
});

test.each([
  ['keys without values', 600_000, '1000000 values'],
  ['empty items after a lone CR', 700_000, '1000000 values'],
  ['escapes', 2_000_000, '1000000 values'],
  ['empty users', 50_001, '50000 users'],
])('too many %s are refused, with the limit', (shape, n, limit) => {
  expect(() => parseKubeconfig(heavyFile(shape, n), 'config')).toThrow(`more than the limit of ${limit}`);
});

test('brackets and commas in text or in a comment are not values', () => {
  const marks = '[{,'.repeat(2_000_000);
  expect(parseKubeconfig(`# ${marks}\ncurrent-context: "${marks}"`, 'config').currentContext).toHaveLength(
    marks.length,
  );
});

test.each([
  ['after a # inside quotes', '["a #", '],
  ['after a colon and a quote inside quotes', `['a: "b', `],
])('values are counted before they are parsed, also %s', (_name, start) => {
  // The bracket is never closed, so the parser would have found a fault of syntax.
  expect(() => parseKubeconfig(`x: ${start}${'a,'.repeat(1_500_000)}`, 'config')).toThrow('1000000 values');
});
