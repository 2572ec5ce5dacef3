import { beforeAll, describe, expect, test } from 'vitest';
import { grant } from '../../lab/index.js';
import { examples, readerScratch, runModuleExample, runShellExample } from '../support/examples.js';
import { useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { recordTests } from './records.js';
import { serviceAccountTests } from './service-account.js';
import { desk, read, succeeded } from './support.js';
import { userTests } from './user.js';

describeNeeding(['controller-manager'], 'on a cluster that signs', () => {
  const cluster = useCluster({
    controllerManager: true,
    apiServerFlags: { 'service-account-max-token-expiration': '48h' },
  });
  beforeAll(() => cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } }]));

  describe('issue serviceaccount', () => serviceAccountTests(cluster));
  describe('issue user and kubelet-client', () => userTests(cluster));
  describe('issue list, revoke and --rules', () => recordTests(cluster));

  test.each([
    '--certificate-authority ca.crt --token-file token',
    '--certificate-authority ca.crt --client-certificate me.pem --client-key me.pem',
    '--certificate-authority ca.crt --client-certificate me.pem --client-key me.pem --embed',
    '--from-auth-file auth',
  ])('kubectl logs in from another folder with new %s', async (flags) => {
    const { cli, scratch, whoami, may } = await desk(cluster);
    const { cert, key } = await cluster.issueCertificate('alice');
    await cluster.apply(grant('alice', [{ verbs: ['list'], resources: ['services'] }]));
    await scratch.write('ca.crt', cluster.ca.cert.replaceAll('\n', '\r\n'));
    await scratch.write('token', `${cluster.staticTokens.alice}\r\n`);
    await scratch.write('me.pem', cert + key.reveal());
    await scratch.write('auth', JSON.stringify({ CAFile: 'ca.crt', BearerToken: cluster.staticTokens.alice }));
    succeeded(await cli(`new --server ${cluster.server} ${flags} --out far/config`));
    expect((await whoami('far/config')).username).toBe('alice');
    expect([await may('far/config', 'get services'), await may('far/config', 'get pods')]).toEqual([true, false]);
  });

  test('the examples of docs/issuing.md run', async () => {
    const scratch = await readerScratch();
    await scratch.write('home/.kube/config', read(cluster.kubeconfig));
    await scratch.write('ca.crt', cluster.ca.cert);
    await scratch.write('ca.key', cluster.ca.key.reveal());
    await scratch.write('token', cluster.staticTokens.admin);
    await scratch.write('home/.kubernetes_auth', JSON.stringify({ CAFile: '../ca.crt', BearerToken: 'old' }));
    const env = { SERVER: cluster.server };
    for (const code of examples('docs/issuing.md', 'sh')) succeeded(await runShellExample(scratch, code, { env }));
    for (const code of examples('docs/issuing.md', 'js')) succeeded(await runModuleExample(scratch, code, { env }));
  });
});
