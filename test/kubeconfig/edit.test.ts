import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { editYaml } from '../../src/kubeconfig/edit.js';
import { formatYaml } from '../../src/kubeconfig/write.js';
import { parseYaml } from '../../src/kubeconfig/yaml.js';
import { fc } from '../support/property.js';

const OTHERS = `# Mine
preferences:   {}
words: [true, False, no, null, ~, 007, 1e3, 0x1F, '7', "on", 2024-01-02]
empty:
folded: |
  two
  lines
`;
const edit = (text, ...changes) => editYaml(text, 'config', changes);
const TOKEN = ['users', { name: 'u' }, 'user', 'token'];

test.each([
  ["kubectl's layout", `${OTHERS}users:\n- name: u\n  user:\n    token: OLD # mine\n`],
  ['indented lists and CRLF', `${OTHERS}users:\n  - name: u\n    user:\n      token: OLD\n`.replaceAll('\n', '\r\n')],
  ['a second document', 'users:\n- name: u\n  user: {token: OLD}\n---\n[not read\n'],
  ['a repeated key', 'users:\n- name: u\n  user:\n    token: first\n    token: OLD\n'],
  ['an alias', 'base: &base\n  token: OLD\nusers:\n- name: u\n  user: *base\n'],
  ['JSON', `${JSON.stringify({ on: true, n: 1, users: [{ name: 'u', user: { token: 'OLD' } }] }, null, '\t')}\n`],
])('in a file with %s, only the edited value changes', (_, text) => {
  expect(edit(text, { path: TOKEN, set: 'no' })).toBe(text.replace(/"?OLD"?/, '"no"'));
});

const set = (value, ...path) => ({ path, set: value });
const remove = (...path) => ({ path, remove: true });

test.each([
  ['a: 1\n', [set('007', 'b'), set(true, 'c')], 'a: 1\nb: "007"\nc: true\n'],
  ['a: # none\nb: >-\n  x\n\nc: 1', [set('x', 'a'), set('y', 'b')], 'a: x # none\nb: "y"\n\nc: 1'],
  ['l: [] # mine\n', [set({ name: 'x', b: 'c' }, 'l', { name: 'x' })], 'l: # mine\n- name: x\n  b: c\n'],
  [
    'l:\n  - name: a # one\nz: 1\n',
    [set({ name: 'b' }, 'l', { name: 'b' })],
    'l:\n  - name: a # one\n  - name: b\nz: 1\n',
  ],
  ['l: # mine\n- name: a\n- name: b\nz: 1\n', [remove('l', { name: 'a' }), remove('l', 1)], 'l: [] # mine\nz: 1\n'],
  ['a: 1\nb: 2\nc: 3\nb: 4\n', [remove('b'), remove('absent', 'too')], 'a: 1\nc: 3\n'],
  ['{\n\t"a": 1\n}', [set({ c: 'd' }, 'b')], '{\n\t"a": 1,\n\t"b": {\n\t\t"c": "d"\n\t}\n}'],
  ['a: &x one\nb: *x\n', [set('two', 'b')], 'a: &x one\nb: two\n'],
  ['a: &x 007\nb: *x\n', ['a', 'b'].map((key) => ({ path: [key], quote: true })), 'a: &x "007"\nb: *x\n'],
  ['a: &x {t: one}\nb:\n  <<: *x\n', [set('two', 'b', 't')], 'a: &x {t: one}\nb:\n  <<: *x\n  t: two\n'],
  ['a: {b}\n', [set('\u2028', 'a', 'b')], 'a: {b: "\\u2028"}\n'],
  [
    'u:\n  old:\n    a: b\n',
    [{ path: ['u', 'old'], rename: 'new', to: { c: ['d'] } }],
    'u:\n  new:\n    c:\n    - d\n',
  ],
])('%j is edited in its own layout', (text, changes, expected) => {
  expect(edit(text, ...changes)).toBe(expected);
});

test.each([
  ['an anchor that is in use', 'a: &x one\nb: *x\n', remove('a')],
  ['a key that comes from a merge', 'a: &x {t: one}\nb: {<<: *x}\n', remove('b', 't')],
  ['a path that does not exist', 'a: b\n', set('x', 'a', 'b', 'c')],
])('a change to %s is refused', (_, text, change) => {
  expect(() => edit(text, change)).toThrow(expect.objectContaining({ code: 'kubeconfig-not-editable' }));
});

const word = fc.oneof(
  fc.constantFrom('a', 'no', '1', '', '# x', 'a: b', '- x', ']', 'two\nlines'),
  fc.string({ unit: 'binary', maxLength: 4 }),
);
const key = fc.constantFrom('a', 'b', 'c', 'd e', '#', 'no');
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof({ maxDepth: 3 }, fc.oneof(word, fc.boolean()), fc.array(tie('tree'), { maxLength: 3 }), tie('map')),
  map: fc.dictionary(key, tie('tree'), { maxKeys: 3, noNullPrototype: true }),
}));
const LAYOUTS = [
  formatYaml,
  (value) => formatYaml(value).replaceAll('\n', ' # a, ]: b\r\n'),
  (value) => `---\n${dump(value, { indent: 4 })}`.trimEnd(),
  (value) => dump(value, { flowLevel: 2 }),
  (value) => JSON.stringify(value),
  (value) => JSON.stringify(value, null, 2),
];

/** Chooses changes in separate places, and returns the value that they should give. */
function changeSome(value, path, draw, changes) {
  const isList = Array.isArray(value);
  const entries = Object.entries(value).flatMap(([name, child]) => {
    const at = [...path, isList ? Number(name) : name];
    const action = draw(fc.constantFrom, 'enter', 'enter', 'enter', 'set', 'remove');
    if (action === 'enter') return [[name, typeof child === 'object' ? changeSome(child, at, draw, changes) : child]];
    changes.push(
      action === 'set'
        ? set(
            draw(() => tree),
            ...at,
          )
        : remove(...at),
    );
    return action === 'set' ? [[name, changes.at(-1).set]] : [];
  });
  if (path.length === 0 || draw(fc.boolean)) {
    changes.push(
      set(
        draw(() => tree),
        ...path,
        isList ? { name: 'new' } : 'new',
      ),
    );
    entries.push(['new', changes.at(-1).set]);
  }
  return isList ? entries.map(([, child]) => child) : Object.fromEntries(entries);
}

test('any changes to a file in any layout give exactly the changed value', () => {
  fc.assert(
    fc.property(fc.dictionary(key, tree), fc.constantFrom(...LAYOUTS), fc.gen(), (value, format, draw) => {
      const [text, changes] = [format(value), []];
      fc.pre(!('problem' in parseYaml(text)));
      const expected = changeSome(parseYaml(text).value, [], draw, changes);
      const story = `${text}\n${JSON.stringify(changes)}`;
      expect(() => edit(text, ...changes), story).not.toThrow();
      expect(parseYaml(edit(text, ...changes)).value, story).toEqual(expected);
    }),
    { numRuns: fc.readConfigureGlobal().numRuns * 5 },
  );
});

test('a removal leaves the line before it whole, where line ends are mixed', () => {
  expect(editYaml('a: xy\nb: 1\r\n', 'config', [{ path: ['b'], remove: true }])).toBe('a: xy\r\n');
});
