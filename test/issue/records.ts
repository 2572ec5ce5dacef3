import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { bodyOf, type Cluster, until } from '../../lab/index.js';
import { issueServiceAccount } from '../../src/index.js';
import { parseJwt } from '../../src/pki/jwt.js';
import { namespace, role, yamlOf } from '../policy/support.js';
import { ROOT } from '../support/examples.js';
import { desk, failed, succeeded, view, words } from './support.js';

export function recordTests(cluster: Cluster) {
  const list = async (cli, flags = '') => JSON.parse(succeeded(await cli(`issue list -o json${flags}`)).stdout).logins;
  const entry = async (cli, name) => (await list(cli)).find((login) => login.name === name);

  test('an account that has edit is reported, listed, revoked, and then issued with view alone', async () => {
    const { cli, may, scratch } = await desk(cluster);
    await cluster.apply([namespace('team')]);
    const first = succeeded(await cli('issue sa bot -n team --clusterrole edit --duration 8h --out old'));
    expect(first.stderr).not.toContain('also has');
    const line = 'issue serviceaccount bot -n team --clusterrole view --duration 1h';
    const { stderr } = succeeded(await cli(`${line} --out new`));
    expect(stderr).toContain('also has the ClusterRole "edit" in "team"');
    const { contexts, users } = await view(scratch, 'new');
    expect([...contexts.values()][0].extensions[0].extension.args).toEqual(words(line).slice(1));

    const [login, ...others] = await list(cli, ' -n team');
    const roles = ['edit in team', 'view in team'];
    expect([login, others]).toMatchObject([{ name: 'bot', state: 'active', issuedBy: 'admin', roles }, []]);
    expect(Math.round((Date.parse(login.expiresAt) - Date.now()) / 3_600_000)).toBe(8);
    const table = succeeded(await cli('issue list')).stdout;
    expect(table).toMatch(/^ServiceAccount +team +bot +active +admin +\S+Z +\S+Z +edit in team, view in team$/m);

    expect(failed(await cli('issue revoke bot'), 'issued-not-found')).toContain('serviceaccount/bot -n team');
    expect(succeeded(await cli('issue revoke bot -n team --dry-run -v')).stderr).not.toMatch(/DELETE|PUT/);
    succeeded(
      await cluster.kubectl(words('create rolebinding all -n team --role x --group system:serviceaccounts:team')),
    );
    expect(succeeded(await cli('issue revoke bot -n team')).stderr).toContain('still give it: x in team');
    const [{ token }] = users.values();
    await until(async () => {
      const spec = { token, audiences: [...parseJwt(token).aud, randomUUID()] };
      const review = await bodyOf(cluster.request('POST', '/apis/authentication.k8s.io/v1/tokenreviews', { spec }));
      return !review.status.authenticated;
    });
    expect(await entry(cli, 'bot')).toMatchObject({ state: 'revoked', revoked: { by: 'admin' }, roles: ['x in team'] });

    succeeded(await cli(`${line} --out new`));
    expect([await may('new', 'get pods'), await may('new', 'get secrets')]).toEqual([true, false]);
    expect(Math.round((Date.parse((await entry(cli, 'bot')).expiresAt) - Date.now()) / 3_600_000)).toBe(1);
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
