import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { KubecredError } from '../../src/core/error.js';
import { chooseSubject } from '../../src/link/admin/draft.js';
import { planControllerObjects } from '../../src/link/admin/plan-local.js';
import { planAccess, planWorker } from '../../src/link/admin/plan-remote.js';
import { baseName, deriveLinkId } from '../../src/link/names.js';
import { createServerLimiter } from '../../src/link/limits.js';
import { checkRenewerToken, formatRecord, parseRecord } from '../../src/link/record.js';
import { federatedAccountName } from '../../src/link/renewers/federated.js';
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

const consumerOf = (link) => ({
  ...link.consumers[0],
  subject: chooseSubject(link, link.consumers[0], { record: link }),
});
const rewritten = (fixture, link) => parseRecord(stored(fixture, formatRecord(link)));

function refusalOf(secret) {
  try {
    checkRenewerToken(parseRecord(secret));
    return undefined;
  } catch (error) {
    expect(error).toBeInstanceOf(KubecredError);
    return error;
  }
}

describe('format 1', () => {
  it.each(FIXTURES)('is read, and loses nothing in the current format (%#)', (fixture) => {
    const link = parseRecord(stored(fixture));
    const {
      worker,
      grants: _grants,
      handle,
      targets,
      admissionPolicy,
      ...rest
    } = JSON.parse(fixture.stringData['link.json']);
    const rights = [
      { kind: 'Role', name: 'operator', namespace: 'apps' },
      { kind: 'ClusterRole', name: 'view', namespace: 'apps' },
      { kind: 'ClusterRole', name: 'system:discovery' },
    ];
    const shared = { worker: { name: worker.name, uid: worker.uid }, handle, rights };
    const consumers = targets.map(({ consumer, ...own }) => ({ for: consumer, ...own, ...shared }));
    expect(link).toMatchObject({ name: 'east', namespace: 'kubecred-system', ...rest, consumers });
    expect([link.admissionPolicy, rewritten(fixture, link)]).toEqual([
      admissionPolicy || undefined,
      { ...link, version: 3 },
    ]);
    expect(inspect(link, { depth: 9 }) + JSON.stringify(link)).not.toContain(fixture.stringData.token);
  });

  it('derives the names by which objects in clusters are found again', () => {
    const draft = parseRecord(stored(ANCHOR));
    const names = [...planAccess(draft, consumerOf(draft)), ...planControllerObjects(draft)].map(
      ({ metadata }) => metadata.name,
    );
    expect([deriveLinkId('uid', draft), baseName(draft), ...new Set(names)]).toMatchInlineSnapshot(`
      [
        "e4e9ad48e98d7ae4bcb3",
        "kubecred-east-28f535d569",
        "kubecred-east-28f535d569-operator-e5ea5762b6",
        "kubecred-east-28f535d569-view-dbd3934994",
        "kubecred-east-28f535d569-system-discovery-49a3784233",
        "kubecred-east-ca-fc39f7772a",
        "kubecred-link-east-514dbad347",
        "kubecred-link-east-c9b4d793d0",
        "kubecred-link-east-405c40f8aa",
      ]
    `);
  });

  it('is read as an editor saves it, with a byte order mark, CRLF and a final line break', () => {
    const saved = (text: string) => `\ufeff${text}\n`.replaceAll('\n', '\r\n');
    const link = parseRecord(
      stored(ANCHOR, { 'link.json': saved(ANCHOR.stringData['link.json']), token: saved(ANCHOR.stringData.token) }),
    );
    expect(formatRecord(link)).toEqual(formatRecord(parseRecord(stored(ANCHOR))));
  });

  it('names a later format as such', () => {
    expect(refusalOf(withSettings({ version: 4, more: true })).code).toBe('link-version-unknown');
  });
});

describe('format 2', () => {
  const fixture = parse(readFileSync(new URL('fixtures/version-2.yaml', import.meta.url), 'utf8'));

  it('is read, and loses nothing in the current format', () => {
    const link = parseRecord(stored(fixture));
    expect(link).toMatchObject(JSON.parse(fixture.stringData['link.json']));
    expect(rewritten(fixture, link)).toEqual({ ...link, version: 3 });
  });

  it('derives the names by which objects in clusters are found again', () => {
    const link = parseRecord(stored(fixture));
    const consumer = consumerOf(link);
    const objects = [planWorker(link, consumer), ...planAccess(link, consumer), ...planControllerObjects(link)];
    expect([
      ...new Set(objects.map(({ metadata }) => metadata.name)),
      federatedAccountName(link, consumer),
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

it('reads format 3, and writes it back byte for byte', () => {
  const fixture = parse(readFileSync(new URL('fixtures/version-3.yaml', import.meta.url), 'utf8'));
  const link = parseRecord(stored(fixture));
  expect(link).toMatchObject(JSON.parse(fixture.stringData['link.json']));
  expect(formatRecord(link)).toEqual(fixture.stringData);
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

it('lets a server that never answers hold up its own links only', async () => {
  const queue = createServerLimiter();
  let started = 0;
  for (let index = 0; index < 200; index++)
    void queue('https://east.example.com', () => new Promise(() => (started += 1)));
  await queue('https://west.example.com', async () => true);
  expect(started).toBe(16);
});
