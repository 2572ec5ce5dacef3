import { expect, test } from 'vitest';
import { type Cluster, certificateUser, startFakeServer, unsignedJwt } from '../../../lab/index.js';
import { owned } from '../../support/fixtures.js';
import { commandsOf, createClinic, exec, problems, startReverseProxy, told } from '../clinic.js';

export function signCases(cluster: Cluster) {
  test('a JWT with no groups and no rights: the scope is named, and doctor fails', async () => {
    const clinic = await createClinic(cluster);
    const { token } = cluster.tokens.mint({ user: 'ungrouped', groups: [] });
    const issuer = await startReverseProxy(cluster, (request) => ({
      ...request,
      headers: { ...request.headers, authorization: `Bearer ${token}` },
    }));
    await clinic.script(
      'kubelogin',
      clinic.answer('v1beta1', { token: unsignedJwt({ iss: 'https://sso.test', aud: 'k8s' }, 600) }),
    );
    await clinic.write({
      cluster: issuer.cluster,
      ...exec('kubelogin', { args: ['get-token', '--oidc-issuer-url=https://sso.test', '--oidc-client-id=k8s'] }),
    });
    const report = await clinic.diagnose();
    expect(problems(report)).toEqual(['fail permission no-permissions']);
    expect(told(report, 'no-permissions')).toMatch(/scope groups is missing[^]*--oidc-extra-scope=groups/);
  });

  test('kube-vip/kube-vip#684: kubeadm:cluster-admins has no binding yet', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({
      user: certificateUser(await cluster.issueCertificate('kubernetes-admin', { groups: ['kubeadm:cluster-admins'] })),
    });
    const report = await clinic.diagnose();
    expect([report.ok, told(report, 'no-permissions')]).toEqual([false, expect.stringContaining('is not bound')]);
    await clinic.paste(
      commandsOf(report, 'no-permissions').map((line) =>
        line.replace('/etc/kubernetes/super-admin.conf', cluster.kubeconfig),
      ),
    );
    await expect.poll(() => clinic.kubectlWorks(), { timeout: 20_000 }).toBe(true);
  });

  test('oracle/oci-cli#506: the default profile signed, and the other is named but not tried', async () => {
    const clinic = await createClinic(cluster);
    await clinic.scratch.write('home/.oci/config', '[DEFAULT]\nuser=a\n[WORK]\nuser=b\n');
    await clinic.script(
      'oci',
      `if [ "$OCI_CLI_PROFILE" = WORK ]; then ${clinic.answer()}; else ${clinic.answer('v1beta1', { token: 'other' })}; fi`,
    );
    await clinic.write(exec('oci', { args: ['ce', 'cluster', 'generate-token'] }));
    const report = await clinic.diagnose();
    expect(told(report, 'unauthorized')).toMatch(/the profile "DEFAULT"[^]*not tried the others: "WORK"/);
    await clinic.paste([commandsOf(report, 'unauthorized')[0], 'kubectl get pods']);
  });

  test("rancher/rancher#30905: the path and the token are Rancher's", async () => {
    const clinic = await createClinic(cluster);
    const rancher = await owned(
      startFakeServer((_request, response) => response.writeHead(401).end('{"type":"error","status":"401"}')),
    );
    await clinic.write({
      cluster: { ...rancher.cluster, server: `${rancher.url}/k8s/clusters/c-y` },
      user: { token: 'kubeconfig-user-x.c-y:abcdef' },
    });
    expect(told(await clinic.diagnose(), 'unauthorized')).toMatch(
      /^Rancher refuses the token[^]*one of Rancher's\. [^]*kubeconfig from Rancher/,
    );
  });

  test('Azure/kubelogin#240: a snap cannot see the az that is on PATH', async () => {
    const clinic = await createClinic(cluster);
    await clinic.script('az', 'exit 0');
    const file = await clinic.script(
      'kubelogin',
      "echo 'Error: failed to get token: AzureCLICredential: Azure CLI not found on path' >&2; exit 1",
      'snap/bin',
    );
    await clinic.write(exec(file, { args: ['get-token', '--login=azurecli', '--server-id=a'] }));
    expect(told(await clinic.diagnose(), 'exec-failed')).toContain('it is a snap');
    expect((await clinic.scratch.cli(['whoami'])).stderr).toContain('It is a snap');
  });

  test("the usual GKE stanza ignores a job's key file, and kubecred's own login is only offered", async () => {
    const clinic = await createClinic(cluster);
    const said =
      'ERROR: (gcloud.config.config-helper) You do not currently have an active account selected. Please run: gcloud auth login';
    await clinic.script('gcloud', 'exit 1');
    await clinic.script('gke-gcloud-auth-plugin', `echo '${said}' >&2; exit 1`);
    await clinic.write(exec('gke-gcloud-auth-plugin'));
    const env = { GOOGLE_APPLICATION_CREDENTIALS: await clinic.scratch.write('key.json', '{}') };
    const report = await clinic.diagnose({ env });
    expect(told(report, 'exec-failed')).toMatch(
      /ignores GOOGLE_APPLICATION_CREDENTIALS[^]*- --use_application_default_credentials/,
    );
    expect(told(report, 'exec-stand-in')).toContain('"get-token","--gke"');
    expect((await clinic.doctor(['--fix', '--yes'], env)).stderr).toContain('nothing here that doctor can repair');
  });

  test('argoproj/argo-cd#5145: a pod has no token', async () => {
    const clinic = await createClinic();
    const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '1' };
    const report = await clinic.diagnose({ env, host: { serviceAccountDir: clinic.scratch.path('none') } });
    expect(told(report, 'kubeconfig-not-found')).toContain('automountServiceAccountToken');
  });

  test('a load balancer that ends TLS is named, and its CA is not advised for a client certificate', async () => {
    const clinic = await createClinic(cluster);
    const user = certificateUser(await cluster.issueCertificate('someone'));
    await clinic.write({ cluster: { server: (await startReverseProxy(cluster)).url }, user });
    expect(told(await clinic.diagnose(), 'tls-unknown-authority')).toMatch(/"nginx\/1.27"\) ends TLS[^]*not enough/);
  });

  test('a kubeconfig that was decoded without being encoded is not called text in another encoding', async () => {
    const clinic = await createClinic();
    await clinic.write(Buffer.from('apiVersion', 'base64'));
    expect(told(await clinic.diagnose(), 'kubeconfig-encoding')).toContain('never encoded');
  });

  test('brackets are for IPv6 only', async () => {
    const clinic = await createClinic();
    await clinic.write({ cluster: { server: 'https://[127.0.0.1]:1' } });
    expect(told(await clinic.diagnose(), 'server-invalid')).toContain('IPv6');
  });
}
