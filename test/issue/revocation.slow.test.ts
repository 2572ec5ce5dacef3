import { expect, test } from 'vitest';
import { useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { desk, succeeded } from './support.js';

describeNeeding(['controller-manager'], 'on a cluster that remembers a token for 10 s', () => {
  const cluster = useCluster({ controllerManager: true });

  test('an account is issued with other roles only once its revoked token is refused', async () => {
    const { cli, may, kubectl } = await desk(cluster);
    succeeded(await cli('issue sa bot --clusterrole edit --duration 8h --out old'));
    expect(await may('old', 'get secrets')).toBe(true);
    succeeded(await cli('issue revoke bot'));
    succeeded(await cli('issue sa bot --clusterrole view --duration 1h --out new'));
    expect((await kubectl('old', 'get pods')).stderr).toContain('logged in');
    expect([await may('new', 'get pods'), await may('new', 'get secrets')]).toEqual([true, false]);
    const [{ expiresAt }] = JSON.parse(succeeded(await cli('issue list -o json')).stdout).logins;
    expect(Math.round((Date.parse(expiresAt) - Date.now()) / 3_600_000)).toBe(1);
  });
});
