import { expect, test } from 'vitest';
import { authorize } from '../../src/gateway/policy/authorize.js';
import { planLeastRoles } from '../../src/gateway/policy/least-roles.js';
import { parseRequestInfo } from '../../src/gateway/policy/request-info.js';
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
  ['verbs: [get]', 'verbs: [lsit]', 'unknown verb "lsit"', 7],
  ['verbs: [get]', 'verbs: [GET]', 'unknown verb "GET"', 7],
  ['verbs: [get]', 'verbs: ["get, list"]', 'unknown verb "get, list"', 7],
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

test.each(['', '# none\n', '[', '---\n'.repeat(60_000)])('a file with no role is refused (%#)', (text) => {
  expect(() => parseRules(text, 'rules')).toThrow(expect.objectContaining({ code: 'rules-invalid' }));
});

test.each([
  'view',
  'impersonate:user-info',
  'impersonate-on:user-info:list',
  'unsafe-delete-ignore-read-errors',
  'edit',
])('the verb %s is accepted', (verb) =>
  expect(parseRules(ROLE.replace('[get]', `["${verb}"]`), 'rules')[0].rules[0].verbs).toEqual([verb]),
);

test('aliases that are within the limit of one document, but not of the file, are refused', () => {
  const names = `resourceNames: &names [${Array(1000).fill('a').join()}]\n    verbs: &verbs [get]\n`;
  const rule = '  - { apiGroups: [""], resources: [pods], resourceNames: *names, verbs: *verbs }\n';
  const text = `${ROLE.replace('verbs: [get]\n', names)}${rule.repeat(900)}---\n`.repeat(20);
  expect(() => parseRules(text, 'rules')).toThrow(/over 5000000 values/);
});

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const EXTERNAL = '/apis/external.metrics.k8s.io/v1beta1/namespaces/shop';

test.each([
  [`${EXTERNAL}/queue_length`, { resource: 'queue_length', verb: 'list' }],
  [
    `${EXTERNAL}/pubsub.googleapis.com%7Csubscription%7CBacklog`,
    { resource: 'pubsub.googleapis.com|subscription|Backlog' },
  ],
  ['/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop/pods/*/http_requests', { subresource: 'http_requests' }],
  [`${RBAC}/clusterrolebindings/dana%23admin`, { name: 'dana#admin' }],
  [`${RBAC}/namespaces/shop/rolebindings/CORP%5Cdana%3F;%20x`, { name: 'CORP\\dana?; x' }],
  ['/api/v1/namespaces/shop/events/a%23b', { name: 'a#b' }],
])('GET %s is a read', (path, expected) => {
  const info = parseRequestInfo('GET', path);
  expect([info, authorize({ readOnly: true }, info)]).toMatchObject([expected, undefined]);
});

test.each([
  `${EXTERNAL}/*`,
  `${RBAC}/clusterroles/%23a`,
  `${RBAC}/namespaces/shop%23/roles`,
  '/api/v1/namespaces/shop/pods/a%5Cexec',
  '/api/v1/namespaces/shop/pods/a%3F/log',
])('GET %s stays unclear', (path) => {
  expect(() => parseRequestInfo('GET', path)).toThrow(expect.objectContaining({ code: 'policy-request-unclear' }));
});

test.each([
  [
    'GET /api/v1/namespaces/shop/secrets?labelSelector=owner%3Dhelm',
    /read the values of every Secret in the namespace/,
  ],
  ['GET /api/v1/secrets?watch=true', /every Secret in the cluster/],
  ['DELETE /api/v1/namespaces/shop/secrets', /delete every Secret/],
  ['PATCH /api/v1/namespaces/shop/configmaps/a?dryRun=All', /also allows a real patch/],
  ['GET /api/v1/namespaces/shop/secrets/a', /^Whoever/],
  ['PATCH /api/v1/namespaces/shop/configmaps/a', /^Whoever/],
])('the hint for %s says what else its rule allows', (line, words) => {
  const [method, target] = line.split(' ');
  expect(authorize({ readOnly: true }, parseRequestInfo(method, target), target).fix).toMatch(words);
});

test('a right with a wildcard, from a role that the job wrote, covers others', () => {
  const access = { verb: 'get', group: '', resource: 'pods', subresource: '', name: 'a', namespace: 'x' };
  const [{ rules }] = planLeastRoles('learnt', [access, { ...access, resource: '*', name: '' }]);
  expect(rules).toEqual([{ apiGroups: [''], resources: ['*'], verbs: ['get'] }]);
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
