import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { beforeAll, describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { bodyOf, startRelay, stdoutOf, until } from '../../../lab/index.js';
import { systemClock } from '../../../src/core/host.js';
import { inspectorOf } from '../../../src/link/renewers/federated.js';
import { loadReported } from '../../../src/link/reported.js';
import { parseLinkResource } from '../../../src/link/resource/parse.js';
import { describeRight } from '../../../src/link/spec.js';
import {
  applyObjects,
  claimsOf,
  HUB_ISSUER,
  inventory,
  linkPath,
  namespaceOf,
  type Pair,
  secretPath,
} from '../pair.js';
import { answering } from './declared.js';

const DISCOVERY = '/.well-known/openid-configuration';

export function federatedCases(pair: Pair) {
  const consumers = [{ for: 'token', namespace: 'apps', rights: [{ clusterRole: 'pod-reader' }] }];
  const link = (namespace: string, name: string, spec = {}) =>
    pair.manifest(namespace, name, consumers, {
      renewer: 'federated',
      certificateAuthorityData: btoa(pair.east.ca.cert),
      ...spec,
    });
  const side = async (name: string, ...links: object[]) =>
    stdoutOf(pair.cli(['link', 'manifests', '-f', await pair.file('federated.yaml', ...links), '--side', name]));
  const objectsOf = (text: string) => parseAllDocuments(text).map((document) => document.toJS());
  const codeOf = (work: Promise<unknown>) =>
    work.then(
      () => 'none',
      (error) => error.code,
    );

  it('names a missing trust, a shared issuer and a missing issuer', async () => {
    await pair.trust({ apiVersion: 'apiserver.config.k8s.io/v1', kind: 'AuthenticationConfiguration' });
    await applyObjects(pair.hub, [namespaceOf('early'), ...objectsOf(await side('hub', link('early', 'early')))]);
    await expect
      .poll(async () => (await pair.pass('early')).early, { timeout: 90_000 })
      .toMatchObject({ code: 'link-trust-missing', fix: expect.stringContaining('--side trust') });
    const { controlPlane, remote } = pair.admins;
    const toHub = link('early', 'self', { server: pair.hub.server, certificateAuthorityData: undefined });
    toHub.spec.consumers = [{ for: 'token', namespace: 'apps' }];
    expect([
      await codeOf(pair.apply(link('early', 'early'))),
      await codeOf(pair.apply(toHub, { controlPlane, remote: controlPlane })),
      await codeOf(
        pair.apply(link('early', 'early'), { controlPlane: answering(controlPlane, DISCOVERY, 404, {}), remote }),
      ),
    ]).toEqual(['link-trust-missing', 'link-issuer-shared', 'link-issuer-invalid']);
  }, 150_000);

  describe('once the remote trusts the control plane', () => {
    let controller: string;

    beforeAll(async () => {
      controller = await pair.deploy('trusted');
      const [fed, renamed] = [link('trusted', 'fed'), link('renamed', 'renamed')];
      await pair.hub.apply(objectsOf(await side('hub', fed)));
      const config = parse(await side('trust', fed, renamed));
      expect(config.apiVersion).toBe('apiserver.config.k8s.io/v1beta1');
      // For the test of a wrong username, one namespace's accounts get other names.
      config.jwt[0].claimMappings.username = {
        expression: `(claims.sub.contains(':renamed:') ? 'other:' : '${HUB_ISSUER}#') + claims.sub`,
      };
      await pair.trust(config);
      await pair.east.apply(objectsOf(await side('remote', fed)));
      await until(async () => (await pair.pass('trusted')).fed.health === 'healthy', {
        timeoutMs: 100_000,
        intervalMs: 250,
      });
    });

    it('works from three manifests, with nothing lasting stored, and a wiped token comes back', async ({
      onTestFinished,
    }) => {
      await pair.patch('apps', 'fed-token', { data: null });
      const running = pair.scratch.startCli(['controller', '-n', 'trusted', '--kubeconfig', controller]);
      onTestFinished(() => running.stop('SIGKILL'));
      await running.waitFor(/"renewed"/);
      await pair.patch('apps', 'fed-token', { data: null });
      const token = await until(async () => (await pair.secret('apps', 'fed-token')).token);
      expect((await running.stop('SIGTERM')).stderr).not.toMatch(/"level":"(?:warn|error)"/);
      const { exp, iat } = claimsOf(token);
      expect([exp - iat, await pair.statusOf(token), await pair.statusOf(token, 'default')]).toEqual([
        3 * 3600,
        200,
        403,
      ]);
      expect((await pair.hub.request('GET', '/api', undefined, { token })).status).toBe(401);
      expect(await pair.statusOf(pair.hub.shiftToken(token, iat - exp - 1))).toBe(401);
      expect((await bodyOf(pair.hub.request('GET', secretPath('trusted')))).items.filter(({ data }) => data)).toEqual(
        [],
      );
      expect((await pair.apply(link('trusted', 'fed'))).plan.remote.changes).toEqual([]);
    });

    it("gives an edited or a new Link neither another link's identity nor the controller's", async ({
      onTestFinished,
    }) => {
      const relay = await startRelay(pair.east.server);
      onTestFinished(() => relay.close());
      const before = await pair.secret('apps', 'fed-token');
      const metadata = { name: 'loot', namespace: 'default', annotations: { 'kubecred/link': 'trusted/fed' } };
      await applyObjects(pair.hub, [{ apiVersion: 'v1', kind: 'Secret', metadata }]);
      for (const spec of [
        { server: relay.url },
        { consumers: [{ for: 'token', namespace: 'default', secretName: 'loot' }] },
      ]) {
        await pair.hub.apply([link('trusted', 'fed', spec)]);
        expect((await pair.pass('trusted')).fed.code).toBe('link-account-gone');
      }
      expect([
        await pair.secret('apps', 'fed-token'),
        (await pair.secret('default', 'loot')).token,
        relay.connections(),
      ]).toEqual([before, undefined, 0]);
      expect((await pair.cli(['link', 'repair', 'fed', '--controller-namespace', 'trusted'])).stderr).toContain(
        'does not attest',
      );
      await pair.hub.apply([link('trusted', 'fed')]);
      await bodyOf(pair.hub.request('DELETE', secretPath('default', 'loot')));
    });

    it('names a wrong audience, rule, username, key and clock', async ({ onTestFinished }) => {
      const relay = await startRelay(pair.east.server);
      onTestFinished(() => relay.close());
      const { controlPlane, remote } = pair.admins;
      const request = async (given) => {
        const reply = await controlPlane.session.request(given);
        if (!given.path.endsWith('/token')) return reply;
        const body = await json(reply.body);
        body.status.token = `${body.status.token.slice(0, -10)}AAAAAAAAAA`;
        return { ...reply, body: Readable.from([Buffer.from(JSON.stringify(body))]) };
      };
      const withUnknownKey = { session: { ...controlPlane.session, request } };
      expect((await pair.pass('trusted', {}, withUnknownKey)).fed.code).toBe('link-trust-keys');
      await pair.patch('apps', 'fed-token', { data: null });
      expect([
        await codeOf(pair.apply(link('trusted', 'audience', { server: relay.url }))),
        await codeOf(pair.apply(link('untrusted', 'rule'))),
        await codeOf(pair.apply(link('renamed', 'renamed'))),
        await codeOf(pair.apply(link('trusted', 'fed'), { controlPlane: withUnknownKey, remote })),
      ]).toEqual(['link-trust-audience', 'link-trust-rule', 'link-trust-username', 'link-trust-keys']);

      const host = { ...controlPlane.session.host, clock: { ...systemClock, now: () => Date.now() + 600_000 } };
      expect((await pair.pass('trusted', {}, { session: { ...withUnknownKey.session, host } })).fed.code).toBe(
        'link-clock-skew',
      );
      const bindings = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings?labelSelector=kubecred/link-name';
      await bodyOf(pair.hub.request('DELETE', bindings));
      await until(async () => (await pair.pass('trusted', {}, withUnknownKey)).fed.code === 'link-issuer-private');
      await pair.apply(link('trusted', 'fed'));
    });

    it('shows the rights that the remote grants, and is not Ready while they differ from the Link', async () => {
      const withRights = (...rights: object[]) =>
        link('trusted', 'measured', { consumers: [{ for: 'token', namespace: 'apps', rights }] });
      const apply = async (declared: object, ...sides: string[]) => {
        for (const name of sides)
          await applyObjects(name === 'hub' ? pair.hub : pair.east, objectsOf(await side(name, declared)));
      };
      const expectReport = async (code: string | undefined, ...rights: string[]) => {
        const summary = ({ code, targets }) => [code, targets[0].rights?.map(describeRight).sort()];
        await expect
          .poll(async () => summary((await pair.pass('trusted')).measured), { timeout: 15_000 })
          .toEqual([code, rights]);
        const reported = (await loadReported(pair.admins.controlPlane, 'trusted')).find(
          ({ name }) => name === 'measured',
        );
        expect(summary(reported)).toEqual([code, rights]);
        return reported;
      };
      await apply(withRights({ clusterRole: 'admin', namespaces: ['apps', 'default'] }), 'hub', 'remote');
      await expectReport(undefined, 'ClusterRole/admin in apps', 'ClusterRole/admin in default');

      const viewer = withRights({ clusterRole: 'view' });
      await apply(viewer, 'hub', 'remote');
      const rights = ['ClusterRole/admin in apps', 'ClusterRole/admin in default', 'ClusterRole/view in apps'];
      const { fix } = await expectReport('link-rights-excess', ...rights);
      for (const command of fix.split('\n').slice(1))
        await stdoutOf(pair.east.kubectl(command.trim().split(' ').slice(1, -2)));
      await expectReport(undefined, 'ClusterRole/view in apps');
      const { token } = await pair.secret('apps', 'measured-token');
      expect((await pair.east.request('POST', secretPath('apps'), { metadata: { name: 'a' } }, { token })).status).toBe(
        403,
      );

      await apply(withRights({ clusterRole: 'admin' }), 'hub');
      await expectReport('link-binding-gone', 'ClusterRole/view in apps');
      await pair.apply(withRights({ clusterRole: 'edit' }));
      await expectReport(undefined, 'ClusterRole/edit in apps');

      // As an earlier release made it.
      const inspector = inspectorOf(parseLinkResource(viewer, 'trusted'));
      await bodyOf(pair.hub.request('DELETE', `/api/v1/namespaces/trusted/serviceaccounts/${inspector}`));
      expect((await pair.pass('trusted')).measured).toMatchObject({
        health: 'healthy',
        warnings: [expect.stringContaining('cannot be read')],
        targets: [{ rights: undefined }],
      });
    });

    it('turns an anchor link into a federated one and back, and removes it', async () => {
      const kinds = async () =>
        (await inventory(pair.east)).filter((line) => line.includes('switched')).map((line) => line.split(' ')[0]);
      const works = async () => pair.statusOf((await pair.secret('apps', 'switched-token')).token);
      await pair.apply(link('trusted', 'switched', { renewer: 'anchor' }));
      const anchored = await kinds();
      await pair.apply(link('trusted', 'switched'));
      expect([
        await works(),
        await kinds(),
        (await pair.hub.request('GET', secretPath('trusted', 'switched'))).status,
      ]).toEqual([200, ['Role', 'RoleBinding', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'], 404]);
      await stdoutOf(
        pair.cli(['link', 'rotate', 'switched', '--controller-namespace', 'trusted', '--renewer', 'anchor']),
      );
      expect([await works(), await kinds()]).toEqual([200, anchored]);

      await pair.apply(link('trusted', 'switched'));
      const { token } = await pair.secret('apps', 'switched-token');
      await stdoutOf(pair.cli(['link', 'remove', 'switched', '--controller-namespace', 'trusted', '--yes']));
      expect([
        await inventory(pair.hub, 'kubecred/link-name=switched'),
        (await pair.hub.request('GET', linkPath('trusted', 'switched'))).status,
      ]).toEqual([[], 404]);
      await until(async () => (await pair.statusOf(token)) === 403);
    });
  });
}
