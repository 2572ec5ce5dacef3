import { expect, it } from 'vitest';
import { bodyOf, CLI, freePort, stdoutOf, until } from '../../../lab/index.js';
import { removeLink } from '../../../src/link/admin/remove.js';
import type { LinkRecord } from '../../../src/link/record.js';
import { applyObjects, DAY, inventory, type Pair, secretPath } from '../pair.js';

const accountPath = ({ namespace, name = '' }) => `/api/v1/namespaces/${namespace}/serviceaccounts/${name}`;
const bindingsPath = '/apis/rbac.authorization.k8s.io/v1/namespaces/apps/rolebindings';

export function lifeCases(pair: Pair) {
  const remove = (path: string) => bodyOf(pair.east.request('DELETE', path));
  const recreate = async (collection: string, name: string) => {
    await remove(collection + name);
    await bodyOf(pair.east.request('POST', collection, { metadata: { name } }));
  };
  const untilRefused = (token: string) => until(async () => (await pair.statusOf(token)) === 401, { intervalMs: 500 });

  const REVOCATIONS: [name: string, code: string, revoke: (link: LinkRecord) => Promise<unknown>][] = [
    ['handle-deleted', 'link-handle-gone', ({ handle }) => remove(secretPath('apps', handle.name))],
    ['handle-recreated', 'link-handle-gone', ({ handle }) => recreate(secretPath('apps'), handle.name)],
    ['worker-deleted', 'link-account-gone', ({ worker }) => remove(accountPath(worker))],
    [
      'worker-recreated',
      'link-account-gone',
      ({ worker }) => recreate(accountPath({ namespace: 'apps' }), worker.name),
    ],
    ['binding-deleted', 'link-renewer-forbidden', ({ renewer }) => remove(`${bindingsPath}/${renewer.name}`)],
    [
      'anchor-deleted',
      'link-renewer-rejected',
      ({ renewer, token }) =>
        remove(secretPath(renewer.namespace, renewer.name)).then(() => untilRefused(token.reveal())),
    ],
  ];

  it.each(REVOCATIONS)(
    '%s stops the link with %s until it is repaired, with new credentials',
    async (name, code, revoke) => {
      const { link } = await pair.add(name, name);
      await revoke(link);
      const due = await pair.age('apps', `${name}-kubeconfig`, 0.6 * DAY);
      const report = await until(async () => (await pair.pass(name))[name].code && (await pair.pass(name))[name]);
      expect(report).toMatchObject({ health: 'revoked', code, fix: expect.stringContaining(`link repair ${name}`) });
      await expect(pair.add(name, name)).rejects.toMatchObject({ code });
      await expect(pair.rekey(name, name, false)).rejects.toMatchObject({ code });
      expect((await pair.secret('apps', `${name}-kubeconfig`)).token).toBe(due);

      await pair.rekey(name, name, true);
      expect((await pair.pass(name))[name].health).toBe('healthy');
      expect(await pair.statusOf((await pair.secret('apps', `${name}-kubeconfig`)).token)).toBe(200);
      const old = await pair.east.request(
        'POST',
        `${accountPath(link.worker)}/token`,
        { spec: {} },
        { token: link.token.reveal() },
      );
      expect(old.status).toBeOneOf([401, 403]);
    },
  );

  it('list names a revocation, and repair restores a deleted target and a wiped renewer', async () => {
    const where = ['--controller-namespace', 'listed'];
    const { link } = await pair.add('listed', 'listed');
    await remove(secretPath('apps', link.handle.name));
    await pair.age('apps', 'listed-kubeconfig', 2 * DAY);
    expect(await stdoutOf(pair.cli(['link', 'list', ...where]))).toMatch(
      /ago +due +revoked +the handle .*\[link-handle-gone\]/,
    );
    expect(await pair.cli(['link', 'renew', 'listed', ...where])).toMatchObject({ code: 1, stdout: '' });
    await bodyOf(pair.hub.request('DELETE', secretPath('apps', 'listed-kubeconfig')));
    await pair.patch('listed', 'listed', { data: { token: null } });
    expect(await stdoutOf(pair.cli(['link', 'repair', 'listed', ...where]))).toContain('Link listed is repaired');
    expect(await pair.statusOf((await pair.secret('apps', 'listed-kubeconfig')).token)).toBe(200);
  });

  it('renew replaces a fresh token, and rotate, finding the remote behind a gateway, revokes the old credentials', async () => {
    const where = ['--controller-namespace', 'rotated'];
    const { link } = await pair.add('rotated', 'rotated');
    const current = async () => (await pair.secret('apps', 'rotated-kubeconfig')).token;
    const first = await current();
    await stdoutOf(pair.cli(['link', 'renew', 'rotated', ...where]));
    const second = await current();
    expect(second).not.toBe(first);
    await stdoutOf(
      pair.cli(['run', '--all-contexts', '--', process.execPath, CLI, 'link', 'rotate', 'rotated', ...where]),
    );
    await Promise.all([first, second, link.token.reveal()].map(untilRefused));
    expect(await pair.statusOf(await current())).toBe(200);
  });

  it('rotate does not give back a role that was taken away, and repair does', async () => {
    const { link } = await pair.add('stripped', 'stripped');
    await remove(`${bindingsPath}?labelSelector=kubecred/link-id=${link.id},!kubecred/generation`);
    const statusAfter = async (repair: boolean) => {
      await pair.rekey('stripped', 'stripped', repair);
      return pair.statusOf((await pair.secret('apps', 'stripped-kubeconfig')).token);
    };
    expect([await statusAfter(false), await statusAfter(true)]).toEqual([403, 200]);
  });

  it('repair moves a link to a rebuilt cluster only when given its address, and says what stays behind', async () => {
    await pair.add('moved', 'moved', { clusterRoles: [], renewer: 'rolling', remoteNamespace: 'moved-workers' });
    await pair.editRecord('moved', 'moved', {
      server: `https://127.0.0.1:${await freePort()}`,
      clusterUid: 'of-the-old-cluster',
    });
    const repair = (...more: string[]) =>
      pair.cli(['link', 'repair', 'moved', '--controller-namespace', 'moved', '--remote-context', 'east', ...more]);
    expect((await repair()).stderr).toContain('[link-wrong-cluster]');
    expect(await repair('--advertise-server', pair.east.server, '--yes')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('another cluster than before'),
    });
    expect((await pair.pass('moved')).moved).toMatchObject({ health: 'healthy', server: pair.east.server });
  });

  it('remove asks first, refuses the wrong cluster, and then revokes and deletes everything', async () => {
    const { link } = await pair.add('removed', 'removed', {
      consumers: ['k8ssandra'],
      renewer: 'rolling',
      admissionPolicy: true,
      clusterWide: true,
    });
    const { token } = await pair.secret('apps', 'removed-config');
    const run = (...more: string[]) =>
      pair.cli(['link', 'remove', 'removed', '--controller-namespace', 'removed', ...more]);
    expect(await run()).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
    expect(await run('--yes', '--remote-context', 'hub')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('[link-wrong-cluster]'),
    });
    expect(await pair.statusOf(token)).toBe(200);
    expect(await run('--yes')).toMatchObject({ code: 0 });
    expect(await inventory(pair.east, `kubecred/link-id=${link.id}`)).toEqual([]);
    expect(await inventory(pair.hub, 'kubecred/link-name=removed')).toEqual([]);
    expect(
      (await pair.hub.request('GET', '/apis/config.k8ssandra.io/v1beta1/namespaces/apps/clientconfigs/removed')).status,
    ).toBe(404);
    await Promise.all([token, link.token.reveal()].map(untilRefused));
    expect(await run('--yes')).toMatchObject({ code: 1, stderr: expect.stringContaining('[link-not-found]') });
  });

  it('remove spares an account that existed, and names its tokens that never expire', async () => {
    const annotations = { 'kubernetes.io/service-account.name': 'operator' };
    await applyObjects(pair.east, [
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'operator', namespace: 'apps' } },
      {
        apiVersion: 'v1',
        kind: 'Secret',
        type: 'kubernetes.io/service-account-token',
        metadata: { name: 'forever', namespace: 'apps', annotations },
      },
    ]);
    await pair.add('shared', 'first', { serviceAccount: 'operator' });
    await pair.add('shared', 'second', { serviceAccount: 'operator' });
    const { controlPlane, remote } = pair.admins;
    const removal = await pair.removal('shared', 'first');
    expect(removal.warnings).toEqual([expect.stringContaining('"forever"')]);
    await removeLink(controlPlane, remote, removal);
    expect(await pair.statusOf((await pair.secret('apps', 'second-kubeconfig')).token)).toBe(200);
    expect((await pair.east.request('GET', accountPath({ namespace: 'apps', name: 'operator' }))).status).toBe(200);
  });

  it('remove revokes a link whose record is malformed', async () => {
    const { link } = await pair.add('damaged', 'damaged');
    await pair.patch('damaged', 'damaged', { stringData: { 'link.json': '{' } });
    await stdoutOf(
      pair.cli(['link', 'remove', 'damaged', '--controller-namespace', 'damaged', '--remote-context', 'east', '--yes']),
    );
    expect(await inventory(pair.east, `kubecred/link-id=${link.id}`)).toEqual([]);
  });

  it('holds a renewer to bound tokens for the API server, by default', async () => {
    const { link } = await pair.add('policed', 'policed', { renewer: 'rolling' });
    const boundObjectRef = { apiVersion: 'v1', kind: 'Secret', name: link.handle.name };
    const mint = async (account, spec) =>
      (await pair.east.request('POST', `${accountPath(account)}/token`, { spec }, { token: link.token.reveal() }))
        .status;
    await until(async () => (await mint(link.worker, {})) === 422, { intervalMs: 250 });
    expect(await mint(link.renewer, {})).toBe(422);
    expect(await mint(link.worker, { boundObjectRef, audiences: ['vault'] })).toBe(422);
    expect(await mint(link.worker, { boundObjectRef, expirationSeconds: 365 * DAY })).toBe(422);
    expect(await pair.cli(['link', 'renew', 'policed', '--controller-namespace', 'policed'])).toMatchObject({
      code: 0,
    });
  });
}
