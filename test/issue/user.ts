import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { type Cluster, grant } from '../../lab/index.js';
import { desk, failed, modeOf, read, succeeded, view } from './support.js';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';

export async function pendingRequests(cluster: Cluster) {
  return (await cluster.request('GET', REQUESTS)).body.items;
}

export function userTests(cluster: Cluster) {
  test('the cluster signs for the user and groups asked for, who can do only what was granted', async () => {
    const { cli, whoami, may, scratch } = await desk(cluster);
    const name = 'Zoë "z" O\'Neil, #1+/=';
    const line = 'issue user --group dev --group no --clusterrole view -n shop --duration 1h --out config';
    const { stderr } = succeeded(await cli(line, name));
    const { username, groups } = await whoami('config');
    const own = expect.stringMatching(/^kubecred:login:/);
    expect([username, groups.sort()]).toEqual([name, ['dev', own, 'no', 'system:authenticated']]);
    expect([await may('config', 'get pods'), await may('config', 'get pods -n default')]).toEqual([true, false]);
    expect(stderr).toMatch(/Lifetime granted: 1h\..*cannot be revoked/s);

    const [user] = (await view(scratch, 'config')).users.values();
    const left = Date.parse(new X509Certificate(atob(user['client-certificate-data'])).validTo) - Date.now();
    expect(Math.round(left / 600_000)).toBe(6);
    expect(succeeded(await cli(line, name)).stderr).toContain('Reused RoleBinding');
    expect(await pendingRequests(cluster)).toEqual([]);
  });

  test("--merge adds the user to the administrator's kubeconfig, which still works", async () => {
    const { cli, scratch, whoami, kubectl } = await desk(cluster);
    await scratch.write('config', read(cluster.kubeconfig));
    succeeded(await cli('issue user carol --kubeconfig config --merge'));
    expect((await whoami('config')).username).toBe('admin');
    expect((await kubectl('config', 'auth whoami --context carol@lab')).stdout).toContain('carol');
  });

  test('a dry run prints the request and the binding, and sends neither', async () => {
    const { cli } = await desk(cluster);
    const { stdout, stderr } = succeeded(await cli('issue user dry --clusterrole view --dry-run -v'));
    expect(stdout.match(/^kind: .*/gm)).toEqual(['kind: CertificateSigningRequest', 'kind: RoleBinding']);
    expect(stderr).not.toContain('POST');
  });

  test('system:masters is refused, with the way to an administrator that can be demoted', async () => {
    const { cli } = await desk(cluster);
    expect(failed(await cli('issue user root --group system:masters'), 'forbidden')).toContain('cluster-admin');
  });

  test('without the right to approve, the error names that right and the request left behind', async () => {
    const { cli } = await desk(cluster);
    const rule = { verbs: ['create'], apiGroups: ['certificates.k8s.io'], resources: ['certificatesigningrequests'] };
    await cluster.apply(grant('asker', [rule]));
    const stderr = failed(await cli('issue user eve --as asker'), 'forbidden');
    const [{ metadata }] = await pendingRequests(cluster);
    await cluster.request('DELETE', REQUESTS);
    expect(stderr).toContain(`Already created: CertificateSigningRequest "${metadata.name}"`);
    expect(stderr).toContain('"approve" on the signer');
  });

  test("kubelet-client writes a login for kubelets' API and little else, and only over its own files", async () => {
    const { cli, scratch, may } = await desk(cluster);
    const [cert, key, ca] = [
      'apiserver-kubelet-client.crt',
      'apiserver-kubelet-client.key',
      'kubelet-client-ca.crt',
    ].map((name) => scratch.path('pki', name));
    await scratch.write(key, 'a key of my own');
    failed(await cli('issue kubelet-client --out pki'), 'file-exists');
    succeeded(await cli('issue kubelet-client --out pki --force'));
    expect(succeeded(await cli('issue kubelet-client --out pki')).stdout).toContain(`--kubelet-client-key=${key}`);
    expect([cert, key, ca].map(modeOf)).toEqual([0o600, 0o600, 0o600]);
    const login = `--certificate-authority ${ca} --client-certificate ${cert} --client-key ${key}`;
    expect(succeeded(await cli(`new --server ${cluster.server} ${login} --out config`)).stderr).not.toContain(
      'embedded',
    );
    expect([await may('config', 'get nodes'), await may('config', 'get pods')]).toEqual([true, false]);
  });
}
