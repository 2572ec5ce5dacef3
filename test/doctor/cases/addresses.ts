import { expect, test } from 'vitest';
import {
  type Cluster,
  freePort,
  startFakeServer,
  startHttpProxy,
  startHttpServer,
  startRelay,
  startSilentListener,
} from '../../../lab/index.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
import { owned } from '../../support/fixtures.js';
import { commandsOf, createClinic, inDays, ownAddress, resolver, startReverseProxy, told } from '../clinic.js';

const serverOf = async (authorityName, certificate = {}, options = {}) => {
  const authority = await createAuthority({ commonName: authorityName, notBefore: inDays(-1000) });
  const leaf = await signCertificate(authority, {
    commonName: 'api',
    usage: 'server',
    ipAddresses: ['127.0.0.1'],
    ...certificate,
  });
  return owned(
    startFakeServer((_request, response) => response.writeHead(404).end(), {
      authority,
      certificate: leaf,
      ...options,
    }),
  );
};

export function addressCases(cluster: Cluster) {
  const named = (server) => ({ server, 'tls-server-name': 'localhost' });

  // Only root can own port 443, so a proxy is in between. It reaches the relay alone, and refuses that port.
  test('siderolabs/talos#11375: no port means 443, and the API server is on 6443', async () => {
    const clinic = await createClinic(cluster);
    const api = await owned(startRelay(cluster.server, { host: ownAddress(), port: 6443 }));
    const proxy = await owned(startHttpProxy({ targets: [api.url] }));
    // The address is not in the certificate either, which does not hide the port.
    await clinic.write({ cluster: { server: `https://${api.host}`, 'proxy-url': proxy.url } });
    expect(told(await clinic.diagnose(), 'proxy-refused')).toContain('the API server is on port 6443');
    await clinic.write({ cluster: { ...named(`https://${api.host}`), 'proxy-url': proxy.url } });
    await clinic.fixes('proxy-refused', /no port, which means 443[^]*6443 answers with a trusted/);
  });

  test.each([
    [9345, 'tls-unknown-authority', "RKE2's supervisor", (options) => serverOf('other', {}, options)],
    [
      10250,
      'unauthorized',
      'the kubelet',
      (options) =>
        owned(
          startFakeServer((_request, response) => response.writeHead(401).end(), { authority: cluster.ca, ...options }),
        ),
    ],
    [2379, 'tls-not-tls', 'etcd', (options) => owned(startHttpServer((_request, response) => response.end(), options))],
  ])("port %i is another service's", async (port, code, service, start) => {
    const clinic = await createClinic(cluster);
    const host = ownAddress();
    await Promise.all([start({ host, port }), owned(startRelay(cluster.server, { host, port: 6443 }))]);
    await clinic.write({ cluster: named(`https://${host}:${port}`) });
    await clinic.fixes(code, service);
  });

  test('rancher/rancher#23146, jetstack/kube-oidc-proxy#149: a pinned CA hides that the system trusts the server', async () => {
    const clinic = await createClinic(cluster);
    const old = await createAuthority({ commonName: 'dynamiclistener-ca' });
    await clinic.write({ name: 'rancher.example', cluster: { 'certificate-authority-data': btoa(old.cert) } });
    await clinic.fixes('tls-unknown-authority', 'Remove certificate-authority-data', {
      env: { SSL_CERT_FILE: cluster.ca.certFile },
    });
  });

  test('hashicorp/terraform-provider-kubernetes#1653: a plain proxy is written with https://', async () => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startHttpProxy({ targets: [cluster.server] }));
    await clinic.write({ cluster: { 'proxy-url': proxy.url.replace('http', 'https') } });
    await clinic.fixes('proxy-unreachable', 'it does not speak TLS');
  });

  // kubectl takes 0.0.0.0 for a remote address, so it uses the proxy, and the kernel takes it for loopback.
  const unspecified = () => named(cluster.server.replace('127.0.0.1', '0.0.0.0'));
  test.each([
    [
      'kubernetes/kubernetes#83300',
      'proxy-unreachable',
      'does not speak TLS',
      (proxy) => ({ https_proxy: proxy.replace('http', 'https') }),
      true,
    ],
    ['k3d-io/k3d#1057', 'proxy-refused', 'answers without the proxy', (proxy) => ({ HTTPS_PROXY: proxy })],
    [
      'kubernetes/minikube#4965',
      'proxy-refused',
      'No entry of no_proxy matches',
      (proxy) => ({ HTTPS_PROXY: proxy, no_proxy: '0.0.*' }),
    ],
    [
      'open-ness/edgecontroller#30',
      'proxy-unreachable',
      'answers without the proxy',
      async () => ({ HTTPS_PROXY: `http://127.0.0.1:${await freePort()}` }),
    ],
  ])('%s: the proxy of the environment is at fault', async (_report, code, cause, variables, reaches = false) => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startHttpProxy({ targets: reaches ? [cluster.server] : [] }));
    await clinic.write({ cluster: unspecified() });
    await clinic.fixes(code, cause, { env: await variables(proxy.url) });
  });

  test('a server that answers only through a proxy that kubectl does not read gets it as proxy-url', async () => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startHttpProxy({ targets: [cluster.server] }));
    await clinic.write({ cluster: named(cluster.server.replace('127.0.0.1', 'api.example')) });
    const env = { ALL_PROXY: proxy.url };
    await clinic.paste(commandsOf(await clinic.diagnose({ env, host: { lookup: resolver() } }), 'dns-failed'), env);
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('docker/for-mac#4342, kubernetes/kubectl#874: a name of Docker Desktop does not resolve', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: cluster.server.replace('127.0.0.1', 'kubernetes.docker.internal') } });
    await clinic.paste(commandsOf(await clinic.diagnose({ host: { lookup: resolver() } }), 'dns-failed'));
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test.each([
    ['kubernetes-sigs/kind#1916', 'kind-control-plane:6443', 'kind export kubeconfig --name=kind'],
    ['Azure/AKS#1504', 'shop-1.abc.privatelink.eastus.azmk8s.io:443', 'private DNS zone'],
    [
      'a deleted cluster',
      'ab12.gr7.eu-west-1.eks.amazonaws.com',
      /deleted or recreated[^]*update-kubeconfig --name=CLUSTER --region=eu-west-1/,
    ],
    ['a Service', 'kubernetes.default.svc', 'only inside its cluster'],
    ['a variable', '$api_host:6443', 'placeholder'],
    ['any other name', 'api.example:6443', 'a guess'],
  ])('%s: %s does not resolve', async (_report, address, cause) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: `https://${address}` } });
    expect(told(await clinic.diagnose({ host: { lookup: resolver() } }), 'dns-failed')).toMatch(cause);
  });

  test('a resolver that does not answer says nothing about the cluster', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: 'https://ab12.gr7.eu-west-1.eks.amazonaws.com' } });
    const text = told(await clinic.diagnose({ host: { lookup: resolver({}, 'EAI_AGAIN') } }), 'dns-failed');
    expect([text.includes('DNS does not answer'), text.includes('deleted')]).toEqual([true, false]);
  });

  // On darwin no file of the machine that runs the tests says that it is a container.
  test.each([
    [
      'dtzar/helm-kubectl#80',
      'kind-kind',
      { container: 'docker' },
      /container's own[^]*--network host[^]*kind get kubeconfig --internal --name=kind/,
    ],
    ['alpine-docker/k8s#18', 'lab', { container: 'docker' }, /--network host[^]*host\.docker\.internal/],
    ['docker/for-win#13397', 'docker-desktop', { WSL_DISTRO_NAME: 'Ubuntu' }, 'WSL integration'],
    ['ssh', 'lab', { SSH_CONNECTION: 'x' }, 'ssh -R'],
    ['CI', 'minikube', { GITHUB_ACTIONS: 'true' }, "CI runner's own"],
    ['a pod', 'lab', { KUBERNETES_SERVICE_HOST: '127.0.0.1' }, "pod's own"],
    ['a laptop', 'docker-desktop', {}, 'Start Docker Desktop'],
    ['a laptop', 'lab', {}, /a guess\nStart the local cluster/],
  ])('%s: nothing listens on loopback for %s', async (_report, name, env, cause) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ name, cluster: { server: `https://127.0.0.1:${await freePort()}` } });
    expect(told(await clinic.diagnose({ env, host: { platform: 'darwin' } }), 'connection-refused')).toMatch(cause);
  });

  test('kubernetes/kubectl#951: a stopped kind cluster is started, where kind is installed', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ name: 'kind-dev', cluster: { server: `https://127.0.0.1:${await freePort()}` } });
    await clinic.script('docker', 'test "$*" = "start dev-control-plane"');
    await clinic.script(
      'kind',
      `test "$*" = "export kubeconfig --name=dev" && kubectl config set-cluster kind-dev --server=${cluster.server}`,
    );
    await clinic.fixes('connection-refused', 'this kind cluster is not running');
  });

  test('k3s-io/k3s#5423: k3s.yaml was copied to another machine', async () => {
    const clinic = await createClinic(cluster);
    const { cert } = await createAuthority({ commonName: 'k3s-server-ca@1700000000' });
    await clinic.write({
      cluster: { server: `https://127.0.0.1:${await freePort()}`, 'certificate-authority-data': btoa(cert) },
    });
    expect(told(await clinic.diagnose(), 'connection-refused')).toMatch(
      /copied from a k3s server[^]*--server=https:\/\/SERVER:/,
    );
  });

  test('kubernetes/kops#964: a recreated AKS cluster gets the command with its own names', async () => {
    const clinic = await createClinic(cluster);
    const old = await createAuthority({ commonName: 'lab-ca' });
    const parts = { name: 'shop', cluster: { 'certificate-authority-data': btoa(old.cert) } };
    await clinic.write(
      clinic
        .text(parts)
        .replace('user: shop', 'user: clusterUser_rg_1_shop')
        .replace(/(users:\n.*name: )shop/, '$1clusterUser_rg_1_shop'),
    );
    const isRight = 'test "$*" = "aks get-credentials --resource-group=rg_1 --name=shop --overwrite-existing"';
    await clinic.script('az', `${isRight} && cp ${cluster.kubeconfig} ${clinic.file}`);
    await clinic.fixes('tls-unknown-authority', 'recreated');
  });

  test('a wrong tls-server-name is replaced by the address', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { 'tls-server-name': 'old.example' } });
    await clinic.fixes('tls-name-mismatch', 'tls-server-name replaces the address');
  });

  test('kubectl proxy is addressed with https', async () => {
    const clinic = await createClinic(cluster);
    const [address] = await (await owned(cluster.startKubectl(['proxy', '--port=0']))).waitFor(/127\.0\.0\.1:\d+/);
    await clinic.write({ cluster: { server: `https://${address}` } });
    await clinic.fixes('tls-not-tls', 'as kubectl proxy does');
  });

  const expired = { notBefore: inDays(-9), notAfter: inDays(-1) };
  test.each([
    ['tls-unknown-authority', 'Kubernetes Ingress Controller Fake Certificate', {}, 'an ingress controller answers'],
    ['tls-certificate-expired', 'k3s-server-ca@1', expired, 'systemctl restart k3s'],
    ['tls-certificate-expired', 'R11', expired, 'a new certificate from CN=R11'],
  ])('%s from %s is explained by its issuer', async (code, issuer, validity, cause) => {
    const clinic = await createClinic(cluster);
    const server = await serverOf(issuer, validity);
    await clinic.write({ cluster: code === 'tls-unknown-authority' ? { server: server.url } : server.cluster });
    const text = told(await clinic.diagnose(), code);
    expect([text.includes(cause), text.includes('kubeadm')]).toEqual([true, false]);
  });

  test('kubernetes/website#37136: Docker Desktop forwards a port with nothing behind it', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ name: 'docker-desktop', cluster: { server: (await owned(startSilentListener())).url } });
    expect(told(await clinic.diagnose({ requestTimeout: 500 }), 'tls-timeout')).toMatch(
      /a guess\n.*enough memory. Start Docker Desktop/,
    );
  });

  const page = { 'content-type': 'text/html', server: 'nginx' };
  test.each([
    ['kubernetes/kubernetes#4046', 502, page, 'api-error', '("nginx") cannot reach the API server'],
    ['a password in front', 401, { 'www-authenticate': 'Basic realm="x"' }, 'unauthorized', 'a login of its own'],
    ['an access proxy', 302, { location: 'https://login.example/' }, 'redirect-refused', 'its login page'],
    ['a large token', 431, page, 'api-error', 'too large for a proxy'],
  ])('%s: a proxy answers %i', async (_report, status, headers, code, cause) => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startFakeServer((_request, response) => response.writeHead(status, headers).end()));
    await clinic.write({ cluster: proxy.cluster });
    expect(told(await clinic.diagnose(), code)).toContain(cause);
  });

  test('rootsongjc/kubernetes-handbook#60, rancher/rancher#14328: a reverse proxy drops Upgrade', async () => {
    const clinic = await createClinic(cluster);
    const rules = [{ apiGroups: [''], resources: ['pods', 'pods/exec'], verbs: ['get', 'create'] }];
    await cluster.request('POST', '/api/v1/namespaces', { metadata: { name: 'streams' } });
    await cluster.request('POST', '/api/v1/namespaces/streams/serviceaccounts', { metadata: { name: 'default' } });
    const subjects = [{ kind: 'User', name: 'exec-only' }];
    await cluster.apply([
      { apiVersion: 'v1', kind: 'Node', metadata: { name: 'streams' } },
      {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: 'web', namespace: 'streams' },
        spec: { nodeName: 'streams', containers: [{ name: 'web', image: 'none' }] },
      },
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'exec-only' }, rules },
      {
        apiVersion: 'rbac.authorization.k8s.io/v1',
        kind: 'ClusterRoleBinding',
        metadata: { name: 'exec-only' },
        subjects,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'exec-only' },
      },
    ]);
    const status = {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: await freePort() } },
    };
    await cluster.request(
      'PATCH',
      '/api/v1/nodes/streams/status',
      { status },
      { headers: { 'content-type': 'application/merge-patch+json' } },
    );
    const proxy = await startReverseProxy(cluster);
    const options = { pod: 'web', canI: ['create:pods/exec'], namespace: 'streams' };
    try {
      await clinic.write({ cluster: proxy.cluster });
      expect((await clinic.scratch.run('kubectl', ['exec', '-n', 'streams', 'web', '--', 'true'])).stderr).toContain(
        'Upgrade request required',
      );
      expect(told(await clinic.diagnose(options), 'upgrade-dropped')).toContain(
        `the reverse proxy "nginx/1.27" at ${proxy.address}`,
      );
      await clinic.write({
        cluster: proxy.cluster,
        user: { token: cluster.tokens.mint({ user: 'exec-only', groups: [] }).token },
      });
      expect(told(await clinic.diagnose(options), 'upgrade-dropped')).toContain('An exec with no command');
      await clinic.write();
      expect((await clinic.diagnose(options)).findings.at(-1)).toMatchObject({
        status: 'pass',
        summary: expect.stringContaining('upgrade'),
      });
    } finally {
      await cluster.request('DELETE', '/api/v1/nodes/streams');
    }
  });
}
