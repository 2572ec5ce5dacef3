import { Readable } from 'node:stream';
import { expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { bodyOf, startRelay, stdoutOf, until } from '../../../lab/index.js';
import { findOrphans, loadInventory } from '../../../src/link/admin/orphans.js';
import { hasChanges } from '../../../src/link/admin/plan.js';
import { reconcileLinks } from '../../../src/link/reconcile.js';
import { reportOf } from '../../../src/link/report.js';
import { listSources } from '../../../src/link/store.js';
import { createAuthority } from '../../../src/pki/create.js';
import { applyObjects, claimsOf, DAY, inventory, JWT, linkPath, type Pair, secretPath } from '../pair.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const reader = (...namespaces: string[]) => [{ clusterRole: 'pod-reader', namespaces }];
const consumer = (name: string, rights = reader('apps'), more = {}) => ({
  for: name,
  namespace: 'apps',
  rights,
  ...more,
});

/** A login whose cluster gives another answer for the paths that start so. */
export function answering(access, path: string, status: number, body: object) {
  const request = async (given) =>
    new URL(given.path, access.session.route.origin).pathname.startsWith(path)
      ? { status, headers: {}, body: Readable.from([Buffer.from(JSON.stringify(body))]) }
      : access.session.request(given);
  return { session: { ...access.session, request } };
}

/** What `link list` reports for the first link of a namespace. */
export async function listed(pair: Pair, namespace: string) {
  const { controlPlane } = pair.admins;
  const options = { verify: true, readOnly: true, asker: 'administrator' };
  return reportOf((await reconcileLinks(controlPlane, await listSources(controlPlane, namespace), options))[0]);
}

export function declaredCases(pair: Pair) {
  const tokenIn = async (name: string, namespace = 'apps') => (await pair.secret(namespace, name)).token;
  const both = async () => [await inventory(pair.hub), await inventory(pair.east)];
  const remove = (cluster, path: string) => bodyOf(cluster.request('DELETE', path));

  it('shows a plan, applies it once, exports the same link, and reports it to kubectl', async () => {
    const argocd = {
      for: 'argocd',
      namespace: 'apps',
      secretName: 'shop-cluster',
      project: 'shop',
      labels: { env: 'prod' },
    };
    const rights = [{ clusterRole: 'admin', namespaces: ['shop', 'cart'] }];
    const file = await pair.file('git.yaml', pair.manifest('git', 'git', [{ ...argocd, rights }]));
    await pair.deploy('git');
    const before = await both();
    const plan = await stdoutOf(pair.cli(['link', 'apply', '-f', file, '--dry-run']));
    expect(plan).toMatch(/create RoleBinding "\S+" in "cart" \(ClusterRole\/admin\)[^]*create Secret "shop-cluster"/);
    expect(await both()).toEqual(before);

    const { stdout, stderr } = await pair.cli(['link', 'apply', '-f', file]);
    expect(stdout, stderr).toContain('Link git is ready');
    expect(stdout + stderr).not.toMatch(JWT);
    expect(await pair.secret('apps', 'shop-cluster')).toMatchObject({
      metadata: { labels: { env: 'prod' } },
      text: { project: 'shop', namespaces: 'cart,shop' },
    });
    await stdoutOf(pair.hub.kubectl(['wait', '--for=condition=Ready', 'link/git', '-n', 'git']));
    expect(await stdoutOf(pair.hub.kubectl(['get', 'links', '-n', 'git']))).toMatch(
      /READY +EXPIRES +REASON[^]*git +https\S+ +True +20\S+Z +TokensAccepted/,
    );

    const applied = await both();
    const input = await stdoutOf(pair.cli(['link', 'export', '--controller-namespace', 'git']));
    expect(parse(input).spec.consumers).toEqual([{ ...argocd, rights }]);
    const again = await pair.scratch.cli(['link', 'apply', '-f', '-', '--kubeconfig', pair.kubeconfig], { input });
    expect([again.stdout, await both()]).toEqual(['Link git: no changes\n', applied]);
  });

  it('takes away rights, labels, keys and consumers, and leaves the tokens of the others alone', async () => {
    const more = { project: 'shop', labels: { env: 'prod' } };
    await pair.apply(
      pair.manifest('less', 'less', [consumer('argocd', reader('apps', 'default'), more), consumer('token')]),
    );
    await pair.patch('apps', 'cluster-less', { metadata: { labels: { team: 'db' } }, stringData: { shard: '1' } });
    const [kept, dropped] = [await tokenIn('cluster-less'), await tokenIn('less-token')];
    await pair.apply(pair.manifest('less', 'less', [consumer('argocd')]));
    const { metadata, text, token } = await pair.secret('apps', 'cluster-less');
    expect([token, metadata.labels.env, metadata.labels.team, text.project, text.shard, text.namespaces]).toEqual([
      kept,
      undefined,
      'db',
      undefined,
      '1',
      'apps',
    ]);
    expect([await pair.statusOf(kept), await pair.statusOf(kept, 'default')]).toEqual([200, 403]);
    expect(await pair.statusOf(dropped)).toBeOneOf([401, 403]);
    expect(
      (await inventory(pair.hub, 'kubecred/link-name=less'))
        .map((line) => line.split('/')[0])
        .filter((line) => line.endsWith('apps')),
    ).toEqual(['Secret apps', 'Role apps', 'RoleBinding apps']);
  });

  it('gives roles only to the consumers that were named with them, and lists them', async () => {
    await pair.add('apart', 'apart', { consumers: ['token'], clusterRoles: ['view'] });
    await pair.add('apart', 'apart', { consumers: ['flux'], clusterRoles: ['edit'], clusterWide: true });
    const read = async (name: string) =>
      (await pair.east.request('GET', secretPath('kube-system'), undefined, { token: await tokenIn(name) })).status;
    expect([await read('apart-token'), await read('apart-flux')]).toEqual([403, 200]);
    expect(await stdoutOf(pair.cli(['link', 'list', '--controller-namespace', 'apart']))).toMatch(
      /token +apps\/apart-token +ClusterRole\/view in apps\napart +flux +apps\/apart-flux +ClusterRole\/edit cluster-wide/,
    );
  });

  it('grants nothing for a planted or edited record without a yes, and removes a copy without revoking', async () => {
    const { link } = await pair.add('planted', 'real');
    const fields = JSON.parse((await pair.secret('planted', 'real')).text['link.json']);
    const plant = (name: string, change: object, token: string) => {
      const stringData = { token, 'link.json': JSON.stringify({ ...fields, version: 2, ...change }) };
      return bodyOf(
        pair.hub.request('POST', secretPath('planted'), { metadata: { name }, type: 'kubecred/link', stringData }),
      );
    };
    const consumers = [
      { ...fields.consumers[0], name: 'loot', rights: [{ kind: 'ClusterRole', name: 'cluster-admin' }] },
    ];
    await plant('a-plant', { consumers }, 'a.b.c');
    await plant('copy', {}, link.token.reveal());
    await pair.editRecord('planted', 'real', { consumers: [...fields.consumers, ...consumers] });
    expect(await listed(pair, 'planted')).toMatchObject({
      name: 'a-plant',
      health: expect.not.stringMatching(/healthy|revoked/),
    });

    const before = await both();
    const where = ['--controller-namespace', 'planted'];
    const { code, stderr } = await pair.cli(['link', 'repair', '--all', ...where]);
    expect([code, stderr.match(/does not attest/g).length, await both()]).toEqual([1, 2, before]);
    expect(stderr).toContain('with ClusterRole/cluster-admin cluster-wide');
    const added = await pair.cli([
      'link',
      'add',
      'real',
      '--remote-context',
      'east',
      '--for',
      'token',
      '-n',
      'apps',
      ...where,
    ]);
    expect([added.code, await both()]).toEqual([2, before]);

    expect((await pair.cli(['link', 'remove', 'copy', '--yes', ...where])).stderr).toContain('not revoked');
    expect([await inventory(pair.east), await pair.statusOf(await tokenIn('real-kubeconfig'))]).toEqual([
      before[1],
      200,
    ]);
  });

  it("warns of a consumer's unmet need, and refuses it where the consumer is installed", async () => {
    const link = (rights: object[]) => pair.manifest('needs', 'needs', [{ for: 'argocd', namespace: 'cd', rights }]);
    const viewer = link([{ clusterRole: 'view', clusterWide: true }]);
    expect((await pair.apply(viewer)).warnings.join()).toMatch(
      /lists every kind cluster-wide.*respectRBAC.*can apply nothing/,
    );
    expect((await listed(pair, 'needs')).warnings).toHaveLength(2);
    const settings = (data: object) =>
      applyObjects(pair.hub, [
        { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'argocd-cm', namespace: 'cd' }, data },
      ]);
    await settings({});
    await expect(pair.apply(viewer)).rejects.toMatchObject({ code: 'link-rights-insufficient' });
    await pair.apply(link([{ clusterRole: 'admin', namespaces: ['shop'] }]));
    expect((await listed(pair, 'needs')).warnings).toBeUndefined();

    const others = await pair.apply(
      pair.manifest(
        'needs',
        'others',
        ['capi', 'istio', 'k8ssandra'].map((name) => consumer(name)),
      ),
    );
    expect(others.warnings.join()).toMatch(
      /capi-system.*interrupt Istio's traffic.*EndpointSlices.*CassandraDatacenters/,
    );
    expect(others.link.consumers[1].seconds).toBe(365 * DAY);
  });

  it("is not healthy without one of a worker's bindings or the controller's right, and apply restores both", async () => {
    const link = pair.manifest('honest', 'honest', [consumer('token', [...reader('apps'), { clusterRole: 'edit' }])]);
    const { plan } = await pair.apply(link);
    await remove(pair.east, `${RBAC}/namespaces/apps/rolebindings/${plan.access[1].metadata.name}`);
    const report = await until(async () => (await pair.pass('honest')).honest.code && listed(pair, 'honest'));
    expect(report).toMatchObject({
      health: 'revoked',
      code: 'link-binding-gone',
      reason: expect.stringContaining('ClusterRole/edit in apps'),
    });
    expect((await bodyOf(pair.hub.request('GET', linkPath('honest', 'honest')))).status.conditions).toMatchObject([
      { status: 'False', reason: 'BindingGone' },
    ]);
    await pair.apply(link);
    await remove(pair.hub, `${RBAC}/namespaces/apps/rolebindings?labelSelector=kubecred/link-name=honest`);
    await until(async () => (await listed(pair, 'honest')).code === 'link-target-forbidden');
    await pair.apply(link);
    await until(async () => (await listed(pair, 'honest')).health === 'healthy');
  });

  it('is not healthy without the role with which Argo CD reads every kind', async () => {
    const link = pair.manifest('reading', 'reading', [consumer('argocd', [{ clusterRole: 'admin' }])]);
    const { plan } = await pair.apply(link);
    const { name } = plan.access.find(({ kind }) => kind === 'Role').metadata;
    await remove(pair.east, `${RBAC}/namespaces/apps/rolebindings/${name}`);
    const [path, token] = ['/api/v1/namespaces/apps/podtemplates', await tokenIn('cluster-reading')];
    await until(async () => (await pair.east.request('GET', path, undefined, { token })).status === 403);
    expect(await listed(pair, 'reading')).toMatchObject({
      code: 'link-binding-gone',
      reason: expect.stringContaining(`Role/${name} in apps`),
    });
    await pair.apply(link);
    expect((await listed(pair, 'reading')).health).toBe('healthy');
  });

  it('renews the consumers of a rolling renewer that cannot renew itself', async () => {
    const { link } = await pair.add('stuck', 'stuck', { renewer: 'rolling' });
    await remove(pair.east, `${RBAC}/namespaces/kubecred-renewers/rolebindings/${link.renewer.name}`);
    await pair.age('stuck', 'stuck', DAY / 12);
    const expired = await pair.age('apps', 'stuck-kubeconfig', 2 * DAY);
    expect((await pair.pass('stuck')).stuck.code).toBe('link-renewer-forbidden');
    expect([await pair.statusOf(expired), await pair.statusOf(await tokenIn('stuck-kubeconfig'))]).toEqual([401, 200]);
  });

  it('reports a lost record, finds its orphans, and restores it without its old bindings', async () => {
    const { link } = await pair.apply(pair.manifest('lost', 'lost', [consumer('token', reader('apps', 'default'))]));
    await remove(pair.hub, secretPath('lost'));
    expect((await pair.pass('lost')).lost).toMatchObject({ health: 'failing', code: 'link-record-missing' });
    const orphans = async () =>
      JSON.parse(await stdoutOf(pair.cli(['link', 'list', '--orphans', '-o', 'json']))).orphans;
    const fix = 'kubecred link remove lost --controller-namespace lost --remote-context east';
    expect(await orphans()).toContainEqual(
      expect.objectContaining({ context: 'east', id: link.id, name: 'lost', anchor: true, fix }),
    );

    await pair.apply(pair.manifest('lost', 'lost', [consumer('token')]));
    const token = await tokenIn('lost-token');
    expect(claimsOf(token)['kubernetes.io'].serviceaccount.uid).toBe(link.worker.uid);
    expect([await pair.statusOf(token), await pair.statusOf(token, 'default')]).toEqual([200, 403]);
    expect((await pair.east.request('GET', secretPath('kubecred-renewers', link.renewer.name))).status).toBe(404);
    expect((await orphans()).map(({ name }) => name)).not.toContain('lost');
  });

  it('does not advise removing a federated link for the orphans of its earlier mode', async () => {
    const { link } = await pair.apply(pair.manifest('former', 'former', [consumer('token')]));
    await remove(pair.hub, secretPath('former', 'former'));
    await bodyOf(pair.hub.request('PATCH', linkPath('former', 'former'), { spec: { renewer: 'federated' } }));
    const orphans = await findOrphans(await loadInventory(pair.admins.controlPlane, 'former'), pair.admins.remote);
    expect(orphans.find(({ id }) => id === link.id).fix).toMatch(/^kubectl delete /);
  });

  it('takes up a published CA bundle that continues the pinned one, and no other', async () => {
    // The hub has no controller manager to put the ConfigMap back.
    const toHub = { ...pair.admins, remote: pair.admins.controlPlane };
    const link = pair.manifest('bundle', 'bundle', [consumer('token', [])], {
      server: pair.hub.server,
      renewer: 'rolling',
    });
    await pair.apply(link, toHub);
    const [current, next] = [pair.hub.ca.cert, (await createAuthority({ commonName: 'next' })).cert];
    const inUseAfter = async (bundle: string) => {
      await applyObjects(pair.hub, [
        {
          apiVersion: 'v1',
          kind: 'ConfigMap',
          metadata: { name: 'kube-root-ca.crt', namespace: 'kubecred-renewers' },
          data: { 'ca.crt': bundle },
        },
      ]);
      expect((await pair.pass('bundle')).bundle.health).toBe('healthy');
      return (await pair.secret('apps', 'bundle-token')).text['ca.crt'];
    };
    expect([await inUseAfter(next), await inUseAfter(current + next), await inUseAfter(next)]).toEqual([
      current,
      current + next,
      current + next,
    ]);
    expect(hasChanges((await pair.apply(link, toHub)).plan)).toBe(false);
    await remove(pair.hub, '/api/v1/namespaces/kubecred-renewers/configmaps/kube-root-ca.crt');
  });

  it.each([
    ['v1.25.3', {}],
    ['v1.29.4-eks-036c24b', { admissionPolicy: true }],
    ['v1.29.4', { renewer: 'federated' }],
  ])('refuses a remote of %s for %o before anything is created', async (gitVersion, spec) => {
    const before = await both();
    const old = { ...pair.admins, remote: answering(pair.admins.remote, '/version', 200, { gitVersion }) };
    await expect(pair.apply(pair.manifest('old', 'old', [consumer('token')], spec), old)).rejects.toMatchObject({
      code: 'link-remote-too-old',
    });
    expect(await both()).toEqual(before);
  });

  it('suggests a rolling renewer where token Secrets are banned, and leaves nothing behind', async () => {
    const [apiVersion, metadata] = ['admissionregistration.k8s.io/v1', { name: 'no-token-secrets' }];
    const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }];
    const expression =
      "object.type != 'kubernetes.io/service-account-token' || !object.metadata.name.contains('banned')";
    await pair.east.apply([
      {
        apiVersion,
        kind: 'ValidatingAdmissionPolicy',
        metadata,
        spec: { matchConstraints: { resourceRules }, validations: [{ expression }] },
      },
      {
        apiVersion,
        kind: 'ValidatingAdmissionPolicyBinding',
        metadata,
        spec: { policyName: metadata.name, validationActions: ['Deny'] },
      },
    ]);
    const trial = {
      metadata: { name: 'banned', annotations: { 'kubernetes.io/service-account.name': 'a' } },
      type: 'kubernetes.io/service-account-token',
    };
    await until(
      async () => (await pair.east.request('POST', `${secretPath('default')}?dryRun=All`, trial)).status === 422,
    );
    await expect(pair.add('banned', 'banned')).rejects.toMatchObject({
      code: 'link-anchor-refused',
      fix: expect.stringContaining('--renewer rolling'),
    });
    expect((await inventory(pair.east)).filter((line) => line.includes('banned'))).toEqual([]);
  });

  it('applies the sound Links beside a malformed one, and prunes only when all are sound and after a yes', async () => {
    const link = (name: string, more = {}) => pair.manifest('pruned', name, [consumer('token', reader('apps'), more)]);
    await pair.apply(link('stale'));
    const file = await pair.file('pruned.yaml', link('typo', { right: [] }), link('sound'));
    const broken = await pair.cli(['link', 'apply', '-f', file, '--prune', '--yes']);
    expect(broken).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/"spec.consumers\[0\].right"[^]*pruned.yaml:\d+[^]*Nothing is pruned/),
    });
    expect(await pair.statusOf(await tokenIn('sound-token'))).toBe(200);

    const token = await tokenIn('stale-token');
    await pair.file('pruned.yaml', link('sound'));
    const asked = await pair.cli(['link', 'apply', '-f', file, '--prune']);
    expect([asked.code, await pair.statusOf(token)]).toEqual([2, 200]);
    const before = (await both()).flat();
    await stdoutOf(pair.cli(['link', 'apply', '-f', file, '--prune', '--yes']));
    const after = (await both()).flat();
    const gone = before
      .filter((line) => !after.includes(line))
      .map((line) => line.replace(/^(\w+) \S+\/(\S+) .*/, '$1 $2'));
    const shown = [...asked.stdout.matchAll(/delete (?!Link|ValidatingAdmissionPolicyBinding)(\w+) "(\S+)"/g)].map(
      ([, kind, name]) => `${kind} ${name}`,
    );
    expect([gone.length > 10, new Set(gone)]).toEqual([true, new Set(shown)]);
  });

  it('sends nothing to the address of an edited Link, and goes on renewing by the record', async () => {
    const link = pair.manifest('edited', 'edited', [consumer('token')]);
    await pair.apply(link);
    const spec = { server: pair.hub.server, certificateAuthorityData: btoa(pair.hub.ca.cert) };
    for (const [change, code] of [
      [spec, 'link-not-applied'],
      [{ renewer: 'federated' }, 'link-not-applied'],
      [{ consumers: [consumer('token', [], { duration: 'soon' })] }, 'link-invalid'],
    ]) {
      await bodyOf(pair.hub.request('PATCH', linkPath('edited', 'edited'), { spec: change }));
      await pair.age('apps', 'edited-token', 2 * DAY);
      expect((await pair.pass('edited')).edited.code).toBe(code);
      const { text } = await pair.secret('apps', 'edited-token');
      expect([text.server, await pair.statusOf(text.token)]).toEqual([pair.east.server, 200]);
    }
    const relay = await startRelay(pair.east.server);
    onTestFinished(() => relay.close());
    const file = await pair.file('edited.yaml', { ...link, spec: { ...link.spec, server: relay.url } });
    expect(await pair.cli(['link', 'apply', '-f', file, '--remote-context', 'east'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('The link moves'),
    });
  });
}
