import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stdoutOf, until } from '../../lab/index.js';
import { fetchTool } from '../../lab/tools.js';
import { rolesAllow } from '../../src/kube/rbac.js';
import { parseRules } from '../../src/kube/rules-file.js';
import { furnish } from '../gateway/support.js';
import { readerScratch } from '../support/examples.js';
import { useCluster } from '../support/fixtures.js';
import { namespace, RBAC, role, yamlOf } from './support.js';

const cluster = useCluster();

const labels = { app: 'web' };
const metadata = { name: 'web' };
const APP = yamlOf(
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
  { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { a: '1' } },
  { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports: [{ port: 80 }] } },
  { ...role('shop', { resources: ['endpoints'], verbs: ['watch'] }), metadata },
  {
    apiVersion: RBAC,
    kind: 'RoleBinding',
    metadata,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'web' },
    subjects: [{ kind: 'ServiceAccount', name: 'web' }],
  },
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } },
    },
  },
);

test.each([
  ['helm', 'helm install web ./chart', 'helm uninstall web'],
  ['apply', 'kubectl apply -f app.yaml', 'kubectl delete -f app.yaml'],
  ['server-side', 'kubectl apply --server-side -f app.yaml', 'kubectl delete -f app.yaml'],
  ['create', 'kubectl create role web --verb watch --resource endpoints', 'kubectl delete role web'],
])('the roles learnt from %s let that job pass, and nothing else', { timeout: 600_000 }, async (name, job, undo) => {
  const scratch = await readerScratch();
  await scratch.link('helm', await fetchTool('helm'));
  await furnish(scratch, { cluster: cluster.cluster, user: { token: cluster.staticTokens.admin }, namespace: name });
  await scratch.write('app.yaml', APP);
  await scratch.write('chart/templates/app.yaml', APP);
  await scratch.write('chart/Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n');
  await cluster.apply([namespace(name)]);
  const sh = (line, env) => scratch.run('sh', ['-ec', line], { env });

  await stdoutOf(sh(`kubecred run --learn roles.yaml -- ${job}; ${undo}`));
  await stdoutOf(sh(`kubecred run --rules roles.yaml -- ${job}; ${undo}`));
  await stdoutOf(
    sh('kubectl apply -f roles.yaml; kubecred issue serviceaccount job --rules roles.yaml --out job.yaml'),
  );
  const asJob = { KUBECONFIG: 'job.yaml' };
  await until(async () => (await sh('kubectl auth can-i watch endpoints', asJob)).code === 0);
  await stdoutOf(sh(job, asJob));
  expect((await sh(undo, asJob)).stderr + (await sh('kubectl get pods', asJob)).stderr).toMatch(/forbidden/i);

  // Every verb on every resource, in this namespace and another: the server allows only this list.
  const roles = parseRules(readFileSync(scratch.path('roles.yaml'), 'utf8'), 'roles.yaml');
  const resources = (await stdoutOf(sh('kubectl api-resources --namespaced -o name'))).trim().split('\n');
  const verbs = 'get list watch create update patch delete deletecollection escalate bind'.split(' ');
  const allowed = [];
  for (const [resource, ...group] of resources.map((full) => full.split('.'))) {
    const asks = verbs.flatMap((verb) =>
      [name, 'default'].map((namespace) => ({ verb, resource, group: group.join('.'), name: 'other', namespace })),
    );
    for (const resourceAttributes of asks) {
      const spec = { user: `system:serviceaccount:${name}:job`, resourceAttributes };
      const { body } = await cluster.request('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
      expect(body.status.allowed).toBe(rolesAllow(roles, { ...resourceAttributes, subresource: '' }));
      if (body.status.allowed) allowed.push(`${resourceAttributes.verb} ${resource} ${resourceAttributes.namespace}`);
    }
  }
  const created = 'configmaps deployments rolebindings roles serviceaccounts services'.split(' ');
  const expected = {
    helm: ['create secrets', 'list secrets', 'update secrets'],
    apply: created.map((resource) => `create ${resource}`),
    'server-side': [],
    create: ['create roles'],
  }[name];
  expect(allowed.sort()).toEqual([...expected, 'watch endpoints'].map((right) => `${right} ${name}`).sort());
});

test.each(['secret', 'configmap'])(
  'the roles learnt from one helm upgrade serve for later ones, with revisions in a %s',
  { timeout: 600_000 },
  async (driver) => {
    const [scratch, name] = [await readerScratch(), `upgrade-${driver}`];
    await scratch.link('helm', await fetchTool('helm'));
    await furnish(scratch, { cluster: cluster.cluster, user: { token: cluster.staticTokens.admin }, namespace: name });
    const template =
      'apiVersion: v1\nkind: ServiceAccount\nmetadata: { name: web, labels: { at: "{{ .Release.Revision }}" } }\n';
    await scratch.write('chart/templates/app.yaml', template);
    await scratch.write('chart/Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n');
    await cluster.apply([namespace(name)]);
    // With a history of three, the fourth revision deletes the first.
    const upgrade = 'helm upgrade web ./chart --history-max 3';
    const script = `helm install web ./chart
      kubecred run --learn roles.yaml -- ${upgrade}
      kubecred run --no-isolate --rules roles.yaml -- sh -ec '${upgrade}; ${upgrade}'`;
    const sh = (line) => stdoutOf(scratch.run('sh', ['-ec', line], { env: { HELM_DRIVER: driver } }));
    await sh(script);
    const history = JSON.parse(await sh('helm history web -o json'));
    expect(history.map(({ revision, status }) => `${revision} ${status}`)).toEqual([
      '2 superseded',
      '3 superseded',
      '4 deployed',
    ]);
    expect(readFileSync(scratch.path('roles.yaml'), 'utf8')).toContain('apply to every Secret');
  },
);
