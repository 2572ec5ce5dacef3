// Access ends when it should, and nothing of the user's is lost on the way.
import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { bodyOf, startRelay, stdoutOf, until } from '../../../lab/index.js';
import { findOrphans, loadInventory } from '../../../src/link/admin/orphans.js';
import { hasChanges } from '../../../src/link/admin/plan.js';
import { loadReported } from '../../../src/link/reported.js';
import { owned } from '../../support/fixtures.js';
import { applyObjects, DAY, inventory, linkPath, namespaceOf, type Pair, secretPath } from '../pair.js';
import { answering, listed } from './declared.js';

const RBAC = 'rbac.authorization.k8s.io/v1';
const LINKS = '/apis/kubecred.dev/v1alpha1';

/** A binding that the user made, which lets the worker list the pods of kube-system. */
export function bindOwnRole(pair: Pair, name: string, worker: string) {
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'pod-reader' };
  const subjects = [
    { kind: 'ServiceAccount', name: worker, namespace: 'apps' },
    { kind: 'User', name: 'colleague' },
  ];
  return applyObjects(pair.east, [
    { apiVersion: RBAC, kind: 'RoleBinding', metadata: { name, namespace: 'kube-system' }, roleRef, subjects },
  ]);
}

export function accessCases(pair: Pair) {
  const tokenIn = async (name: string) => (await pair.secret('apps', name)).token;
  const consumers = [{ for: 'token', namespace: 'apps', rights: [{ clusterRole: 'pod-reader' }] }];

  it('rotate ends the unbound tokens that the renewer, or a worker with edit, has minted', async () => {
    const editor = [{ for: 'token', namespace: 'apps', rights: [{ clusterRole: 'edit' }] }];
    const { link } = await pair.apply(pair.manifest('unbound', 'unbound', editor, { admissionPolicy: false }));
    const path = `/api/v1/namespaces/apps/serviceaccounts/${link.worker.name}/token`;
    const mint = async (token: string) =>
      (await bodyOf(pair.east.request('POST', path, { spec: {} }, { token }))).status.token;
    const tokens = [await mint(link.token.reveal()), await mint(await tokenIn('unbound-token'))];
    const statuses = () => Promise.all(tokens.map((token) => pair.statusOf(pair.uncached(token))));
    expect(await statuses()).toEqual([200, 200]);
    const { plan } = await pair.rekey('unbound', 'unbound', false);
    await expect.poll(statuses).toEqual([401, 401]);
    expect([plan.hasPolicy, await pair.statusOf(await tokenIn('unbound-token'))]).toEqual([false, 200]);
  });

  it("rotate names a user's own binding of the worker, asks, and then moves it to the new one", async () => {
    const { link } = await pair.add('bound', 'bound');
    await bindOwnRole(pair, 'mine', link.worker.name);
    const before = await inventory(pair.east);
    const rotate = (...more: string[]) =>
      pair.cli(['link', 'rotate', 'bound', '--controller-namespace', 'bound', ...more]);
    expect(await rotate()).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('RoleBinding "mine" in "kube-system"'),
    });
    expect(await inventory(pair.east)).toEqual(before);
    await stdoutOf(rotate('--yes'));
    expect(await pair.statusOf(await tokenIn('bound-kubeconfig'), 'kube-system')).toBe(200);
    const { subjects } = await bodyOf(
      pair.east.request('GET', `/apis/${RBAC}/namespaces/kube-system/rolebindings/mine`),
    );
    expect(subjects.map(({ name }) => name)).toEqual(['colleague', expect.stringContaining(`${link.worker.name}-`)]);
  });

  it("asks before it deletes a worker that has a user's own binding, also if the record is lost", async () => {
    const { link } = await pair.apply(pair.manifest('dropped', 'dropped', consumers));
    await bindOwnRole(pair, 'dropped', link.worker.name);
    await bodyOf(pair.hub.request('DELETE', secretPath('dropped', 'dropped')));
    const { plan } = await pair.apply(pair.manifest('dropped', 'dropped', [{ ...consumers[0], for: 'kubeconfig' }]));
    expect(plan.questions).toEqual([expect.stringMatching(/RoleBinding "dropped".*lose its effect/)]);
  });

  it('lets Argo CD list and watch every kind, says so, and gives it no nodes/proxy', async () => {
    const flags =
      '--remote-context east --for argocd -n apps --clusterrole edit --cluster-wide --controller-namespace least';
    expect(await stdoutOf(pair.cli(['link', 'add', 'least', ...flags.split(' ')]))).toContain(
      '(list and watch every kind)',
    );
    const token = await tokenIn('cluster-least');
    const statusOf = async (path: string) => (await pair.east.request('GET', path, undefined, { token })).status;
    expect([await statusOf('/api/v1/podtemplates'), await statusOf('/api/v1/nodes/none/proxy/pods')]).toEqual([
      200, 403,
    ]);
    expect((await listed(pair, 'least')).targets[0].rights).toMatchObject([
      { name: 'edit' },
      { allows: 'list and watch every kind' },
    ]);
  });

  it("asks before a format 1 link's conversion narrows Argo CD to the namespaces of its rights", async () => {
    const { link } = await pair.add('scoped', 'scoped', { consumers: ['argocd'] });
    const { id, server, certificateAuthority, renewer, worker, handle } = link;
    const grants = { roles: [], clusterRoles: ['pod-reader'], clusterWideRoles: [] };
    const targets = [{ consumer: 'argocd', namespace: 'apps', name: 'cluster-scoped', seconds: DAY }];
    const fields = {
      id,
      server,
      certificateAuthority,
      renewer,
      worker: { ...worker, dedicated: true },
      handle,
      grants,
      targets,
    };
    await pair.patch('scoped', 'scoped', { stringData: { 'link.json': JSON.stringify({ version: 1, ...fields }) } });
    await pair.patch('apps', 'cluster-scoped', { stringData: { namespaces: 'apps,shop' } });
    const { plan } = await pair.apply(pair.manifest('scoped', 'scoped', [{ ...consumers[0], for: 'argocd' }]));
    expect(plan.questions).toEqual([expect.stringContaining('limited to apps, in place of apps,shop')]);
  });

  it.each(['k8ssandra', 'k8ssandra-mounted'])('is not healthy without the ClientConfig of %s', async (name) => {
    const kubeconfig = await pair.deploy(name);
    await pair.add(name, name, { consumers: [name] });
    const pass = () => pair.scratch.cli(['controller', '--once', '-n', name, '--kubeconfig', kubeconfig]);
    await bodyOf(pair.hub.request('DELETE', `/apis/config.k8ssandra.io/v1beta1/namespaces/apps/clientconfigs/${name}`));
    expect(await pass()).toMatchObject({ code: 1, stderr: expect.stringMatching(/link-target-missing.*ClientConfig/) });
    expect((await listed(pair, name)).code).toBe('link-target-missing');
    await pair.rekey(name, name, true);
    expect((await listed(pair, name)).health).toBe('healthy');
  });

  it("prints no Namespace among the controller's manifests, and how to keep it from a prune", async () => {
    const text = await stdoutOf(pair.cli(['controller', 'manifests', '--controller-namespace', 'platform']));
    const kinds = parseAllDocuments(text).map((document) => document.toJS().kind);
    expect(kinds).toEqual(['CustomResourceDefinition', 'ServiceAccount', 'Role', 'RoleBinding', 'Deployment']);
    await applyObjects(pair.hub, [namespaceOf('platform')]);
    await stdoutOf(pair.hub.kubectl(/^# {3}kubectl (.*)/m.exec(text)[1].split(' ')));
    expect((await bodyOf(pair.hub.request('GET', '/api/v1/namespaces/platform'))).metadata.annotations).toEqual({
      'argocd.argoproj.io/sync-options': 'Prune=false',
      'kustomize.toolkit.fluxcd.io/prune': 'disabled',
    });
  });

  it('writes nothing to a cluster that is not the one at the address of the Link', async () => {
    const admin = [{ for: 'token', namespace: 'apps', rights: [{ clusterRole: 'cluster-admin', clusterWide: true }] }];
    const withCa = (ca: string) => pair.manifest('wrong', 'wrong', admin, { certificateAuthorityData: btoa(ca) });
    const before = await inventory(pair.hub);
    for (const [link, ...more] of [
      [withCa(pair.east.ca.cert)],
      [withCa(pair.east.ca.cert), '--no-verify-address'],
      // As where one CA signs for many clusters.
      [withCa(pair.east.ca.cert + pair.hub.ca.cert)],
    ]) {
      const file = await pair.file('wrong.yaml', link);
      const { code, stderr } = await pair.cli([
        'link',
        'apply',
        '-f',
        file,
        '--yes',
        '--remote-context',
        'hub',
        ...more,
      ]);
      expect([code, stderr]).toEqual([1, expect.stringContaining('[link-wrong-cluster]')]);
    }
    expect(await inventory(pair.hub)).toEqual(before);
  });

  it('takes no link for an orphan because it is not allowed to list it', async () => {
    const { link } = await pair.add('unseen', 'unseen');
    const refusing = (access, prefix: string) => answering(access, prefix, 403, { kind: 'Status', code: 403 });
    const local = refusing(pair.admins.controlPlane, `${LINKS}/links`);
    await expect(loadInventory(refusing(local, `${LINKS}/namespaces`), 'unseen')).rejects.toMatchObject({
      code: 'forbidden',
    });
    const orphans = await findOrphans(await loadInventory(local, 'default'), pair.admins.remote);
    expect(orphans.map(({ id }) => id)).not.toContain(link.id);
  });

  it('names a missing CRD before anything is written', async () => {
    const controlPlane = answering(pair.admins.controlPlane, LINKS, 404, {});
    const missing = { code: 'link-crd-missing', fix: expect.stringContaining('controller manifests') };
    await expect(pair.add('bare', 'bare', {}, { ...pair.admins, controlPlane })).rejects.toMatchObject(missing);
    await expect(pair.pass('bare', {}, controlPlane)).rejects.toMatchObject(missing);
    expect((await inventory(pair.east)).filter((line) => line.includes('bare'))).toEqual([]);
  });

  it.each([
    [{}],
    [{ role: 'a', clusterRole: 'b' }],
    [{ role: 'a', clusterWide: true }],
    [{ clusterRole: 'a', clusterWide: true, namespaces: ['a'] }],
  ])('has a CRD that refuses the right %j', async (right) => {
    const link = pair.manifest('default', 'contrary', [{ for: 'token', namespace: 'apps', rights: [right] }]);
    expect((await pair.hub.request('POST', `${linkPath('default')}?dryRun=All`, link)).status).toBe(422);
  });

  it("passes a Link's labels on, removes those that left the file, and keeps those of others", async () => {
    const labelled = (labels: object | null, annotations: object | null) => {
      const link = pair.manifest('labels', 'labels', consumers);
      return { ...link, metadata: { ...link.metadata, labels, annotations } };
    };
    const tracking = { 'app.kubernetes.io/instance': 'fleet' };
    await pair.apply(labelled({ env: 'prod', ...tracking }, { note: 'a' }));
    const { labels } = (await pair.secret('apps', 'labels-token')).metadata;
    expect([labels.env, labels['app.kubernetes.io/instance']]).toEqual(['prod', undefined]);
    await stdoutOf(pair.hub.kubectl(['label', 'link', 'labels', '-n', 'labels', 'team=db']));
    await pair.rekey('labels', 'labels', false);
    expect((await pair.secret('apps', 'labels-token')).metadata.labels).toEqual(labels);

    await pair.apply(labelled(null, null));
    const { metadata } = await bodyOf(pair.hub.request('GET', linkPath('labels', 'labels')));
    expect([metadata.labels, metadata.annotations]).toEqual([{ team: 'db' }, undefined]);
    for (const secret of [
      ['apps', 'labels-token'],
      ['labels', 'labels'],
    ]) {
      expect((await pair.secret(...secret)).metadata.labels).not.toHaveProperty('env');
    }
    expect(hasChanges((await pair.apply(labelled(null, null))).plan)).toBe(false);
  });

  it('does not pass an old status on as current', async () => {
    await pair.add('silent', 'silent');
    const { controlPlane } = pair.admins;
    const { host } = controlPlane.session;
    const later = {
      session: { ...controlPlane.session, host: { ...host, clock: { now: () => Date.now() + 2 * DAY * 1000 } } },
    };
    const codeAt = async (access) => (await loadReported(access, 'silent'))[0].code;
    expect([await codeAt(controlPlane), await codeAt(later)]).toEqual([undefined, 'link-unreported']);
    await bodyOf(pair.hub.request('PATCH', linkPath('silent', 'silent'), { spec: { renewer: 'rolling' } }));
    expect(await codeAt(controlPlane)).toBe('link-unreported');
  });

  it('runs a fleet from CI: drift, a private address, and pruning by label down to the last link', {
    timeout: 120_000,
  }, async () => {
    const relay = await owned(startRelay(pair.east.server));
    const link = (name: string, env: string, spec = {}) => {
      const flux = [{ for: 'flux', namespace: 'fleet-apps', rights: [{ clusterRole: 'view' }] }];
      return { ...pair.manifest('fleet', name, flux, spec), metadata: { name, labels: { env } } };
    };
    // No context is at this address, and one is called east.
    const file = await pair.file('fleet.yaml', link('east', 'prod', { server: relay.url }));
    const apply = (...more: string[]) =>
      pair.cli(['link', 'apply', '-f', file, '--controller-namespace', 'fleet', ...more]);
    const drifted = await apply('--dry-run', '--exit-code', '-o', 'json');
    expect([drifted.code, JSON.parse(drifted.stdout)]).toMatchObject([
      3,
      {
        drift: true,
        complete: true,
        links: [
          {
            name: 'east',
            action: 'create',
            remote: expect.arrayContaining([expect.objectContaining({ kind: 'RoleBinding' })]),
          },
        ],
      },
    ]);
    expect(await apply()).toMatchObject({ code: 0, stderr: expect.stringContaining('Flux can apply nothing') });
    expect(await apply('--dry-run', '--exit-code')).toMatchObject({
      code: 0,
      stderr: expect.not.stringContaining('Flux'),
    });

    for (const other of [link('staging', 'test'), link('gone', 'prod', { server: relay.url })]) {
      await pair.apply({ ...other, metadata: { ...other.metadata, namespace: 'fleet' } });
    }
    const token = (await pair.secret('fleet-apps', 'east-flux')).token;
    const names = async () => (await loadReported(pair.admins.controlPlane, 'fleet')).map(({ name }) => name);
    await pair.file('fleet.yaml');
    expect([(await apply('--prune', '--yes', '-l', 'env=prod')).code, await names()]).toEqual([1, ['gone', 'staging']]);
    await until(async () => (await pair.statusOf(pair.uncached(token))) === 401);
    expect(await apply('--prune', '--yes', '--keep-remote')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/remote of gone is skipped[^]*Nothing is revoked/),
    });
    expect([await names(), (await inventory(pair.east)).filter((line) => line.includes('staging'))]).toEqual([[], []]);
  });
}
