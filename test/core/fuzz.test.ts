// Damaged input to each parser gives a result or a coded error, and the error never quotes a secret.
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { unsignedJwt } from '../../lab/index.js';
import { parseDuration } from '../../src/core/duration.js';
import { KubecredError } from '../../src/core/error.js';
import { parseExecOutput } from '../../src/credentials/exec/output.js';
import { examineDialect } from '../../src/doctor/kubeconfig/dialect.js';
import { explainUnparsable } from '../../src/doctor/kubeconfig/unparsable.js';
import { parseManifests } from '../../src/doctor/kubelet/settings/documents.js';
import { parseUnit } from '../../src/doctor/kubelet/settings/unit.js';
import { parseRight } from '../../src/doctor/permission/right.js';
import { parseRequestInfo } from '../../src/gateway/policy/request-info.js';
import { parseToken, tidyPem } from '../../src/issue/material.js';
import { parseRules } from '../../src/kube/rules-file.js';
import { editYaml } from '../../src/kubeconfig/edit.js';
import { parseKubeconfig } from '../../src/kubeconfig/parse.js';
import { parseServer } from '../../src/kubeconfig/resolve-endpoint.js';
import { parseCertificates } from '../../src/pki/certificates.js';
import { createAuthority } from '../../src/pki/create.js';
import { jwtTime } from '../../src/pki/jwt.js';
import { matchesEntry } from '../../src/transport/proxy.js';
import { fc } from '../support/property.js';

const SECRET = 'Zq8hush7Zq8';
const KUBECONFIG = `apiVersion: v1 # mine
base: &base {server: "https://a.test", tls-server-name: 'a'}
clusters:
- name: c
  cluster:
    <<: *base
users:
  - name: u
    user:
      token: ${SECRET}
      as: >-
        me
      exec: {args: [a, "b\\/"], env: [{name: A, value: b}]}
`;
const TOKEN = ['users', { name: 'u' }, 'user', 'token'];
const API_VERSION = 'client.authentication.k8s.io/v1';
const CREDENTIAL = {
  apiVersion: API_VERSION,
  kind: 'ExecCredential',
  status: { token: SECRET, expirationTimestamp: '2030-01-02T03:04:05Z' },
};
const ROLE =
  'apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: a}\nrules:\n- {apiGroups: [""], resources: [pods], verbs: [get]}\n';
const PIECES = [
  ...' \t\n\r"\'\\#:,-?[]{}&*!|>%@=/.$0\0\u00a0\u2028\ufeff\ud800€'.split(''),
  '\n---\n',
  ': ',
  '- ',
  '<<',
  '*base',
  '&base ',
  '!!binary ',
  '__proto__',
  'null',
  '1e999',
];

function damaged(sample: string) {
  const edit = fc.tuple(fc.nat(sample.length), fc.constantFrom(0, 0, 1, 3, 12), fc.constantFrom('', ...PIECES));
  const apply = (text, [at, length, piece]) => text.slice(0, at) + piece + text.slice(at + length);
  return fc.array(edit, { minLength: 1, maxLength: 4 }).map((edits) => edits.reduce(apply, sample));
}

async function diagnose(text: string) {
  try {
    const config = parseKubeconfig(text, 'config');
    expect(config.document.lineOf(['users', 0, 'user', 'token'])).toBeGreaterThan(0);
    return await examineDialect(config);
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    return explainUnparsable(error, Buffer.from(text), 'config');
  }
}

function editToken(text: string) {
  const before = parseKubeconfig(text, 'config');
  const after = parseKubeconfig(editYaml(text, 'config', [{ path: TOKEN, set: 'new' }]), 'config');
  expect(after.users.get('u')?.fields).toEqual({ ...before.users.get('u')?.fields, token: 'new' });
}

test.each([
  ['a kubeconfig', KUBECONFIG, (text) => parseKubeconfig(text, 'config')],
  ['a kubeconfig that doctor explains', KUBECONFIG, diagnose],
  ['a kubeconfig that is edited', KUBECONFIG, editToken],
  [
    "an exec plugin's output",
    JSON.stringify(CREDENTIAL),
    (text) => parseExecOutput(Buffer.from(text), { command: 'a', apiVersion: API_VERSION }),
  ],
  ['a JWT', unsignedJwt({ exp: 1 }, 0), (text) => jwtTime(text, 'exp')],
  ['a token file', `${SECRET}\n`, (text) => parseToken(text, { file: 'token' })],
  ['PEM', (await createAuthority({ commonName: 'ca' })).cert, (text) => parseCertificates(tidyPem(text))],
  ['a server address', 'https://me@[::1]:6443/prefix', (text) => parseServer(text, undefined)],
  ['a NO_PROXY entry', '10.0.0.0/8', (text) => matchesEntry({ hostname: '10.1.2.3', port: 443 }, text)],
  ['a duration', '1h30m0.5s', (text) => parseDuration(text, '--duration')],
  ['a right', 'get:deployments.apps/scale', parseRight],
  ['a rules file', ROLE, (text) => parseRules(text, 'rules', 'shop')],
  [
    'a request path',
    '/apis/apps/v1/namespaces/a/deployments/b/scale?watch=1&fieldSelector=metadata.name%3Db',
    (text) => parseRequestInfo('GET', text),
  ],
  ['manifests', `${ROLE}---\nitems: [{data: {kubelet: "a: b"}}]\n`, (text) => parseManifests(text, 'file')],
  [
    'a systemd unit',
    '[Service]\nEnvironment="A=--b c" D=e\nExecStart=/bin/kubelet $A \\\n  --f="g h"\n',
    (text) => parseUnit(text, 'unit'),
  ],
])('%s', async (_, sample, parse: (text: string) => unknown) => {
  await parse(sample);
  const property = fc.asyncProperty(damaged(sample), async (text) => {
    try {
      await parse(text);
    } catch (error) {
      if (!(error instanceof KubecredError)) throw error;
      expect(inspect(error, { depth: 5 })).not.toContain(SECRET);
    }
  });
  await fc.assert(property, { numRuns: fc.readConfigureGlobal().numRuns * 3 });
});
