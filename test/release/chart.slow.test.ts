import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { fetchTool, stdoutOf } from '../../lab/index.js';
import { ROOT } from '../support/examples.js';
import { testScratch } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { CHART } from './support.js';

const byKind = (text: string) =>
  Object.fromEntries(
    parseAllDocuments(text)
      .flatMap((document) => document.toJS() ?? [])
      .map((object) => [object.kind, object]),
  );

async function helm(args: string[], values: object) {
  const scratch = await testScratch();
  const file = await scratch.write('values.yaml', JSON.stringify(values));
  return scratch.run(await fetchTool('helm'), [...args, CHART, '-f', file]);
}

async function render(values: object, namespace = 'kubecred-system') {
  return byKind(await stdoutOf(helm(['template', '--include-crds', '-n', namespace, 'any-name'], values)));
}

describeNeeding(['conda'], 'the chart', () => {
  it.each([
    ['kubecred-system', {}, ''],
    [
      '2024',
      {
        image: { repository: 'images.example.com:5000/kubecred', tag: '7' },
        allowedHosts: ['*.example.com', '10.0.0.0/8'],
        checkInterval: '90s',
      },
      '--image images.example.com:5000/kubecred:7 --allow-host *.example.com --allow-host 10.0.0.0/8 --check-interval 90s',
    ],
  ])('has the objects of `controller manifests`, in the namespace %s', async (namespace, values, flags) => {
    const args = `controller manifests --controller-namespace ${namespace} ${flags}`.trim().split(' ');
    const printed = byKind(await stdoutOf((await testScratch()).cli(args)));
    const { Service, PodDisruptionBudget, ...rendered } = await render(values, namespace);
    printed.Deployment.spec.template.spec.containers[0].imagePullPolicy = 'IfNotPresent';
    expect(rendered).toEqual(printed);

    const { metadata, spec } = rendered.Deployment.spec.template;
    expect(Service.spec).toMatchObject({
      selector: metadata.labels,
      ports: [{ targetPort: spec.containers[0].ports[0].name }],
    });
    expect(PodDisruptionBudget.spec).toMatchObject({ maxUnavailable: 1, selector: { matchLabels: metadata.labels } });
  });

  it('takes pull secrets, a digest, placement, the alerts and a ServiceMonitor', async () => {
    const pod = {
      imagePullSecrets: [{ name: 'login' }],
      priorityClassName: 'high',
      nodeSelector: { pool: 'true' },
      tolerations: [{ operator: 'Exists' }],
      affinity: { nodeAffinity: {} },
    };
    const digest = `sha256:${'a'.repeat(64)}`;
    const monitored = { enabled: true, labels: { release: 'on' } };
    const values = {
      ...pod,
      image: { digest },
      runAsUser: null,
      podAnnotations: { note: 'a: "b"\n{{ c }}', 'prometheus.io/scrape': 'false' },
      podLabels: { team: 'ops', 'app.kubernetes.io/name': 'other' },
      podDisruptionBudget: { enabled: false },
      alerts: monitored,
      serviceMonitor: monitored,
    };
    await stdoutOf(helm(['lint', '--strict'], values));
    const { Deployment, PodDisruptionBudget, PrometheusRule, Service, ServiceMonitor } = await render(values);
    expect(Deployment.spec.template).toMatchObject({
      metadata: {
        annotations: values.podAnnotations,
        labels: { team: 'ops', ...Deployment.spec.selector.matchLabels },
      },
      spec: { ...pod, containers: [{ image: `kubecred@${digest}` }] },
    });
    expect(Object.keys(Deployment.spec.template.spec.securityContext)).toEqual(['runAsNonRoot', 'seccompProfile']);
    expect(PodDisruptionBudget).toBeUndefined();
    expect(PrometheusRule.spec).toEqual(parse(readFileSync(`${ROOT}deploy/alerts.yaml`, 'utf8')));
    expect(ServiceMonitor.spec).toEqual({
      selector: { matchLabels: Service.metadata.labels },
      endpoints: [{ port: Service.spec.ports[0].name }],
    });
    for (const { metadata } of [PrometheusRule, ServiceMonitor])
      expect(metadata.labels).toMatchObject(monitored.labels);
  });

  it.each([
    [{ allowHosts: ['example.com'] }, 'allowHosts'],
    [{ allowedHosts: 'example.com' }, 'allowedHosts'],
    [{ image: { repository: 'kubecred:0.1.0' } }, 'repository'],
    [{ checkInterval: 'often' }, 'checkInterval'],
    [{ runAsUser: 0 }, 'runAsUser'],
  ])('refuses %j', async (values, name) => {
    expect(await helm(['template'], values)).toMatchObject({ code: 1, stderr: expect.stringContaining(name) });
  });
});
