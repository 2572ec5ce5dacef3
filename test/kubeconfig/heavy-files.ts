import { testScratch } from '../support/fixtures.js';

const MIB = 1024 * 1024;
const HEAD = 'current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n';
const CLUSTER = 'clusters: [{name: c, cluster: {server: "https://cluster.test"}}]\n';
const times = (count: number, make: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => make(index)).join('');

/** Each repeats one shape `n` times. The number is about the most repeats that are still read. */
export const SHAPES: Record<string, [number, (n: number) => string]> = {
  'nested lists': [9_500, (n) => `x: [${`${'['.repeat(50)}${']'.repeat(50)},`.repeat(n)}]`],
  'nested block lists': [9_000, (n) => `x:\n${`${'- '.repeat(50)}a\n`.repeat(n)}`],
  'empty maps': [490_000, (n) => `x: [${'{},'.repeat(n)}]`],
  words: [980_000, (n) => `x: [${'a,'.repeat(n)}]`],
  'keys without values': [470_000, (n) => `x: {${times(n, (index) => `k${index},`)}}`],
  'empty pairs': [240_000, (n) => `x: [${':,'.repeat(n)}]`],
  'explicit keys': [190_000, (n) => `x: [${'? ,'.repeat(n)}]`],
  'empty items': [390_000, (n) => `x:\n${'-\n'.repeat(n)}`],
  'empty items after a lone CR': [390_000, (n) => `x:\n${'-\r'.repeat(n)}`],
  anchors: [900_000, (n) => `x: [${times(n, (index) => `&a${index} a,`)}]`],
  'folded lines': [1_700_000, (n) => `x: >\n${' abcdefghijklmnop\n'.repeat(n)}`],
  escapes: [1_700_000, (n) => `x: "${'abcdefghijklmnop\\n'.repeat(n)}"`],
  'doubled quotes': [1_700_000, (n) => `x: '${"abcdefghijklmn''".repeat(n)}'`],
  'merge keys': [500, (n) => `m: &m {${times(900, (index) => `k${index}: a,`)}}\nx: [${'{<<: *m},'.repeat(n)}]`],
  'empty users': [
    50_000,
    (n) => `users: [${times(n, (index) => `{name: u${index}, user: {exec: {}, auth-provider: {}}},`)}]`,
  ],
  'aliases in a checked list': [
    900,
    (n) =>
      `l: &l [${'{},'.repeat(1000)}]\nusers: [${times(n, (index) => `{name: u${index}, user: {exec: {env: *l}}},`)}]`,
  ],
  'wrong types': [980_000, (n) => `users: [{name: u, user: {as-groups: [${'1,'.repeat(n)}]}}]`],
  'misspelled keys': [240_000, (n) => `users: [{name: u, user: {exec: {env: [${'{nam: a},'.repeat(n)}]}}}]`],
  'an escaped slash': [980_000, (n) => `y: "\\/"\nx: [${'a,'.repeat(n)}]`],
  'one long text': [63, (n) => `x: "€\\/${'[a],'.repeat((n * MIB) / 4)}"`],
  'a long text and values': [700_000, (n) => `y: €${'a'.repeat(60 * MIB)}\nx: [${'a,'.repeat(n)}]`],
  'a long text and keys': [350_000, (n) => `y: €${'a'.repeat(56 * MIB)}\nx: {${'a,'.repeat(n)}}`],
};

export const heavyFile = (shape: string, n: number) => `${HEAD}${CLUSTER}${SHAPES[shape][1](n)}\n`;

/** Runs the command line on such a file with a 512 MB heap. Returns its exit code and the codes that it printed. */
export async function runWithinHeap(text: string, command = 'doctor --offline --kubeconfig') {
  const scratch = await testScratch();
  await scratch.write('token', 'token');
  const env = { NODE_OPTIONS: '--max-old-space-size=512' };
  const { code, stdout, stderr } = await scratch.cli([...command.split(' '), await scratch.write('config', text)], {
    env,
    timeoutMs: 240_000,
  });
  return { code, codes: (stdout + stderr).match(/(?<=\[)[a-z-]+(?=\])/g) ?? [] };
}
