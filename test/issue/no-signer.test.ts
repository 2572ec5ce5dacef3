import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { beforeAll, expect, test } from 'vitest';
import { until } from '../../lab/index.js';
import { issueUser } from '../../src/index.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { useCluster } from '../support/fixtures.js';
import { createCaWith, signRequest } from './pki.js';
import { desk, failed, read, succeeded, view, words } from './support.js';
import { pendingRequests } from './user.js';

const DAY = 86_400_000;

// Clients have a CA of their own here, apart from the one that vouches for the server.
const clientCa = await createAuthority({ commonName: 'client-ca', notAfter: new Date(Date.now() + 10 * DAY) });
const otherCas = {
  RSA: await createCaWith(
    { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256', modulusLength: 2048, publicExponent: Uint8Array.of(1, 0, 1) },
    'pkcs1',
  ),
  Ed25519: await createCaWith({ name: 'Ed25519' }, 'pkcs8'),
};
const cluster = useCluster();
beforeAll(async () => {
  // The API server reads its client CA file again by itself.
  await appendFile(cluster.ca.certFile, [clientCa, ...Object.values(otherCas)].map(({ cert }) => cert).join(''));
  const certificate = await signCertificate(clientCa, { commonName: 'probe', usage: 'client' });
  await until(async () => (await cluster.request('GET', '/api', undefined, { certificate })).status === 200);
});

async function deskWith({ cert, key }) {
  const place = await desk(cluster);
  await place.scratch.write('ca.crt', cert);
  await place.scratch.write('ca.key', key.reveal());
  return place;
}
const SIGNED = '--ca-cert ca.crt --ca-key ca.key';

test('a request that nobody signs ends in time, is named and deleted, and leaves no binding', async () => {
  const { cli, scratch } = await desk(cluster);
  const line = 'issue user waiting --clusterrole cluster-admin --sign-timeout 1s --out config';
  expect(failed(await cli(line), 'csr-not-signed')).toMatch(/deleted again: CertificateSigningRequest.*--ca-cert/s);
  expect([await pendingRequests(cluster), existsSync(scratch.path('config'))]).toEqual([[], false]);
  expect(succeeded(await cluster.kubectl(words('get rolebindings -o name'))).stdout).toBe('');
});

const approvedRequest = () =>
  until(async () => (await pendingRequests(cluster)).find(({ status }) => status.conditions));

test("a signer's refusal is passed on with its reason", async () => {
  const { cli } = await desk(cluster);
  const pending = cli('issue user refused --sign-timeout 50s');
  const request = await approvedRequest();
  request.status.conditions.push({ type: 'Failed', status: 'True', reason: 'Policy', message: 'not today' });
  await cluster.request(
    'PUT',
    `/apis/certificates.k8s.io/v1/certificatesigningrequests/${request.metadata.name}/status`,
    request,
  );
  expect(failed(await pending, 'csr-refused')).toContain('Policy: not today');
});

test('an interrupt withdraws the request', async () => {
  const { scratch } = await desk(cluster);
  const running = scratch.startCli(words('issue user late --sign-timeout 50s --kubeconfig', cluster.kubeconfig));
  await approvedRequest();
  expect((await running.stop('SIGINT')).signal).toBe('SIGINT');
  expect(await pendingRequests(cluster)).toEqual([]);
});

test('a CA at hand signs: backdated, and for no longer than it lasts itself', async () => {
  const { cli, scratch, whoami, may } = await deskWith(clientCa);
  const line = `issue user bob --group ops --clusterrole system:node-proxier ${SIGNED} --out config`;
  expect(succeeded(await cli(line)).stderr).toMatch(/granted: (9d 23h|10d), shorter than the 30d/);
  expect(await whoami('config')).toMatchObject({ username: 'bob', groups: expect.arrayContaining(['ops']) });
  expect([await may('config', 'get services'), await may('config', 'get pods')]).toEqual([true, false]);
  const [user] = (await view(scratch, 'config')).users.values();
  const certificate = new X509Certificate(atob(user['client-certificate-data']));
  expect(Date.now() - Date.parse(certificate.validFrom)).toBeGreaterThanOrEqual(300_000);
  expect(certificate.validTo).toBe(new X509Certificate(clientCa.cert).validTo);
});

test.each(Object.keys(otherCas))('a CA with an %s key signs', async (type) => {
  const { cli, whoami } = await deskWith(otherCas[type]);
  succeeded(await cli(`issue user bob ${SIGNED} --out config`));
  expect((await whoami('config')).username).toBe('bob');
});

test('an intermediate CA is sent along, and is the one that kubelets are told to trust', async () => {
  const intermediate = await signCertificate(clientCa, { commonName: 'intermediate', isAuthority: true });
  const { cli, scratch } = await deskWith(intermediate);
  succeeded(await cli(`issue kubelet-client ${SIGNED} --out pki`));
  expect(new X509Certificate(read(scratch.path('pki/kubelet-client-ca.crt'))).subject).toBe('CN=intermediate');
});

test("kubelets are told to trust the signer's CA, where that is not the server's", async () => {
  const { cli, scratch } = await desk(cluster);
  const pending = cli('issue kubelet-client --out pki --sign-timeout 50s');
  const request = await approvedRequest();
  request.status.certificate = btoa(await signRequest(clientCa, atob(request.spec.request)));
  await cluster.request(
    'PUT',
    `/apis/certificates.k8s.io/v1/certificatesigningrequests/${request.metadata.name}/status`,
    request,
  );
  succeeded(await pending);
  expect(new X509Certificate(read(scratch.path('pki/kubelet-client-ca.crt'))).subject).toBe('CN=client-ca');
});

test('a certificate from a CA that the server does not trust is not saved', async () => {
  const { cli, scratch } = await deskWith(await createAuthority({ commonName: 'stranger' }));
  expect(failed(await cli(`issue user bob ${SIGNED} --out config`), 'new-credential-rejected')).toContain(
    '--client-ca-file',
  );
  expect(existsSync(scratch.path('config'))).toBe(false);
});

test.each([
  ['does not belong', async () => ({ ...clientCa, key: cluster.ca.key })],
  ['not that of a CA', () => signCertificate(clientCa, { commonName: 'leaf' })],
  ['expired', () => createAuthority({ commonName: 'old', notBefore: new Date(0), notAfter: new Date(DAY) })],
  ['holds no PEM certificate', async () => ({ ...clientCa, cert: clientCa.key.reveal() })],
])('a CA is refused by its cause: %s', async (cause, make) => {
  const { scratch } = await deskWith(await make());
  const options = { kubeconfig: cluster.kubeconfig, host: { cwd: scratch.dir, env: {} }, name: 'bob' };
  await expect(issueUser({ ...options, caCert: 'ca.crt', caKey: 'ca.key' })).rejects.toMatchObject({
    code: 'signing-ca-invalid',
    message: expect.stringContaining(cause),
  });
});
