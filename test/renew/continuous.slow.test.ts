// With KUBECRED_REAL_TIME=1, each certificate is renewed two minutes before it ends, which takes half an hour.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { certificateUser, until } from '../../lab/index.js';
import { signCertificate } from '../../src/pki/create.js';
import { failed, succeeded } from '../issue/support.js';
import { useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { aged, DAY, IN_FILES, K3S, KUBEADM, KUBEADM_BINDING, laptop, MINUTE } from './support.js';

const PACE = process.env.KUBECRED_REAL_TIME
  ? { within: '2m', timer: 30_000, requests: 2000, timeout: 40 * MINUTE }
  : { within: '10m', timer: 1000, requests: 0, timeout: 3 * MINUTE };

describeNeeding(['controller-manager'], 'with ten-minute certificates', () => {
  const cluster = useCluster({ controllerManager: { 'cluster-signing-duration': '10m' } });
  beforeAll(() => cluster.apply([KUBEADM_BINDING]));

  async function keepWorking(subject, inFiles: boolean) {
    const pair = await aged(cluster.ca, subject, 10 * MINUTE, 15 * MINUTE);
    const { run, kubectl, certificate } = await laptop(cluster, pair, inFiles ? IN_FILES : certificateUser(pair));
    const serials = new Set([certificate().serialNumber]);
    const answers = [];
    let isRenewing = true;
    const renewing = (async () => {
      while (serials.size < 4) {
        await sleep(PACE.timer);
        succeeded(await run(`renew --all --within ${PACE.within} --yes`));
        serials.add(certificate().serialNumber);
      }
    })().finally(() => (isRenewing = false));
    const ask = async () => answers.push(await kubectl('config', 'get secrets -A'));
    const asking = (async () => {
      while (isRenewing) await ask().then(() => sleep(PACE.requests));
    })();
    await Promise.all([renewing, asking]);
    await ask();
    return { requests: answers.length, failures: answers.filter(({ code }) => code !== 0).map(({ stderr }) => stderr) };
  }

  test("kubectl works across three renewals, for kubeadm's administrator and for k3s's", {
    timeout: PACE.timeout,
  }, async ({ annotate }) => {
    const results = await Promise.all([keepWorking(KUBEADM, true), keepWorking(K3S, false)]);
    await annotate(`requests: ${results.map(({ requests }) => requests).join(' and ')}`);
    expect(results.flatMap(({ failures }) => failures)).toEqual([]);
  });

  test("the server's own certificate is named when it ends too, and when it has ended", async () => {
    const { run, scratch } = await laptop(cluster, await aged(cluster.ca, KUBEADM, 5 * MINUTE));
    const serveUntil = async (left) => {
      const { cert, key } = await signCertificate(cluster.ca, {
        commonName: 'kube-apiserver',
        ipAddresses: ['127.0.0.1'],
        notBefore: new Date(Date.now() - DAY),
        notAfter: new Date(Date.now() + left),
      });
      return scratch.write('server.pem', cert + key.reveal());
    };
    const file = await serveUntil(5 * MINUTE);
    await cluster.restartApiServer({ 'tls-cert-file': file, 'tls-private-key-file': file });
    await cluster.restartControllerManager({ 'cluster-signing-duration': '10m' });
    expect(succeeded(await run('renew')).stderr).toMatch(
      /granted \d+m.*server's own certificate expires .*\(in [1-4]m/s,
    );
    // The API server reads the file again by itself.
    await serveUntil(-MINUTE);
    const refused = await until(async () => {
      const result = await run('renew');
      return result.code !== 0 && result;
    });
    expect(failed(refused, 'tls-certificate-expired')).toContain('get a new certificate from CN=lab-ca');
  });
});
