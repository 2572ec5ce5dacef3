import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { KubecredError } from '../../src/core/error.js';
import { baseName } from '../../src/link/admin/draft.js';
import { planControllerObjects } from '../../src/link/admin/plan-local.js';
import { planAccess, planWorker } from '../../src/link/admin/plan-remote.js';
import { formatStatus } from '../../src/link/controller/status.js';
import { deriveLinkId } from '../../src/link/names.js';
import { createServerLimiter } from '../../src/link/limits.js';
import { formatLink, parseLink } from '../../src/link/record.js';
import { accountOf } from '../../src/link/renewers/federated.js';
import { encodeData } from '../../src/link/secrets.js';
import { fc } from '../support/property.js';

const FIXTURES = parseAllDocuments(readFileSync(new URL('fixtures/version-1.yaml', import.meta.url), 'utf8')).map(
  (document) => document.toJS(),
);
const [ANCHOR] = FIXTURES;
const SETTINGS = JSON.parse(ANCHOR.stringData['link.json']);
const [TARGET] = SETTINGS.targets;

const stored = ({ stringData, ...secret }, data = {}) => ({ ...secret, data: encodeData({ ...stringData, ...data }) });
const withSettings = (change: object) => stored(ANCHOR, { 'link.json': JSON.stringify({ ...SETTINGS, ...change }) });

function refusalOf(secret) {
  try {
    parseLink(secret);
    return undefined;
  } catch (error) {
    expect(error).toBeInstanceOf(KubecredError);
    return error;
  }
}

describe('format 1', () => {
  it.each(FIXTURES)('is read, and written back byte for byte (%#)', (fixture) => {
    const link = parseLink(stored(fixture));
    const { worker, grants: _grants, handle, targets, ...rest } = JSON.parse(fixture.stringData['link.json']);
    const rights = [
      { kind: 'Role', name: 'operator', namespace: 'apps' },
      { kind: 'ClusterRole', name: 'view', namespace: 'apps' },
      { kind: 'ClusterRole', name: 'system:discovery' },
    ];
    const shared = { worker: { name: worker.name, uid: worker.uid }, handle, rights };
    const consumers = targets.map(({ consumer, ...own }) => ({ for: consumer, ...own, ...shared }));
    expect(link).toMatchObject({ name: 'east', namespace: 'kubecred-system', ...rest, consumers });
    expect(formatLink(link)).toEqual(fixture.stringData);
    expect(inspect(link, { depth: 9 }) + JSON.stringify(link)).not.toContain(fixture.stringData.token);
  });

  it('derives the names by which objects in clusters are found again', () => {
    const draft = parseLink(stored(ANCHOR));
    const names = [...planAccess(draft, draft.consumers[0]), ...planControllerObjects(draft)].map(
      ({ metadata }) => metadata.name,
    );
    expect([deriveLinkId('uid', draft), baseName(draft), ...new Set(names)]).toMatchInlineSnapshot(`
      [
        "e4e9ad48e98d7ae4bcb3",
        "kubecred-east-28f535d569",
        "kubecred-east-28f535d569-operator-e5ea5762b6",
        "kubecred-east-28f535d569-view-dbd3934994",
        "kubecred-east-28f535d569-system-discovery-49a3784233",
        "kubecred-link-east-c9b4d793d0",
        "kubecred-link-east-405c40f8aa",
      ]
    `);
  });

  it('is read as an editor saves it, with a byte order mark, CRLF and a final line break', () => {
    const saved = (text: string) => `\ufeff${text}\n`.replaceAll('\n', '\r\n');
    const link = parseLink(
      stored(ANCHOR, { 'link.json': saved(ANCHOR.stringData['link.json']), token: saved(ANCHOR.stringData.token) }),
    );
    expect(formatLink(link)).toEqual(ANCHOR.stringData);
  });

  it('names a later format as such', () => {
    expect(refusalOf(withSettings({ version: 3, more: true })).code).toBe('link-version-unknown');
  });
});

describe('format 2', () => {
  const fixture = parse(readFileSync(new URL('fixtures/version-2.yaml', import.meta.url), 'utf8'));

  it('is read, and written back byte for byte', () => {
    const link = parseLink(stored(fixture));
    expect(link).toMatchObject(JSON.parse(fixture.stringData['link.json']));
    expect(formatLink(link)).toEqual(fixture.stringData);
  });

  it('derives the names by which objects in clusters are found again', () => {
    const link = parseLink(stored(fixture));
    const [consumer] = link.consumers;
    const objects = [planWorker(link, consumer), ...planAccess(link, consumer), ...planControllerObjects(link)];
    expect([
      ...new Set(objects.map(({ metadata }) => metadata.name)),
      accountOf(link, consumer),
    ]).toMatchInlineSnapshot(`
      [
        "kubecred-east-argocd-4ab1828cc7",
        "kubecred-east-argocd-4ab1828cc7-admin-29363eea5c",
        "kubecred-east-argocd-read-b786474724",
        "kubecred-east-ca-fc39f7772a",
        "kubecred-link-east-514dbad347",
        "kubecred-link-east-405c40f8aa",
        "kubecred-link-east-910950edf9",
        "kubecred-east-argocd-0bf69e357b88d731902772a8181f2c95",
      ]
    `);
  });
});

describe('a link is a closed schema', () => {
  const SECRET = 'hunter2-hunter2';

  it.each([
    ['exec', { exec: { command: SECRET } }],
    ['tokenFile', { tokenFile: SECRET }],
    ['proxyUrl', { proxyUrl: SECRET }],
    ['insecure', { insecure: true }],
    ['as', { as: SECRET }],
    ['renewer.exec', { renewer: { ...SETTINGS.renewer, exec: SECRET } }],
    ['renewer.mode', { renewer: { ...SETTINGS.renewer, mode: SECRET } }],
    ['certificateAuthority', { certificateAuthority: `/etc/${SECRET}.crt` }],
    ['server', { server: 'http://east.example.com' }],
    ['server', { server: `https://user:${SECRET}@east.example.com` }],
    ['server', { server: `https://east.example.com/?a=${SECRET}` }],
    ['server', { server: 'https://east.example.com\n' }],
    ['server', { server: undefined }],
    ['worker.name', { worker: { ...SETTINGS.worker, name: '../../secrets' } }],
    ['targets', { targets: [] }],
    ['targets.0.namespace', { targets: [{ ...TARGET, namespace: 'a/secrets/b?' }] }],
    ['targets.0.consumer', { targets: [{ ...TARGET, consumer: 'constructor' }] }],
    ['targets.0.server', { targets: [{ ...TARGET, server: SECRET }] }],
    ['targets.0.seconds', { targets: [{ ...TARGET, seconds: 1 }] }],
  ])('refuses a bad %s by name, without quoting it (%#)', (field, change) => {
    const { code, message } = refusalOf(withSettings(change));
    expect([code, message]).toEqual(['link-invalid', expect.stringContaining(`"${field}"`)]);
    expect(message).not.toContain(SECRET);
  });

  it.each([
    ['a kubeconfig beside it', stored(ANCHOR, { kubeconfig: 'users: []' })],
    ['a token with a header in it', stored(ANCHOR, { token: 'a.b.c\r\nImpersonate-User: admin' })],
    ['no data', { ...ANCHOR, data: undefined }],
    [
      "a target in the controller's namespace",
      withSettings({ targets: [{ ...TARGET, namespace: 'kubecred-system' }] }),
    ],
    ['one target twice', withSettings({ targets: [TARGET, TARGET] })],
  ])('refuses %s', (_what, secret) => {
    expect(refusalOf(secret).code).toBe('link-invalid');
  });

  it('meets any value in any field with a link or a named refusal', () => {
    fc.assert(
      fc.property(fc.constantFrom(...Object.keys(SETTINGS)), fc.jsonValue(), (field, value) => {
        expect(refusalOf(withSettings({ [field]: value }))?.code).toBeOneOf([
          undefined,
          'link-invalid',
          'link-version-unknown',
        ]);
      }),
    );
  });
});

it('keeps the status within a ConfigMap, and keeps the troubled links in it', () => {
  const reports = Array.from({ length: 5000 }, (_, index) => ({
    name: `link-${index}`,
    health: index === 4999 ? 'revoked' : 'healthy',
    server: `https://${'x'.repeat(400)}`,
    targets: [],
  }));
  const data = formatStatus(reports);
  expect(Object.entries(data).flat().join('').length).toBeLessThan(2 ** 20);
  expect(JSON.parse(data['link-4999'])).toMatchObject({ version: 1, health: 'revoked' });
});

it('lets a server that never answers hold up its own links only', async () => {
  const queue = createServerLimiter();
  let started = 0;
  for (let index = 0; index < 200; index++)
    void queue('https://east.example.com', () => new Promise(() => (started += 1)));
  await queue('https://west.example.com', async () => true);
  expect(started).toBe(16);
});
