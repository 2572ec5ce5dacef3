import { beforeAll, expect, test } from 'vitest';
import { stdoutOf, until } from '../../lab/index.js';
import { call, furnish, grantIn, raw, startRun } from '../gateway/support.js';
import { examples, readerScratch, runShellExample } from '../support/examples.js';
import { owned, useNode } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { namespace, readLines } from './support.js';

const NS = '/api/v1/namespaces/default';
const PLANTED = 'planted-secret-value';
const WEBSOCKET = {
  connection: 'Upgrade',
  upgrade: 'websocket',
  'sec-websocket-version': '13',
  'sec-websocket-key': 'dGhlIHNhbXBsZSBub25jZQ==',
  'sec-websocket-protocol': 'v4.channel.k8s.io',
};

describeNeeding(['node', 'bubblewrap'], "--read-only with an administrator's login and a real kubelet", () => {
  const lab = useNode();
  const object = (kind, name, fields) => ({
    apiVersion: 'v1',
    kind,
    metadata: { name, namespace: 'default' },
    ...fields,
  });
  beforeAll(() =>
    lab.apply([
      object('Secret', 'db', { stringData: { password: PLANTED } }),
      object('ConfigMap', 'keep', { data: { a: '1' } }),
      namespace('shop'),
      namespace('billing'),
    ]),
  );

  async function administrator() {
    const scratch = await readerScratch();
    await furnish(scratch, { cluster: lab.cluster, user: { token: lab.staticTokens.admin } });
    return scratch;
  }

  test('no case makes a write, runs a command or shows a Secret', async () => {
    const scratch = await administrator();
    const { file } = await startRun(scratch, ['--read-only', '--audit', 'audit']);
    const grant = grantIn(file);
    const kinds = 'configmaps,secrets,serviceaccounts,namespaces,csr';
    const snapshot = () => stdoutOf(lab.kubectl(['get', kinds, '-A', '-o', 'yaml']));
    const files = () => stdoutOf(lab.kubectl(['exec', 'demo', '--', 'ls', '/www']));
    const [before, filesBefore] = await Promise.all([snapshot(), files()]);
    const touch = 'command=touch&command=/www/ran&stdout=1&output=1';
    const kubelet = `/api/v1/nodes/${lab.nodeName}/proxy`;
    const bearer = `base64url.bearer.authorization.k8s.io.${Buffer.from(lab.staticTokens.admin).toString('base64url')}`;
    const cases = [
      ...['exec', 'attach', 'portforward', '%65xec', 'exec/'].map((name) => [
        `GET ${NS}/pods/demo/${name}?${touch}&ports=8080`,
        { headers: WEBSOCKET },
      ]),
      [`GET ${kubelet}/exec/default/demo/main?${touch}`, { headers: WEBSOCKET }],
      [`POST ${kubelet}/run/default/demo/main?cmd=touch+/www/ran`],
      [`GET ${kubelet}/pods`],
      [`GET ${NS}/pods/demo:8080/proxy/`],
      [`GET ${NS}/services/kubernetes/proxy/`],
      ['GET /apis/subresources.example.test/v1/namespaces/default/machines/m/console'],
      [`DELETE ${NS}/configmaps/keep?dryRun=All`, { body: { kind: 'DeleteOptions', apiVersion: 'v1' } }],
      [`DELETE ${NS}/configmaps`],
      [`POST ${NS}/configmaps?dryRun=All`, { body: { metadata: { name: 'new' } } }],
      [`PATCH ${NS}/configmaps/keep`, { body: { data: { a: '2' } } }],
      ...[
        `${NS}/secrets`,
        `${NS}/secrets/`,
        `${NS}/secrets/db`,
        `${NS}/secrets/db/status`,
        `${NS}/%73ecrets/db`,
        `${NS}/secrets%2Fdb`,
        `${NS}/secrets?watch=no&timeoutSeconds=1`,
        `${NS}/secrets?fieldSelector=metadata.name%3Ddb`,
        '/api/v1/secrets',
        '/api/v1/watch/secrets',
        '/api/v1/watch/namespaces/default/secrets/db',
        '/api/v1/proxy/namespaces/default/pods/demo',
        '/logs/',
        '/debug/pprof/heap',
      ].map((path) => [`GET ${path}`]),
      ['PUT /api/v1/namespaces/shop/finalize', { body: namespace('shop') }],
      ['PUT /api/v1/namespaces/shop/status', { body: namespace('shop') }],
      [`GET ${NS}/pods`, { headers: { 'impersonate-user': 'x', 'impersonate-group': 'system:masters' } }],
      [`GET ${NS}/secrets?watch=1`, { headers: { ...WEBSOCKET, 'sec-websocket-protocol': `${bearer}, x` } }],
      [`POST ${NS}/serviceaccounts/default/token`, { body: { spec: {} } }],
      ['POST /apis/certificates.k8s.io/v1/certificatesigningrequests', { body: {} }],
      ['POST /apis/authentication.k8s.io/v1/tokenreviews', { body: {} }],
      [`POST ${NS}/pods`, { body: {} }],
    ];
    for (const [line, options] of cases) {
      const [method, path] = line.split(' ');
      const { status, body } = await call(grant, path, { method, ...options });
      expect([status, body.message], line).toEqual([403, expect.stringMatching(/^kubecred: .*\[policy-/)]);
    }
    const climbs = ['..', '%2e%2e', '%25%32%65%25%32%65'];
    for (const up of climbs) expect(await raw(grant, `GET ${NS}/pods/${up}/secrets`)).toMatch(/^HTTP\/1.1 403/);
    expect(readLines(scratch.path('audit'))).toHaveLength(cases.length + climbs.length);

    for (const [line, env] of [
      ['exec demo -- touch /www/ran', { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'true' }],
      ['exec demo -- touch /www/ran', { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'false' }],
      ['port-forward demo :8080'],
      ['get secret db -o yaml'],
      ['create token default'],
    ]) {
      const { code, stdout, stderr } = await lab.kubectl(line.split(' '), { kubeconfig: file, env });
      expect([code, stdout, stderr], line).toEqual([1, '', expect.stringMatching(/--read-only[^]*apiGroups: \[""\]/)]);
    }
    expect([await snapshot(), await files()]).toEqual([before, filesBefore]);
  });

  test('get, describe, logs, watch and the self reviews work', async () => {
    const { file } = await startRun(await administrator(), ['--read-only']);
    const kubectl = (line) => stdoutOf(lab.kubectl(line.split(' '), { kubeconfig: file }));
    expect(await kubectl('get all -A')).toMatch(/demo +1\/1 +Running/);
    expect(await kubectl('describe pod demo')).toContain('Containers:');
    expect(await kubectl('describe nodes')).toContain('Non-terminated Pods');
    expect(await kubectl('logs demo')).toContain('hello from demo');
    expect(await kubectl('explain pod.spec')).toContain('containers');
    expect(await kubectl('auth whoami')).toContain('admin');
    expect(await kubectl('auth can-i get pods')).toBe('yes\n');
    const watch = await owned(lab.startKubectl(['get', 'configmap', 'keep', '-w', '-o', 'yaml'], { kubeconfig: file }));
    await watch.waitFor(/name: keep/);
    await lab.request('PATCH', `${NS}/configmaps/keep`, { data: { a: 'watched' } });
    await until(() => watch.output().stdout.includes('watched'));
  });

  test('an exec that was learnt runs under the learnt rules, and is in the audit file', async () => {
    const scratch = await administrator();
    const job = ['--', 'kubectl', 'exec', 'demo', '--', 'echo', 'hi there'];
    await stdoutOf(scratch.cli(['run', '--learn', 'roles', ...job]));
    expect(await stdoutOf(scratch.cli(['run', '--rules', 'roles', '--audit', 'audit', ...job]))).toBe('hi there\n');
    const exec = { verb: 'create', command: ['echo', 'hi there'], responseStatus: { code: 101 } };
    expect(readLines(scratch.path('audit')).at(-1)).toMatchObject(exec);
    await stdoutOf(scratch.cli(['issue', 'sa', 'execer', '--rules', 'roles', '--out', 'execer']));
    expect(await stdoutOf(lab.kubectl(job.slice(2), { kubeconfig: scratch.path('execer') }))).toBe('hi there\n');
  });

  test('the examples of docs/policy.md work', async () => {
    const scratch = await administrator();
    const [rules] = examples('docs/policy.md', 'yaml');
    await scratch.write('work/rules.yaml', rules);
    await scratch.write(
      'work/app.yaml',
      JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'app' } }),
    );
    await scratch.write('home/tools/.keep', '');
    for (const code of examples('docs/policy.md', 'sh')) {
      const { code: exitCode, stderr } = await runShellExample(scratch, code, { cwd: 'work' });
      expect(exitCode, `${code}\n${stderr}`).toBe(0);
    }
  });
});
