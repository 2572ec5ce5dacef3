import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { ARGOCD_NAMESPACE, startArgoCd } from '../../lab/argocd.js';
import { bodyOf, stdoutOf, until } from '../../lab/index.js';
import { hasChanges } from '../../src/link/admin/plan.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { historyCases } from './cases/history.js';
import { killAtEachWrite } from './cases/interruptions.js';
import { claimsOf, DAY, inventory, JWT, startPair } from './pair.js';

const SYSTEM = 'kubecred-system';
// The link verifies the remote under this name, whose certificate can be replaced while the lab's own stays.
const TLS_NAME = 'east.test';
const PATIENT = { timeoutMs: 120_000, intervalMs: 500 };

async function serveUnder(scratch, authority) {
  const { cert, key } = await signCertificate(authority, {
    commonName: TLS_NAME,
    usage: 'server',
    dnsNames: [TLS_NAME],
  });
  const files = [await scratch.write('east.crt', cert), await scratch.write('east.key', key.reveal())];
  return { 'tls-sni-cert-key': `${files.join()}:${TLS_NAME}` };
}

describeNeeding(['controller-manager', 'conda', 'node'], 'a fleet', () => {
  const authorities = Promise.all(['old', 'new'].map((commonName) => createAuthority({ commonName })));
  const pair = useStarted(() => startPair(async (scratch) => serveUnder(scratch, (await authorities)[0])));
  let kubeconfig: string;
  beforeAll(async () => void (kubeconfig = await pair.deploy(SYSTEM)));

  it('loses nothing when apply is killed after any write, and a second apply changes nothing', {
    timeout: 600_000,
  }, async () => {
    const consumer = (name: string, ...namespaces: string[]) => ({
      for: name,
      namespace: 'apps',
      rights: [{ clusterRole: 'pod-reader', namespaces }],
    });
    const kept = consumer('token', 'apps');
    const before = pair.manifest('killed', 'killed', [consumer('token', 'apps', 'default'), consumer('flux', 'apps')]);
    const after = pair.manifest('killed', 'killed', [kept, consumer('kubeconfig', 'apps')], { renewer: 'rolling' });
    const state = async () => [await inventory(pair.hub), await inventory(pair.east)].flat();
    const shape = async () => (await state()).map((line) => line.split('/')[0]);
    const expectWorking = async () => {
      const { token } = await pair.secret('apps', 'killed-token');
      // The remote's cache of tokens would hide a revocation for 10 s.
      const handle = claimsOf(token)['kubernetes.io'].secret;
      const stored = await bodyOf(pair.east.request('GET', `/api/v1/namespaces/apps/secrets/${handle.name}`));
      expect([stored.metadata.uid, await pair.statusOf(token)]).toEqual([handle.uid, 200]);
      const aged = await pair.age('apps', 'killed-token', 0.6 * DAY);
      await pair.pass('killed');
      expect((await pair.secret('apps', 'killed-token')).token).not.toBe(aged);
    };
    await pair.apply(after);
    const wanted = await shape();
    const kills = await killAtEachWrite(
      pair,
      (admins) => pair.apply(before).then(() => pair.apply(after, admins)),
      async () => {
        await expectWorking();
        await pair.apply(after);
        const finished = await state();
        expect([hasChanges((await pair.apply(after)).plan), await state(), await shape()]).toEqual([
          false,
          finished,
          wanted,
        ]);
      },
    );
    expect(kills).toBeGreaterThan(25);
    await stdoutOf(pair.cli(['link', 'remove', 'killed', '--controller-namespace', 'killed', '--yes']));
  });

  historyCases(pair, Number(process.env.KUBECRED_RUNS ?? 4));

  describe('with the real Argo CD, and rights in one namespace', { timeout: 240_000 }, () => {
    const argocd = useStarted(() => startArgoCd(pair.hub, [pair.east]));
    const application = `/apis/argoproj.io/v1alpha1/namespaces/${ARGOCD_NAMESPACE}/applications/shop`;
    const published = () => pair.secret(ARGOCD_NAMESPACE, 'cluster-east');
    const refresh = () =>
      bodyOf(
        pair.hub.request('PATCH', application, {
          metadata: { annotations: { 'argocd.argoproj.io/refresh': 'normal' } },
        }),
      );
    let controller;
    const startController = () =>
      (controller = pair.scratch.startCli(['controller', '--kubeconfig', kubeconfig, '--check-interval', '1s'], {
        timeoutMs: 600_000,
      }));
    afterAll(() => controller?.stop('SIGKILL'));

    const file = (ca: string, renewer: string) => {
      const consumers = [
        { for: 'argocd', namespace: ARGOCD_NAMESPACE, rights: [{ clusterRole: 'admin', namespaces: ['shop'] }] },
      ];
      return pair.file(
        'east.yaml',
        pair.manifest(SYSTEM, 'east', consumers, {
          certificateAuthorityData: btoa(ca),
          tlsServerName: TLS_NAME,
          renewer,
        }),
      );
    };
    const commit = (step: string) =>
      argocd.commit(
        'shop/step.yaml',
        stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'step' }, data: { step } }),
      );
    async function expectDelivery(step: string) {
      await commit(step);
      const isDelivered = async () =>
        (await refresh()) &&
        (await pair.east.request('GET', '/api/v1/namespaces/shop/configmaps/step')).body.data?.step === step;
      await until(isDelivered, { timeoutMs: 120_000, intervalMs: 1500 }).catch(async () => {
        expect.fail(`${JSON.stringify((await refresh()).status)}\n${argocd.log().slice(-3000)}`);
      });
      expect(
        (await pair.east.request('GET', '/api/v1/namespaces/default/configmaps', undefined, await published())).status,
      ).toBe(403);
    }

    it('delivers a commit', async () => {
      await stdoutOf(pair.cli(['link', 'apply', '-f', await file((await authorities)[0].cert, 'anchor')]));
      startController();
      await commit('none');
      const spec = {
        project: 'default',
        source: { repoURL: argocd.repository, path: 'shop', targetRevision: 'main' },
        destination: { name: 'east', namespace: 'shop' },
        syncPolicy: { automated: {} },
      };
      await pair.hub.apply([
        {
          apiVersion: 'argoproj.io/v1alpha1',
          kind: 'Application',
          metadata: { name: 'shop', namespace: ARGOCD_NAMESPACE },
          spec,
        },
      ]);
      await expectDelivery('first');
    });

    it('and after a renewal', async () => {
      const due = await pair.age(ARGOCD_NAMESPACE, 'cluster-east', 0.6 * DAY);
      await until(async () => (await published()).token !== due);
      await expectDelivery('renewed');
    });

    it("and after a month's outage", async () => {
      await controller.stop('SIGTERM');
      const expired = await pair.age(ARGOCD_NAMESPACE, 'cluster-east', 31 * DAY);
      await until(
        async () => /provide credentials|Unauthorized/.test(JSON.stringify((await refresh()).status.conditions ?? [])),
        PATIENT,
      );
      startController();
      await until(async () => (await published()).token !== expired);
      await expectDelivery('after the outage');
    });

    it('and after a rotate', async () => {
      const { token } = await published();
      await stdoutOf(pair.cli(['link', 'rotate', 'east']));
      expect(await pair.statusOf(pair.uncached(token), 'shop')).toBe(401);
      await expectDelivery('rotated');
      // A rotation takes the context's CA, and the next test needs the file's.
      await stdoutOf(pair.cli(['link', 'apply', '-f', await file((await authorities)[0].cert, 'anchor')]));
    });

    it('and after a CA rotation', async () => {
      const [old, next] = await authorities;
      const publish = async (bundle: string) => {
        await pair.east.restartControllerManager({ 'root-ca-file': await pair.scratch.write('root-ca.crt', bundle) });
        await until(
          async () => atob(JSON.parse((await published()).text.config).tlsClientConfig.caData) === bundle,
          PATIENT,
        );
      };
      await publish(old.cert + next.cert);
      await pair.east.restartApiServer(await serveUnder(pair.scratch, next));
      await publish(next.cert);
      await expectDelivery('after the rotation');
      // The file in git still has the old CA.
      expect(await stdoutOf(pair.cli(['link', 'apply', '-f', await file(old.cert, 'anchor')]))).toBe(
        'Link east: no changes\n',
      );
    });

    it('and in federated mode', async () => {
      const path = await file((await authorities)[1].cert, 'federated');
      // The first attempt opens the issuer's discovery, and leaves the anchor at work.
      expect((await pair.cli(['link', 'apply', '-f', path])).stderr).toContain('[link-trust-missing]');
      await pair.trust(parse(await stdoutOf(pair.cli(['link', 'manifests', '-f', path, '--side', 'trust']))));
      await until(async () => (await pair.cli(['link', 'apply', '-f', path])).code === 0, {
        ...PATIENT,
        intervalMs: 3000,
      });
      expect(claimsOf((await published()).token).sub).toContain(`:${SYSTEM}:`);
      expect((await inventory(pair.east)).filter((line) => /^(?:Secret|ServiceAccount)/.test(line))).toEqual([]);
      await expectDelivery('federated');
    });
  });

  describe('a federated link', { timeout: 240_000 }, () => {
    const current = async () => (await pair.secret(ARGOCD_NAMESPACE, 'cluster-east')).token;
    async function replaceSigningKey(cluster, name: string) {
      const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
      const path = await pair.scratch.write(name, key);
      await cluster.restartApiServer({ 'service-account-key-file': path, 'service-account-signing-key-file': path });
    }

    it("leaves nothing in the control plane's Secrets that opens the remote once its tokens have expired", async () => {
      const { items } = await bodyOf(pair.hub.request('GET', '/api/v1/secrets'));
      const copy = items.flatMap(({ data = {} }) => Object.values(data).map(atob)).join('\n');
      const tokens = copy.match(new RegExp(JWT, 'g'));
      expect([tokens, copy.includes('PRIVATE KEY')]).toEqual([[await current()], false]);
      const { exp, iat } = claimsOf(tokens[0]);
      const statusAfter = (seconds: number) => pair.statusOf(pair.hub.shiftToken(tokens[0], -seconds), 'shop');
      expect([await statusAfter(1), await statusAfter(exp - iat + 1)]).toEqual([200, 401]);
    });

    it("survives a change of either cluster's signing key", async () => {
      const first = await current();
      await replaceSigningKey(pair.hub, 'hub.key');
      await until(async () => (await pair.pass(SYSTEM)).east.code === 'link-trust-keys');
      expect([await current(), await pair.statusOf(first, 'shop')]).toEqual([first, 200]);
      // The remote would cache the old key for an hour. A harmless change to its configuration stands for that wait.
      const config = parse(readFileSync(pair.scratch.path('authentication.yaml'), 'utf8'));
      config.jwt[0].claimValidationRules[0].message = 'an hour later';
      await pair.trust(config);
      await until(async () => (await pair.pass(SYSTEM)).east.health === 'healthy', PATIENT);
      expect([(await current()) === first, await pair.statusOf(await current(), 'shop')]).toEqual([false, 200]);
      await replaceSigningKey(pair.east, 'east-sa.key');
      await until(async () => (await pair.pass(SYSTEM)).east.health === 'healthy', PATIENT);
      expect(await pair.statusOf(await current(), 'shop')).toBe(200);
    });
  });
});
