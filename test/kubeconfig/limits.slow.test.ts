import { expect, test, vi } from 'vitest';
import { heavyFile, runWithinHeap, SHAPES } from './heavy-files.js';

// Near the limit of its heap, a process spends most of its time collecting garbage.
vi.setConfig({ testTimeout: 240_000 });

test.each(Object.keys(SHAPES))('a file of %s just within the limits is read in a 512 MB heap', async (shape) => {
  const { code, codes } = await runWithinHeap(heavyFile(shape, SHAPES[shape][0]));
  expect([code, codes.at(-1)]).toEqual([1, shape === 'wrong types' ? 'kubeconfig-wrong-type' : 'credential-missing']);
});

test.each([
  ['nested lists', 4_800, { code: 0, codes: [] }],
  ['a long text and values', 200_000, { code: 0, codes: [] }],
  ['a long text and values', 700_000, { code: 1, codes: ['kubeconfig-not-editable'] }],
])('a merge into a file of %s, %i times, is made or refused in a 512 MB heap', async (shape, n, outcome) => {
  const command = 'new --server https://other.test --token-file token --merge --out';
  expect(await runWithinHeap(heavyFile(shape, n), command)).toEqual(outcome);
});
