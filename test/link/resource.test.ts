import { describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { encodeText } from '../../src/core/encoding.js';
import { formatYaml } from '../../src/kubeconfig/write.js';
import { loadLinkFiles } from '../../src/link/admin/files.js';
import { planCrd } from '../../src/link/controller/crd.js';
import { formatLinkResource } from '../../src/link/resource/format.js';
import { parseLinkResource } from '../../src/link/resource/parse.js';
import { digestOfSpec } from '../../src/link/spec.js';
import { createAuthority } from '../../src/pki/create.js';
import { testScratch } from '../support/fixtures.js';
import { fc } from '../support/property.js';

const TEXT = `apiVersion: kubecred.dev/v1alpha1
kind: Link
metadata: { name: east }
spec:
  server: https://east.example.com:6443
  consumers:
    - for: argocd
      namespace: argocd
      rights:
        - { clusterRole: admin, namespaces: [shop, cart] }
`;
const LINK = parse(TEXT);
const [CONSUMER] = LINK.spec.consumers;
const withSpec = (change: object) => ({ ...LINK, spec: { ...LINK.spec, ...change } });
const withConsumer = (change: object, spec = {}) => withSpec({ ...spec, consumers: [{ ...CONSUMER, ...change }] });
const read = (value: unknown) => parseLinkResource(value, 'kubecred-system');

describe('a Link', () => {
  const SECRET = 'hunter2 hunter2';

  it.each([
    ['apiVersion', { ...LINK, apiVersion: 'kubecred.dev/v1' }],
    ['metadata.name', { ...LINK, metadata: { name: SECRET } }],
    ['spec', { ...LINK, spec: undefined }],
    ['spec.server', withSpec({ server: `https://me:${SECRET}@east` })],
    ['spec.token', withSpec({ token: SECRET })],
    ['spec.consumer', { ...LINK, spec: { server: LINK.spec.server, consumer: [] } }],
    ['spec.certificateAuthorityData', withSpec({ certificateAuthorityData: SECRET })],
    ['spec.renewer', withSpec({ renewer: SECRET })],
    ['spec.admissionPolicy', withSpec({ renewer: 'federated', admissionPolicy: true })],
    ['spec.consumers', withSpec({ consumers: Array(33).fill(CONSUMER) })],
    ['spec.consumers[1]', withSpec({ consumers: [CONSUMER, CONSUMER] })],
    [
      'spec.consumers[1]',
      withSpec({
        consumers: [
          { ...CONSUMER, serviceAccount: 'a' },
          { for: 'flux', namespace: 'argocd', serviceAccount: 'a' },
        ],
      }),
    ],
    ['spec.consumers[0].for', withConsumer({ for: 'constructor' })],
    ['spec.consumers[0].namespace', withConsumer({ namespace: 'kubecred-system' })],
    ['spec.consumers[0].remoteNamespace', withConsumer({ remoteNamespace: 'kubecred-renewers' })],
    ['spec.consumers[0].duration', withConsumer({ duration: '5m' })],
    ['spec.consumers[0].labels', withConsumer({ labels: { prod: true } })],
    ['spec.consumers[0].labels', withConsumer({ labels: { 'kubecred/link-name': 'west' } })],
    ['spec.consumers[0].project', withConsumer({ for: 'flux', project: 'shop' })],
    ['spec.consumers[0].secretName', withConsumer({ for: 'capi', secretName: 'other' })],
    [
      'spec.consumers[0].serviceAccount',
      withConsumer({ serviceAccount: 'kubecred-controller' }, { renewer: 'federated' }),
    ],
    ['spec.consumers[0].rights[0]', withConsumer({ rights: [{ role: 'a', clusterRole: 'b' }] })],
    ['spec.consumers[0].rights[0].namespaces', withConsumer({ rights: [{ role: 'a', namespaces: 'shop' }] })],
    ['spec.consumers[0].rights[0].clusterWide', withConsumer({ rights: [{ role: 'a', clusterWide: true }] })],
    [
      'spec.consumers[0].rights[0].clusterWide',
      withConsumer({ rights: [{ clusterRole: 'a', clusterWide: true, namespaces: ['a'] }] }),
    ],
  ])('is refused for %s, without quoting the value (%#)', (field, value) => {
    const unquoted = expect.not.stringContaining('hunter2');
    expect(() => read(value)).toThrow(
      expect.objectContaining({ code: 'link-invalid', details: { field }, message: unquoted, fix: unquoted }),
    );
  });

  it('meets any value in any field with a link or a named refusal', () => {
    const fields = fc.constantFrom('for', 'namespace', 'secretName', 'labels', 'project', 'duration', 'rights');
    fc.assert(
      fc.property(fields, fc.jsonValue(), (field, value) => {
        try {
          return read(withConsumer({ [field]: value })).name === 'east';
        } catch (error) {
          return error.details.field.startsWith(`spec.consumers[0].${field}`);
        }
      }),
    );
  });

  it('is printed with every field that it was read with, all of which the CRD keeps', async () => {
    const rights = [
      ...CONSUMER.rights,
      { role: 'deployer', namespaces: ['shop'] },
      { clusterRole: 'view', clusterWide: true },
    ];
    const consumer = {
      secretName: 'mine',
      labels: { env: 'true' },
      project: 'shop',
      duration: '90061s',
      remoteNamespace: 'ops',
      serviceAccount: 'cd',
      rights,
    };
    const certificateAuthorityData = btoa((await createAuthority({ commonName: 'ca' })).cert);
    const full = withConsumer(consumer, {
      certificateAuthorityData,
      tlsServerName: 'kubernetes',
      renewer: 'rolling',
      admissionPolicy: true,
    });
    expect(parse(formatYaml(formatLinkResource(read(full)))).spec).toEqual(full.spec);
    const spec = planCrd().spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
    const ofConsumer = spec.consumers.items.properties;
    const keys = (...objects: object[]) => objects.map((object) => Object.keys(object).sort());
    expect(keys(spec, ofConsumer, ofConsumer.rights.items.properties)).toEqual(
      keys(full.spec, full.spec.consumers[0], Object.assign({}, ...rights)),
    );
  });

  it('has the digest that remotes hold, in any order and spelling', () => {
    const rights = ['cart', 'shop'].map((namespace) => ({ clusterRole: 'admin', namespaces: [namespace] }));
    expect(
      digestOfSpec(read(withConsumer({ rights, duration: '24h' }, { server: 'https://EAST.example.com:6443/' }))),
    ).toBe(digestOfSpec(read(LINK)));
    expect(digestOfSpec(read(LINK))).toMatchInlineSnapshot(
      `"a824eba2ea1722d07343acb021f7f0449d8179240a7b362f775a3e590c819552"`,
    );
  });
});

describe('files of Links', () => {
  const load = async (files: Record<string, string | Buffer>, path = 'links') => {
    const scratch = await testScratch();
    for (const [name, content] of Object.entries(files)) await scratch.write(`links/${name}`, content);
    return loadLinkFiles([scratch.path(path)], 'kubecred-system');
  };

  it.each([
    ['with a byte order mark and CRLF', encodeText(`---\n${TEXT}---\n`.replaceAll('\n', '\r\n'), 'utf8-bom')],
    ['in UTF-16', encodeText(TEXT, 'utf16le')],
    ['with empty labels and annotations', TEXT.replace('{ name: east }', '\n  name: east\n  labels:\n  annotations:')],
    ['as JSON', JSON.stringify(LINK, undefined, '\t')],
    [
      'as kubectl get prints it',
      stringify({
        apiVersion: 'v1',
        kind: 'List',
        items: [{ ...LINK, metadata: { name: 'east', uid: 'a' }, status: {} }],
      }),
    ],
    ['among comments and other kinds', `# Fleet\n---\napiVersion: v1\nkind: Namespace\n--- # east\n${TEXT}`],
  ])('are read %s', async (_how, content) => {
    expect(await load({ 'eu/east.YML': content, 'README.md': '# Links', '.east.yaml': '{' })).toEqual({
      links: [read(LINK)],
      problems: [],
    });
  });

  it('are refused where two are joined without a line of ---, since the first would be lost and then pruned', async () => {
    const { links, problems } = await load({ 'all.yaml': TEXT + TEXT.replace('name: east', 'name: west') });
    expect([links, problems]).toMatchObject([
      [],
      [{ code: 'link-invalid', fix: expect.stringContaining('---'), origin: { line: TEXT.split('\n').length } }],
    ]);
  });

  it('fail one by one, each at its line', async () => {
    const named = (name: string) => TEXT.replace('name: east', `name: ${name}`);
    const { links, problems } = await load({
      'a.yaml': [
        named('a').replace('clusterRole', 'clusterrole'),
        named('sound'),
        named('b').replace('  server', '\tserver'),
      ].join('---\n'),
      'b.yaml': [named('twice'), named('twice'), named('c').replace('Link', 'link')].join('---\n'),
    });
    expect(links.map(({ name }) => name)).toEqual(['sound']);
    expect(problems.map(({ origin, details }) => `${origin.file.at(-6)}:${origin.line} ${details.field}`)).toEqual([
      'a:10 spec.consumers[0].rights[0].clusterrole',
      'a:27 undefined',
      'b:3 metadata.name',
      'b:14 metadata.name',
      'b:24 kind',
    ]);
  });

  it('must exist, hold a Link, and be under 16 MiB', async () => {
    await expect(load({ 'empty.yaml': '# nothing\n' })).rejects.toMatchObject({ code: 'link-file-unreadable' });
    expect((await load({}, 'absent.yaml')).problems).toMatchObject([{ code: 'link-file-unreadable' }]);
    expect((await load({ 'huge.yaml': Buffer.alloc(17 * 2 ** 20) })).problems[0].message).toContain('size limit');
  });
});
