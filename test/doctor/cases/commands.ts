import { expect, test } from 'vitest';
import { type Cluster, clusterRoleBinding, freePort, grant, kubeconfigText, until } from '../../../lab/index.js';
import { commandsOf, createClinic, problems, startReverseProxy, told } from '../clinic.js';
import { addExtension, startMetricsServer } from './extensions.js';

const pod = (name, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, namespace: 'default' },
  spec: { containers: [{ name: 'app', image: 'none' }], ...spec },
});

export function commandCases(cluster: Cluster) {
  const setUp = async (user?: string, rules = []) => {
    const clinic = await createClinic(cluster);
    if (rules.length > 0) await cluster.apply(grant(user, rules));
    await clinic.write(user ? { user: { token: cluster.tokens.mint({ user, groups: [] }).token } } : {});
    const watch = async (...command) => {
      const { stdout, stderr, code } = await clinic.doctor(['-o', 'json', '--', ...command]);
      const report = JSON.parse(stdout);
      return { ...report, stderr, code, verdict: report.findings.find(({ hop }) => hop === 'command')?.summary };
    };
    /** An administrator pastes the fix, and the command then works. */
    const grants = async (report, ...command) => {
      await clinic.paste(commandsOf(report, 'forbidden'), { KUBECONFIG: cluster.kubeconfig });
      await expect
        .poll(async () => (await clinic.scratch.run(command[0], command.slice(1))).code, { timeout: 20_000 })
        .toBe(0);
    };
    const { scratch, token } = clinic;
    const [write, diagnose, doctor] = [clinic.write, clinic.diagnose.bind(clinic), clinic.doctor.bind(clinic)];
    return { scratch, token, write, diagnose, doctor, watch, grants };
  };

  test('the 404 before an apply is no finding, and the output goes to stderr', async () => {
    const { watch, scratch } = await setUp();
    await scratch.write(
      'map.json',
      JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'watched' } }),
    );
    const report = await watch('sh', '-c', 'kubectl apply --validate=false -f map.json; exit 3');
    expect([problems(report), report.stderr]).toEqual([[], expect.stringContaining('configmap/watched created')]);
    expect(report.verdict).toMatch(/exit code 3.*the cause is not access/);
  });

  test('a refusal that the command survives is no finding', async () => {
    const { watch } = await setUp('survivor', [{ verbs: ['list'], resources: ['pods'] }]);
    const report = await watch('sh', '-c', 'kubectl get secrets; kubectl get pods; exit 1');
    expect([problems(report), report.verdict]).toEqual([[], expect.stringContaining('not access')]);
    expect(await watch('sh', '-c', 'kubectl get secrets || true')).toMatchObject({
      code: 0,
      verdict: expect.stringContaining('succeeded'),
    });
  });

  test('one fix covers every refused request, each at its scope, and names the danger', async () => {
    const { watch, grants } = await setUp('lister', [{ verbs: ['list'], resources: ['pods'] }]);
    const command = ['kubectl', 'get', 'secrets,nodes,pods'];
    const report = await watch(...command);
    expect([report.code, problems(report)]).toEqual([1, ['fail permission forbidden']]);
    expect(told(report, 'forbidden')).toMatch(/create role \S+ --namespace=default --verb=list --resource=secrets/);
    expect(told(report, 'forbidden')).toContain('This is dangerous: list on secrets');
    await grants(report, ...command);
  });

  test('kubeshop/botkube#102: the right is missing across the cluster, and the subject may name another namespace', async () => {
    const { watch, grants, write, diagnose } = await setUp();
    const subjects = [{ kind: 'ServiceAccount', name: 'bot', namespace: 'bots' }];
    await cluster.apply([{ ...clusterRoleBinding('bot', 'bot', 'cluster-admin'), subjects }]);
    await write({ user: { token: await cluster.mintServiceAccountToken('bot') } });
    expect(commandsOf(await diagnose({ canI: ['list:pods'], allNamespaces: true }), 'forbidden')[0]).toContain(
      'create clusterrole ',
    );
    const report = await watch('kubectl', 'get', 'pods', '-A');
    expect(told(report, 'forbidden')).toMatch(/at the cluster scope[^]*the namespace "default"/);
    await grants(report, 'kubectl', 'get', 'pods', '-A');
  });

  test('kubernetes-client/javascript#411: a WebSocket needs get on pods/exec', async () => {
    const { watch, diagnose, scratch } = await setUp('executor', [{ verbs: ['create'], resources: ['pods/exec'] }]);
    expect(problems(await diagnose({ canI: ['create:pods/exec'] }))).toEqual(['warn permission forbidden']);
    const path = '/api/v1/namespaces/default/pods/web/exec?command=ls&stdout=true';
    const client = `import { connect } from 'kubecred'; await (await connect()).upgrade('${path}').catch((error) => { console.error(error.message); process.exit(1); });`;
    const report = await watch(process.execPath, await scratch.write('client.mjs', client));
    expect(report.stderr).toContain('a WebSocket is opened with GET');
    expect(told(report, 'forbidden')).toMatch(/over a WebSocket[^]*--verb=get --resource=pods\/exec\n[^]*dangerous/);
  });

  test('the fix for kubectl logs has the right that its next request needs', async () => {
    const { watch, grants } = await setUp('reader');
    await cluster.apply([
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: 'default' } },
      pod('quiet', { automountServiceAccountToken: false }),
    ]);
    await grants(await watch('kubectl', 'logs', 'quiet'), 'kubectl', 'logs', 'quiet');
    await cluster.request('DELETE', '/api/v1/namespaces/default/pods/quiet');
  });

  test('an object that is absent, or that admission refuses, gets no role', async () => {
    const { watch } = await setUp();
    expect(told(await watch('kubectl', 'get', 'pod', 'nosuch'), 'not-found')).toMatch(
      /get pods "nosuch"[^]*not access/,
    );
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await cluster.apply([
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'strict', labels } },
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: 'strict' } },
    ]);
    const report = await watch('kubectl', 'run', 'web', '--image=none', '-n', 'strict');
    expect([told(report, 'forbidden'), commandsOf(report, 'forbidden')]).toEqual([
      expect.stringContaining('admission control'),
      [],
    ]);
  });

  test('a web page for one request is from something in between, since the API server answers the others', async () => {
    const { watch, write } = await setUp();
    const proxy = await startReverseProxy(cluster);
    const page = '<html><h1>Resource not found</h1></html>';
    proxy.server.on('upgrade', (_request, socket) =>
      socket.end(`HTTP/1.1 404 Not Found\r\ncontent-length: ${page.length}\r\n\r\n${page}`),
    );
    await cluster.apply([
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: 'default' } },
      pod('paged', { automountServiceAccountToken: false }),
    ]);
    await write({ cluster: proxy.cluster });
    const report = await watch('kubectl', 'exec', 'paged', '--', 'ls');
    await cluster.request('DELETE', '/api/v1/namespaces/default/pods/paged');
    expect(told(report, 'upgrade-dropped')).toContain('Resource not found');
  });

  test("a refusal in another namespace than the context's says so", async () => {
    const { watch } = await setUp('stray', [{ verbs: ['list'], resources: ['pods'] }]);
    expect(told(await watch('kubectl', 'get', '--raw', '/api/v1/namespaces/kube-system/secrets'), 'forbidden')).toMatch(
      /context's namespace is "default".* names "kube-system"/,
    );
  });

  test('a webhook that is down is no fault of the caller', async () => {
    const { watch } = await setUp();
    const webhook = {
      name: 'down.example.com',
      clientConfig: { url: `https://127.0.0.1:${await freePort()}` },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
      matchConditions: [{ name: 'one', expression: "object.metadata.name == 'hooked'" }],
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    const kind = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' };
    await cluster.apply([{ ...kind, metadata: { name: 'down' }, webhooks: [webhook] }]);
    const create = () =>
      cluster.request('POST', '/api/v1/namespaces/default/configmaps?dryRun=All', { metadata: { name: 'hooked' } });
    await until(async () => (await create()).status === 500);
    const report = await watch('kubectl', 'create', 'configmap', 'hooked');
    await cluster.request('DELETE', '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/down');
    expect(told(report, 'api-error')).toMatch(/accepts you, but cannot use a webhook[^]*Wait until the pod/);
  });

  test.each([
    [
      500,
      '{"kind":"Status","message":"etcdserver: request timed out"}',
      'api-error',
      /accepts you, but its etcd fails/,
    ],
    [429, '{"kind":"Status","reason":"TooManyRequests"}', 'api-error', /limits how many requests/],
    [413, '<html>Request Entity Too Large</html>', 'not-api-server', /answered 413[^]*client_max_body_size/],
    [504, '<html>Gateway Time-out</html>', 'not-api-server', /answered 504[^]*proxy_read_timeout/],
  ])('one request that is answered %i is explained', async (status, body, code, explanation) => {
    const { watch, write } = await setUp();
    const proxy = await startIntercepting('/chosen', (_request, response) => response.writeHead(status).end(body));
    await write({ cluster: proxy.cluster });
    const report = await watch('kubectl', 'get', '--raw', '/api/v1/namespaces/default/configmaps/chosen');
    expect(told(report, code)).toMatch(explanation);
  });

  /** A proxy that answers one path itself. */
  const startIntercepting = async (path, answer) => {
    const proxy = await startReverseProxy(cluster);
    const [forward] = proxy.server.listeners('request');
    proxy.server
      .removeAllListeners('request')
      .on('request', (request, response) => (request.url.includes(path) ? answer : forward)(request, response));
    return proxy;
  };

  test("a kubelet's fault is one finding if doctor met it too, and its own finding if doctor met another", async () => {
    const { doctor, write } = await setUp();
    const message = 'Get "https://127.0.0.1:10250/containerLogs/default/down/app": dial tcp: connection refused';
    const proxy = await startIntercepting('/pods/down/log', (_request, response) =>
      response.writeHead(500).end(JSON.stringify({ kind: 'Status', message })),
    );
    await write({ cluster: proxy.cluster });
    const failures = async (pod) => {
      const command = ['kubectl', 'get', '--raw', '/api/v1/namespaces/default/pods/down/log'];
      const report = JSON.parse((await doctor(['-o', 'json', '--pod', pod, '--', ...command])).stdout);
      expect(told(report, 'kubelet-connection-refused')).toContain('at this request');
      return problems(report).filter((problem) => !problem.includes('upgrade-dropped'));
    };
    expect(await failures('down')).toEqual(['fail kubelet kubelet-connection-refused']);
    expect(await failures('nosuch')).toEqual(['fail kubelet not-found', 'fail kubelet kubelet-connection-refused']);
  });

  test('a request with no answer is not put down to a fault that did not stop doctor', async () => {
    const { watch, write, token } = await setUp();
    const proxy = await startIntercepting('/chosen', (request) => request.socket.destroy());
    await write(`${kubeconfigText({ cluster: proxy.cluster, user: { token } })}x-note: "a\\/b"\n`);
    const report = await watch('kubectl', 'get', '--raw', '/api/v1/namespaces/default/configmaps/chosen');
    expect(told(report, 'kubeconfig-escaped-slash')).not.toContain('at this request');
    expect(problems(report)).toContainEqual(expect.stringMatching(/^fail network /));
  });

  test("an identity that the command impersonates is not taken for the kubeconfig's own", async () => {
    const { watch } = await setUp();
    const report = await watch('kubectl', '--as=system:node:one', 'get', '--raw', '/api/v1/secrets');
    expect(told(report, 'forbidden')).toContain('"system:node:one" is not allowed to list secrets');
    expect(told(report, 'forbidden')).not.toContain("kubelet's kubeconfig");
  });

  test("a fault of a hop is one finding, also in the command's own context", async () => {
    const { watch, write, token } = await setUp();
    await write(
      kubeconfigText(
        ...[
          ['good', token],
          ['bad', 'unknown'],
        ].map(([name, each]) => ({ name, cluster: cluster.cluster, user: { token: each } })),
      ),
    );
    const report = await watch('kubectl', '--context=bad', 'get', '--raw', '/api/v1/pods');
    expect([problems(report), report.findings[0].context]).toEqual([['fail identity unauthorized'], 'bad']);
    expect(problems(await watch('kubectl', '--context', 'undefined', 'get', 'pods'))).toEqual([
      'fail kubeconfig context-not-found',
    ]);
    expect(told(report, 'unauthorized')).toContain('"kubectl" failed with exit code 1 at this request');
  });

  test("kubectl top is refused by the extension server, and not for the caller's login", async () => {
    const { watch, diagnose } = await setUp();
    await addExtension(cluster, 'metrics.k8s.io', await startMetricsServer(() => 401));
    await expect
      .poll(async () => problems(await diagnose()), { timeout: 40_000 })
      .toEqual(['fail aggregation aggregation-unauthorized']);
    const report = await watch('kubectl', 'top', 'nodes');
    expect(problems(report)).toEqual(['fail aggregation aggregation-unauthorized']);
    expect(told(report, 'aggregation-unauthorized')).toContain('list nodes.metrics.k8s.io');
  });

  test('a command that does not exist is a finding, and one without -- is bad usage', async () => {
    const { watch, doctor } = await setUp();
    expect(problems(await watch('no-such-program'))).toEqual(['fail command command-not-found']);
    const misuses = [
      ['kubectl', 'get', 'pods'],
      ['--offline', '--', 'true'],
      ['--all', '--', 'true'],
      ['--fix', '--', 'true'],
      ['--'],
    ];
    expect(await Promise.all(misuses.map(async (args) => (await doctor(args)).code))).toEqual([2, 2, 2, 2, 2]);
  });
}
