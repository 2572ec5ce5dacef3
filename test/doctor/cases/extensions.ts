import { expect, onTestFinished, test } from 'vitest';
import { type Cluster, grant, sendJson, startFakeServer } from '../../../lab/index.js';
import { owned } from '../../support/fixtures.js';
import { commandsOf, createClinic, problems, told } from '../clinic.js';

const PATIENT = { timeout: 40_000, interval: 300 };

/** An APIService, for as long as the test runs. With a server, its Service leads there. */
export async function addExtension(cluster: Cluster, group: string, server?) {
  const name = group.replaceAll('.', '-');
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace: 'default' },
    spec: { type: 'ExternalName', externalName: 'localhost' },
  };
  const spec = {
    group,
    version: 'v1beta1',
    groupPriorityMinimum: 100,
    versionPriority: 100,
    insecureSkipTLSVerify: true,
  };
  await cluster.apply([
    ...(server ? [service] : []),
    {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: `v1beta1.${group}` },
      spec: { ...spec, service: { name, namespace: 'default', port: server?.port } },
    },
  ]);
  onTestFinished(async () => {
    await cluster.request('DELETE', `/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.${group}`);
    const listed = async () => (await cluster.kubectl(['api-versions'])).stdout;
    await expect.poll(listed, PATIENT).not.toContain(group);
  });
}

/** Serves discovery to anyone, as metrics-server did, and its objects with this status. */
export function startMetricsServer(status: () => number) {
  const resources = ['nodes', 'pods'].map((name) => ({
    name,
    namespaced: name === 'pods',
    kind: 'Metrics',
    verbs: ['get', 'list'],
  }));
  return owned(
    startFakeServer((request, response) => {
      if (request.url.split('?')[0] === '/apis/metrics.k8s.io/v1beta1')
        return sendJson(response, 200, {
          kind: 'APIResourceList',
          apiVersion: 'v1',
          groupVersion: 'metrics.k8s.io/v1beta1',
          resources,
        });
      const code = request.url.includes('/v1beta1/') ? status() : 404;
      sendJson(response, code, {
        kind: 'Status',
        apiVersion: 'v1',
        status: 'Failure',
        code,
        message: code === 401 ? 'Unauthorized' : 'not found',
      });
    }),
  );
}

export function extensionCases(cluster: Cluster) {
  test("kubernetes/minikube#3571: an APIService's Service is gone", async () => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    await addExtension(cluster, 'gone.example.com');
    await expect.poll(async () => JSON.stringify(await clinic.diagnose()), PATIENT).toMatch(/stale.*ServiceNotFound/);
    expect(problems(await clinic.diagnose({ canI: ['list:things.gone.example.com'] }))).toEqual([
      'fail aggregation apiservice-unavailable',
    ]);
    expect(problems(await clinic.diagnose({ canI: ['list:pods'] }))).toEqual([
      'warn aggregation apiservice-unavailable',
    ]);

    const limited = await createClinic(cluster);
    await cluster.apply(grant('extension-user', [{ verbs: ['list'], resources: ['pods'] }]));
    await limited.write({ user: { token: cluster.tokens.mint({ user: 'extension-user', groups: [] }).token } });
    expect(told(await limited.diagnose(), 'apiservice-unavailable')).toMatch(
      /a guess[^]*kubectl describe apiservice v1beta1.gone/,
    );

    const report = await clinic.diagnose();
    const complaint = async () =>
      (await clinic.scratch.run('kubectl', ['get', '--raw', '/apis/gone.example.com/v1beta1'])).stderr;
    expect([report.ok, await complaint()]).toEqual([false, expect.stringContaining('ServiceUnavailable')]);
    await clinic.paste(commandsOf(report, 'apiservice-unavailable'));
    await expect.poll(complaint, PATIENT).toContain('NotFound');
    await expect.poll(async () => problems(await clinic.diagnose()), PATIENT).toEqual([]);
  });

  test('kubernetes/kubernetes#63486: an extension server refuses the proxy certificate', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    let status = 401;
    await addExtension(cluster, 'metrics.k8s.io', await startMetricsServer(() => status));
    await expect
      .poll(async () => problems(await clinic.diagnose()), PATIENT)
      .toEqual(['fail aggregation aggregation-unauthorized']);
    expect(told(await clinic.diagnose(), 'aggregation-unauthorized')).toMatch(
      /Your login is fine[^]*--requestheader-client-ca-file/,
    );
    status = 404;
    const { findings } = await clinic.diagnose();
    expect(findings.filter(({ hop }) => hop === 'aggregation')).toMatchObject([{ status: 'pass' }]);
  });
}
