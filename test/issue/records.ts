import { expect, test } from 'vitest';
import { bodyOf, type Cluster, certificateUser, kubeconfigText, until } from '../../lab/index.js';
import { systemClock } from '../../src/core/host.js';
import { planBindings } from '../../src/kube/manifests.js';
import { issueServiceAccount } from '../../src/index.js';
import { namespace, role, yamlOf } from '../policy/support.js';
import { ROOT } from '../support/examples.js';
import { desk, failed, succeeded, view, words } from './support.js';

export function recordTests(cluster: Cluster) {
  const list = async (cli, flags = '') => JSON.parse(succeeded(await cli(`issue list -o json${flags}`)).stdout).logins;
  const entry = async (cli, name) => (await list(cli)).find((login) => login.name === name);

  test('an account that has edit is listed, keeps its roles, and is revoked', async () => {
    const { cli, may, scratch } = await desk(cluster);
    await cluster.apply([namespace('team')]);
    const first = succeeded(await cli('issue sa bot -n team --clusterrole edit --duration 8h --out old'));
    expect(first.stderr).not.toContain('also has');
    const line = 'issue serviceaccount bot -n team --clusterrole view --duration 1h';
    expect(failed(await cli(`${line} --out new --force`), 'roles-differ')).toContain('lose edit in team');
    const plain = 'issue serviceaccount bot -n team --duration 1h';
    expect(succeeded(await cli(`${plain} --out new`)).stderr).toContain('also has the ClusterRole "edit" in "team"');
    const { contexts } = await view(scratch, 'new');
    expect([...contexts.values()][0].extensions[0].extension.args).toEqual(words(plain).slice(1));

    const [login, ...others] = await list(cli, ' -n team');
    const roles = ['edit in team'];
    expect([login, others]).toMatchObject([{ name: 'bot', state: 'active', issuedBy: 'admin', roles }, []]);
    expect(Math.round((Date.parse(login.expiresAt) - Date.now()) / 3_600_000)).toBe(8);
    const table = succeeded(await cli('issue list')).stdout;
    expect(table).toMatch(/^ServiceAccount +team +bot +active +admin +\S+Z +\S+Z +edit in team$/m);

    expect(await may('old', 'get secrets')).toBe(true);
    expect(failed(await cli('issue revoke bot'), 'issued-not-found')).toContain('serviceaccount/bot -n team');
    expect(succeeded(await cli('issue revoke bot -n team --dry-run -v')).stderr).not.toMatch(/DELETE|PUT/);
    succeeded(
      await cluster.kubectl(words('create rolebinding all -n team --role x --group system:serviceaccounts:team')),
    );
    expect(succeeded(await cli('issue revoke bot -n team')).stderr).toContain('still give it: x in team');
    expect(await entry(cli, 'bot')).toMatchObject({ state: 'revoked', revoked: { by: 'admin' }, roles: ['x in team'] });
  });

  test('a later run does not widen an earlier token, unless --change-roles says so', async () => {
    const { cli, may } = await desk(cluster);
    succeeded(await cli('issue sa dash -n shop --clusterrole view --out old'));
    const wider = 'issue sa dash -n shop --clusterrole admin --duration 10m --out new';
    expect(failed(await cli(wider), 'roles-differ')).toContain('gain admin in shop');
    failed(await cli(`${wider} --clusterrole view --dry-run`), 'roles-differ');
    expect(await may('old', 'get secrets')).toBe(false);
    expect(succeeded(await cli(`${wider} --change-roles`)).stderr).toContain('gain admin in shop, and lose view');
    expect([await may('old', 'get secrets'), (await entry(cli, 'dash')).roles]).toEqual([true, ['admin in shop']]);
  });

  test('once its tokens have expired, an account gets the new roles alone, and a new Secret', async () => {
    const options = { kubeconfig: cluster.kubeconfig, name: 'lapsed', duration: 600_000 };
    await issueServiceAccount({ ...options, clusterRoles: ['edit'], host: { env: {} } });
    const host = { env: {}, clock: { ...systemClock, now: () => Date.now() + 700_000 } };
    const { created, warnings } = await issueServiceAccount({ ...options, clusterRoles: ['view'], host });
    expect(created.map(({ kind }) => kind)).toEqual(['RoleBinding', 'Secret']);
    expect(warnings.join()).toContain('loses edit in default');
    expect((await entry((await desk(cluster)).cli, 'lapsed')).roles).toEqual(['view in default']);
  });

  test('a certificate never gains the roles of a later login of its name, nor regains its own', async () => {
    const { cli, may } = await desk(cluster);
    const issue = async (role, out) =>
      succeeded(await cli(`issue user ann -n shop --clusterrole ${role} --out ${out}`));
    await issue('view', 'viewer');
    await issue('edit', 'revoked');
    expect([await may('viewer', 'get secrets'), await may('revoked', 'get secrets')]).toEqual([false, true]);
    expect((await entry(cli, 'ann')).roles).toEqual(['edit in shop', 'view in shop']);
    expect(succeeded(await cli('issue revoke ann')).stderr).not.toMatch(/in the groups|still give/);
    await issue('edit', 'again');
    const reads = (file) => may(file, 'get pods');
    expect([await reads('viewer'), await reads('revoked'), await reads('again')]).toEqual([false, false, true]);
  });

  test('a certificate that an earlier release bound by name is revoked, and stays so', async () => {
    const { cli, may, scratch } = await desk(cluster);
    const user = certificateUser(await cluster.issueCertificate('olga'));
    await scratch.write('old', kubeconfigText({ cluster: cluster.cluster, user, namespace: 'shop' }));
    await cluster.apply(planBindings({ kind: 'User', name: 'olga' }, 'shop', { clusterRoles: ['edit'] }));
    expect(await may('old', 'get secrets')).toBe(true);
    succeeded(await cli('issue revoke olga'));
    succeeded(await cli('issue user olga -n shop --clusterrole edit --out new'));
    expect([await may('old', 'get secrets'), await may('new', 'get secrets')]).toEqual([false, true]);
  });

  test("a new certificate gets no other role from an earlier release's binding, and is revoked with it", async () => {
    const { cli, may } = await desk(cluster);
    await cluster.apply(planBindings({ kind: 'User', name: 'nora' }, 'shop', { clusterRoles: ['edit'] }));
    for (const flags of ['--clusterrole view', '--group ops']) {
      const stderr = failed(await cli(`issue user nora -n shop ${flags}`), 'roles-differ');
      expect(stderr).toMatch(/would get edit in shop[^]*issue revoke user\/nora/);
    }
    const { stderr } = succeeded(await cli('issue user nora -n shop --clusterrole edit --out new'));
    expect(await may('new', 'get secrets')).toBe(true);
    for (const [, line] of stderr.matchAll(/^ {2}kubectl (delete .*)/gm)) succeeded(await cluster.kubectl(words(line)));
    await until(async () => !(await may('new', 'get secrets')));
  });

  test('a context that skips TLS verification passes that on only when asked', async () => {
    const { cli, scratch } = await desk(cluster);
    const unverified = { server: cluster.server, 'insecure-skip-tls-verify': true };
    await scratch.write('admin', kubeconfigText({ cluster: unverified, user: { token: cluster.staticTokens.admin } }));
    failed(await cli('issue user wary --kubeconfig admin'), 'server-unverified');
    const line = 'issue sa wary --kubeconfig admin';
    failed(await cli(line), 'server-unverified');
    const verified = succeeded(await cli(line, '--certificate-authority', cluster.ca.certFile));
    expect(verified.stdout).not.toContain('insecure');
    expect(succeeded(await cli(`${line} --insecure-skip-tls-verify`)).stdout).toContain('skip-tls-verify: true');
  });

  test('--rules creates and binds the roles of a file, and revoke deletes only those', async () => {
    const { cli, may, scratch } = await desk(cluster);
    const roles = [
      role('shop', { resources: ['services'], verbs: ['list'] }),
      role(undefined, { resources: ['nodes'], verbs: ['list'] }),
    ];
    await scratch.write('roles.yaml', yamlOf(...roles));
    const line = 'issue sa ruled --rules roles.yaml --clusterrole view --out config';
    succeeded(await cli(line));
    const asks = ['get services -n shop', 'get nodes', 'get pods -n shop'];
    expect(await Promise.all(asks.map((ask) => may('config', ask)))).toEqual([true, true, false]);
    expect(succeeded(await cli(line)).stderr).not.toContain('Created');

    const name = /ClusterRole "(kubecred-ruled[^"]*)"/.exec(succeeded(await cli(line)).stderr)[1];
    const wider = { rules: [{ apiGroups: [''], resources: ['nodes', 'secrets'], verbs: ['list'] }] };
    await bodyOf(cluster.request('PATCH', `/apis/rbac.authorization.k8s.io/v1/clusterroles/${name}`, wider));
    failed(await cli(line), 'object-mismatch');
    const deleted = succeeded(await cli('issue revoke ruled')).stderr.match(/(?<=^Deleted )\w+/gm);
    expect(deleted.sort()).toEqual(words('ClusterRole ClusterRoleBinding Role RoleBinding RoleBinding Secret'));
  });

  test('a user loses the bindings, and the report says that the certificate stays valid', async () => {
    const { cli, may } = await desk(cluster);
    succeeded(await cli('issue user twin --group ops -n shop --clusterrole view --out config'));
    succeeded(await cli('issue sa twin'));
    expect(failed(await cli('issue revoke twin'), 'usage')).toContain('revoke user/twin');
    const { stderr } = succeeded(await cli('issue revoke user/twin'));
    expect(stderr).toMatch(/cannot be revoked. It can log in until 2.*Z, in the groups "ops"/);
    await until(async () => !(await may('config', 'get pods')));
    const states = (await list(cli)).filter(({ name }) => name === 'twin').map(({ state }) => state);
    expect(states).toEqual(['active', 'unbound']);
  });

  test('a revoked user is active again after a run in another namespace', async () => {
    const { cli } = await desk(cluster);
    succeeded(await cli('issue user mover -n shop --clusterrole view'));
    succeeded(await cli('issue revoke mover'));
    succeeded(await cli('issue user mover -n default --group ops'));
    const { state, revoked } = await entry(cli, 'mover');
    expect([state, revoked]).toEqual(['active', undefined]);
  });

  test('a record of format 1 is listed, and so is a login that has no record', async () => {
    const { cli } = await desk(cluster);
    succeeded(await cluster.kubectl(words('create -f', `${ROOT}test/issue/fixtures/record-v1.yaml`)));
    const options = { kubeconfig: cluster.kubeconfig, host: { env: {} }, name: 'early', dryRun: true };
    await cluster.apply((await issueServiceAccount(options)).objects);
    expect(await entry(cli, 'dora')).toMatchObject({ state: 'expired', issuedAt: '2020-01-01T00:00:00.000Z' });
    expect(await entry(cli, 'early')).toMatchObject({ state: 'unknown' });
    expect(succeeded(await cli('issue revoke early')).stderr).toContain('Deleted Secret');
    failed(await cli('issue list --as nobody'), 'forbidden');
  });
}
