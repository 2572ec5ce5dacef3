import { expect, test, describe } from 'vitest';
import {
  bodyOf,
  certificateUser,
  createExecPlugin,
  grant,
  sendRequest,
  startRelay,
  stdoutOf,
  until,
} from '../../lab/index.js';
import { createSigningRequest } from '../../src/pki/create.js';
import { owned, testScratch, useCluster } from '../support/fixtures.js';
import { describeNeeding, whyMissing } from '../support/needs.js';

const cluster = useCluster({ controllerManager: !whyMissing('controller-manager') });

const whoami = async (parts) => {
  const kubeconfig = await cluster.writeKubeconfig(parts);
  return JSON.parse(await stdoutOf(cluster.kubectl(['auth', 'whoami', '-o', 'json'], { kubeconfig }))).status.userInfo;
};
const statusAt = async (server, token) => (await sendRequest(`${server}/api`, { ca: cluster.ca.cert, token })).status;

describe('identities', () => {
  test('a certificate carries any user and groups to the API server as text', async () => {
    const groups = ['a,b', 'c+d', '"quoted"', '#ff', 'back\\slash', 'grüße 世界 🙂'];
    const user = await whoami({ user: certificateUser(await cluster.issueCertificate('O=x, CN=y', { groups })) });
    expect(user).toMatchObject({ username: 'O=x, CN=y', groups: [...groups, 'system:authenticated'] });
  });

  test('a static user has only the rights that a test grants', async () => {
    const list = async () =>
      (await cluster.request('GET', '/api/v1/pods', undefined, { token: cluster.staticTokens.alice })).status;
    expect(await list()).toBe(403);
    await cluster.apply(grant('alice', [{ verbs: ['list'], resources: ['pods'] }]));
    await until(async () => (await list()) === 200);
  });

  test('a service-account token is refused once it is shifted past its expiry, and not before', async () => {
    const token = await cluster.mintServiceAccountToken('robot');
    expect(await statusAt(cluster.server, cluster.shiftToken(token, -1800))).toBe(200);
    expect(await statusAt(cluster.server, cluster.shiftToken(token, -7200))).toBe(401);
  });

  test('kubectl logs in through the exec plugin, which counts its runs', async () => {
    const plugin = await owned(createExecPlugin(await testScratch(), () => cluster.tokens.mint({ user: 'carol' })));
    const relay = await owned(startRelay(cluster.server));
    expect(await whoami({ user: plugin.user, cluster: { server: relay.url } })).toMatchObject({ username: 'carol' });
    expect(plugin.runs()).toBe(1);
    expect(relay.connections()).toBe(1);
    plugin.set({ stderr: 'session over', exitCode: 3 });
    await expect(whoami({ user: plugin.user })).rejects.toThrow(/session over[^]*exit code 3/);
  });
});

describe('tokens', () => {
  test("a revoked token gets the API server's own 401 at the gate at once", async () => {
    const { token } = cluster.tokens.mint();
    expect(await statusAt(cluster.gate.url, token)).toBe(200);
    const before = cluster.gate.refusals();
    cluster.tokens.revoke(token);
    const refusal = await sendRequest(`${cluster.gate.url}/api`, { ca: cluster.ca.cert, token });
    expect(refusal).toMatchObject({ status: 401, headers: { 'audit-id': expect.any(String) } });
    expect(cluster.gate.refusals()).toBe(before + 1);
  });

  test('a token is refused once its life is over', async () => {
    const { token, expiresAt } = cluster.tokens.mint({ lifeMs: 200 });
    await until(() => Date.now() > expiresAt.getTime());
    expect(await statusAt(cluster.server, token)).toBe(401);
  });
});

describeNeeding(['controller-manager'], 'the controller manager', () => {
  test('signs an approved request', async () => {
    const { csr, key } = await createSigningRequest({ commonName: 'dave', organizations: ['a,b'] });
    const path = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
    const spec = { request: btoa(csr), signerName: 'kubernetes.io/kube-apiserver-client', usages: ['client auth'] };
    await bodyOf(cluster.request('POST', path, { metadata: { name: 'dave' }, spec }));
    await stdoutOf(cluster.kubectl(['certificate', 'approve', 'dave']));
    const cert = atob(await until(async () => (await cluster.request('GET', `${path}/dave`)).body.status.certificate));
    expect(await whoami({ user: certificateUser({ cert, key }) })).toMatchObject({
      username: 'dave',
      groups: ['a,b', 'system:authenticated'],
    });
  });

  test('has given the view role its rules by the time the cluster is handed over', async () => {
    expect((await cluster.request('GET', '/apis/rbac.authorization.k8s.io/v1/clusterroles/view')).text).toContain(
      '"pods"',
    );
  });
});

test('a restart keeps the address and the data, and takes new flags', async () => {
  await cluster.apply([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'kept' } }]);
  await cluster.stopApiServer();
  await expect(cluster.request('GET', '/version')).rejects.toThrow('ECONNREFUSED');
  await cluster.restartApiServer({ 'token-auth-file': undefined });
  expect(await statusAt(cluster.server, cluster.staticTokens.admin)).toBe(401);
  expect((await cluster.request('GET', '/api/v1/namespaces/default/configmaps/kept')).status).toBe(200);
});
