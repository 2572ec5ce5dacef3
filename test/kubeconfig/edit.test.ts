import { expect, test } from 'vitest';
import { editYaml, entryMap, setText } from '../../src/kubeconfig/edit.js';

const OTHERS = `# Mine
preferences: {}
words: [true, False, no, null, ~, 007, 1e3, 0x1F, '7', "on", 2024-01-02]
empty:
folded: |
  two
  lines
`;
const setToken = (text) =>
  editYaml(text, 'config', (document) => setText(entryMap(document, 'user', 'u'), 'token', 'no'));

test.each([
  ["kubectl's layout", `${OTHERS}users:\n- name: u\n  user:\n    token: OLD # mine\n`],
  ['indented lists and CRLF', `${OTHERS}users:\n  - name: u\n    user:\n      token: OLD\n`.replaceAll('\n', '\r\n')],
  ['a second document', 'users:\n- name: u\n  user: {token: OLD}\n---\n[not read\n'],
  ['a repeated key', 'users:\n- name: u\n  user:\n    token: first\n    token: OLD\n'],
  ['an alias', 'base: &base\n  token: OLD\nusers:\n- name: u\n  user: *base\n'],
  ['JSON', `${JSON.stringify({ on: true, n: 1, users: [{ name: 'u', user: { token: 'OLD' } }] }, null, '\t')}\n`],
])('in a file with %s, only the edited value changes', (_, text) => {
  expect(setToken(text)).toBe(text.replace(/"?OLD"?/, '"no"'));
});

test('a new value stays text, and a new boolean stays a boolean', () => {
  const edited = editYaml('', 'config', (document) => (document.contents = document.createNode({ a: '007', b: true })));
  expect(edited).toBe('a: "007"\nb: true\n');
});
