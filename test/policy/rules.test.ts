import { expect, test } from 'vitest';
import { planLeastRoles } from '../../src/gateway/policy/least-roles.js';
import { rolesAllow } from '../../src/kube/rbac.js';
import { loadRules, parseRules } from '../../src/kube/rules-file.js';
import { testScratch } from '../support/fixtures.js';
import { fc } from '../support/property.js';

const ROLE = `apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: reader, namespace: shop }
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
`;
const PARSED = { name: 'reader', namespace: 'shop', rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] };
const item = (text) => `- ${text.trimEnd().replaceAll('\n', '\n  ')}\n`;

test.each([
  ['with empty documents and comments', `# roles\n---\n---\n${ROLE}...\n---\n# end\n`],
  ['with CRLF and a byte order mark', `\ufeff---\n${ROLE}---\n`.replaceAll('\n', '\r\n')],
  ['with CR alone', `{ kind: List }\n---\n${ROLE}`.replaceAll('\n', '\r')],
  ['as UTF-16', Buffer.from(`\ufeff${ROLE}`, 'utf16le')],
  ["as kubectl's List", `apiVersion: v1\nkind: List\nitems:\n${item(ROLE.replace('{ ', '{ uid: x, '))}`],
])('a rules file is read %s', async (_, content) => {
  expect(await loadRules(await (await testScratch()).write('rules', content))).toEqual([PARSED]);
});

test.each([
  ['verbs: [get]', 'verbs: [get]\n    resourceName: [a]', 'unknown field "resourceName"', 8],
  ['verbs: [get]', 'verbs: [get, read]', 'unknown verb "read"', 7],
  ['verbs: [get]', 'verbs: get', 'verbs must be a list', 7],
  ['verbs: [get]', 'verbs: [get]\n    verbs: ["*"]', 'a key is repeated', 8],
  ['verbs: [get]', 'verbs: [get]\n    nonResourceURLs: [/x]', 'cannot be used in a Role', 8],
  ['kind: Role', 'kind: RoleBinding', 'kind "RoleBinding"', 2],
  ['namespace:', 'namepsace:', 'unknown field "namepsace"', 3],
  [', namespace: shop', '', 'no valid namespace', 3],
  ['kind: Role', 'kind: ClusterRole', 'has a namespace', 3],
  ['rules:', 'rule:', 'unknown field "rule"', 4],
  ['/v1', '/v2', 'apiVersion', 1],
  ['[""]', '[]', 'no apiGroups', 5],
  ['[pods]', '[1]', 'not text', 6],
])('%s changed to %j is refused by name and line', (from, to, words, line) => {
  expect(() => parseRules(`${ROLE}---\n${ROLE.replace(from, to)}`, 'rules')).toThrow(
    expect.objectContaining({
      code: 'rules-invalid',
      message: expect.stringContaining(words),
      origin: { file: 'rules', line: 8 + line },
    }),
  );
});

test.each(['', '# none\n', '[', '---\n'.repeat(2000)])('a file with no role is refused (%#)', (text) => {
  expect(() => parseRules(text, 'rules')).toThrow(expect.objectContaining({ code: 'rules-invalid' }));
});

test('the least roles allow what was used, and nothing that it does not cover', () => {
  const access = fc.record({
    verb: fc.constantFrom('get', 'patch'),
    group: fc.constantFrom('', 'apps'),
    resource: fc.constantFrom('pods', 'secrets'),
    subresource: fc.constantFrom('', 'status'),
    name: fc.constantFrom('', 'a', 'b'),
    namespace: fc.constantFrom('', 'x', 'y'),
  });
  const isWidened = (key) => key === 'name' || key === 'namespace';
  const covers = (used, asked) =>
    Object.keys(used).every((key) => used[key] === asked[key] || (isWidened(key) && used[key] === ''));
  fc.assert(
    fc.property(
      fc.array(access, { maxLength: 40, size: 'max' }),
      fc.array(access, { minLength: 30 }),
      (used, others) => {
        const roles = planLeastRoles('learnt', used);
        return [...used, ...others].every(
          (asked) => rolesAllow(roles, asked) === used.some((one) => covers(one, asked)),
        );
      },
    ),
  );
});
