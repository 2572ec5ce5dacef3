import { beforeAll, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { bodyOf, freePort, stdoutOf } from '../../../lab/index.js';
import { applyObjects, claimsOf, DAY, inventory, JWT, type Pair, secretPath } from '../pair.js';

const REMOTE = ['--remote-context', 'east'];
const CLIENT_CONFIGS = '/apis/config.k8ssandra.io/v1beta1/namespaces';

export function refusalCases(pair: Pair) {
  beforeAll(() =>
    applyObjects(pair.hub, [
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: 'taken-token', namespace: 'default' },
        stringData: { token: 'theirs' },
      },
    ]),
  );

  const both = async () => [await inventory(pair.hub), await inventory(pair.east)];

  async function expectRefusal(args: string[], exit: number, message: RegExp) {
    const before = await both();
    const { code, stdout, stderr } = await pair.cli(['link', 'add', ...args]);
    expect(stderr).toMatch(message);
    expect({ code, stdout }).toEqual({ code: exit, stdout: '' });
    expect(await both()).toEqual(before);
  }

  it.each([
    [
      'a missing ClientConfig CRD',
      ['a', '--context', 'east', '--remote-context', 'hub', '--for', 'k8ssandra'],
      1,
      /ClientConfig.*\[link-crd-missing\]/,
    ],
    [
      'an EKS ARN as a name',
      ['arn:aws:eks:eu-west-1:1:cluster/Prod_1', ...REMOTE, '--for', 'token'],
      2,
      /not a valid link name[^]*"prod-1"/,
    ],
    ["someone else's Secret", ['taken', ...REMOTE, '--for', 'token'], 1, /"taken-token".*\[link-target-foreign\]/],
    ['an unknown role', ['a', ...REMOTE, '--for', 'token', '--clusterrole', 'nope'], 1, /\[role-not-found\]/],
    ['an unknown account', ['a', ...REMOTE, '--for', 'token', '--serviceaccount', 'nope'], 1, /\[link-account-gone\]/],
    ['an unknown consumer', ['a', ...REMOTE, '--for', 'constructor'], 2, /no consumer "constructor"/],
    ['an unknown remote', ['a', '--remote-context', 'nope', '--for', 'token'], 1, /fix: .*--remote-context/],
    ['no remote', ['a', '--for', 'token'], 2, /--remote-context/],
    [
      "a consumer in the controller's namespace",
      ['a', ...REMOTE, '--for', 'token', '-n', 'kubecred-system'],
      2,
      /could read every/,
    ],
    ['two consumers of one Secret', ['a', ...REMOTE, '--for', 'capi,kubeconfig'], 1, /\[link-conflict\]/],
    ['a login without the rights', ['a', ...REMOTE, '--for', 'token', '--as', 'alice'], 1, /\[forbidden\]/],
  ])('reports %s before anything is created', (_what, args, exit, message) => expectRefusal(args, exit, message));

  it('reports a remote context that skips verification', async () => {
    const cluster = { 'certificate-authority-data': undefined, 'insecure-skip-tls-verify': true };
    const file = await pair.east.writeKubeconfig({ cluster });
    await expectRefusal(['a', '--remote-kubeconfig', file, '--for', 'token'], 1, /\[link-server-unverified\]/);
  });

  it('reports an advertised address that does not answer, or is another cluster', async () => {
    const args = ['a', ...REMOTE, '--for', 'token', '--advertise-server'];
    await expectRefusal(
      [...args, `https://127.0.0.1:${await freePort()}`],
      1,
      /connection-refused[^]*--no-verify-address/,
    );
    await expectRefusal([...args, pair.hub.server], 1, /\[tls-unknown-authority\]/);
  });

  it('creates and mints nothing in a dry run, and prints the objects', async () => {
    const args = [
      'link',
      'add',
      'a',
      ...REMOTE,
      '--for',
      'flux',
      '--clusterrole',
      'view',
      '--admission-policy',
      '--dry-run',
      '-v',
    ];
    const before = await both();
    const { code, stdout, stderr } = await pair.cli(args);
    expect(code).toBe(0);
    const kinds = parseAllDocuments(stdout).map((document) => document.toJS().kind);
    expect(kinds).toEqual(
      expect.arrayContaining(['ServiceAccount', 'RoleBinding', 'Secret', 'ValidatingAdmissionPolicy']),
    );
    const posts = stderr.match(/(?:POST|PUT|PATCH|DELETE) \S+/g);
    expect(new Set(posts)).toEqual(new Set(['POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews:']));
    expect(await both()).toEqual(before);
  });
}

export function addCases(pair: Pair) {
  const WHERE = ['--controller-namespace', 'added'];
  const ALL = [
    'link',
    'add',
    'east',
    ...WHERE,
    ...REMOTE,
    '-n',
    'apps',
    '--clusterrole',
    'pod-reader',
    '--for',
    'k8ssandra,argocd,flux,capi,istio,token',
  ];
  let printed: string;

  beforeAll(async () => {
    printed = await stdoutOf(pair.cli(ALL));
    await pair.add('added', 'plain', { consumers: ['kubeconfig', 'flux'] });
  });

  const fromParts = (server: string, ca: string, token: string) =>
    pair.east.writeKubeconfig({
      cluster: { server, 'certificate-authority-data': ca },
      user: { token },
      namespace: 'apps',
    });
  const fromKey = async (name: string, key: string) => [
    '--kubeconfig',
    await pair.scratch.write(`${name}.yaml`, (await pair.secret('apps', name)).text[key]),
  ];

  /** Each reads its objects as the real consumer does, and gives kubectl's flags. */
  const READERS = {
    async k8ssandra() {
      const { spec } = await bodyOf(pair.hub.request('GET', `${CLIENT_CONFIGS}/apps/clientconfigs/east`));
      return [...(await fromKey(spec.kubeConfigSecret.name, 'kubeconfig')), '--context', spec.contextName];
    },
    async argocd() {
      const { metadata, text } = await pair.secret('apps', 'cluster-east');
      expect(metadata.labels['argocd.argoproj.io/secret-type']).toBe('cluster');
      expect(text.name).toBe('east');
      const { bearerToken, tlsClientConfig } = JSON.parse(text.config);
      return ['--kubeconfig', await fromParts(text.server, tlsClientConfig.caData, bearerToken)];
    },
    flux: () => fromKey('east-flux', 'value'),
    async capi() {
      const { type, metadata } = await pair.secret('apps', 'east-kubeconfig');
      expect([type, metadata.labels['cluster.x-k8s.io/cluster-name']]).toEqual(['cluster.x-k8s.io/secret', 'east']);
      return fromKey('east-kubeconfig', 'value');
    },
    async istio() {
      const { metadata, text } = await pair.secret('apps', 'istio-remote-secret-east');
      expect(metadata).toMatchObject({
        labels: { 'istio/multiCluster': 'true' },
        annotations: { 'networking.istio.io/cluster': 'east' },
      });
      expect(Object.keys(text)).toEqual(['east']);
      return fromKey('istio-remote-secret-east', 'east');
    },
    kubeconfig: () => fromKey('plain-kubeconfig', 'kubeconfig'),
    async token() {
      const { text } = await pair.secret('apps', 'east-token');
      return ['--kubeconfig', await fromParts(text.server, btoa(text['ca.crt']), text.token)];
    },
  };

  it.each(Object.keys(READERS))(
    "lets kubectl reach the remote with %s's credential, which cannot mint",
    async (consumer) => {
      const flags = await READERS[consumer]();
      const kubectl = (...args: string[]) => pair.east.kubectl([...flags, ...args]);
      expect(await kubectl('get', '--raw', '/api/v1/namespaces/apps/pods')).toMatchObject({ code: 0 });
      const { sub } = claimsOf(JWT.exec(await stdoutOf(kubectl('config', 'view', '--raw')))[0]);
      expect(sub).toMatch(/^system:serviceaccount:apps:kubecred-/);
      expect((await kubectl('create', 'token', sub.split(':')[3])).stderr).toContain('is forbidden');
    },
  );

  it('says what outage the link survives, and prints no token', () => {
    expect(printed).toContain('survives an outage of any length');
    expect(printed).toContain('at least 12h without the controller');
    expect(printed).not.toMatch(JWT);
  });

  it("lets the renewer mint only for the workers, from a namespace of its own, and stores nothing of the administrator's", async () => {
    const { text } = await pair.secret('added', 'east');
    const { consumers, renewer } = JSON.parse(text['link.json']);
    const worker = { ...consumers[0].worker, namespace: 'apps' };
    const spec = { boundObjectRef: { apiVersion: 'v1', kind: 'Secret', name: renewer.name } };
    const mint = async ({ namespace, name }) =>
      (await pair.east.request('POST', `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`, { spec }, text))
        .status;
    expect([await mint(worker), await mint(renewer), await mint({ ...worker, name: 'default' })]).toEqual([
      201, 403, 403,
    ]);
    expect(await pair.statusOf(text.token)).toBe(403);
    const { token } = await pair.secret('apps', 'east-token');
    expect((await pair.east.request('GET', secretPath(renewer.namespace), undefined, { token })).status).toBe(403);
    const { items } = await bodyOf(pair.hub.request('GET', '/api/v1/secrets'));
    const stored = items.flatMap(({ data = {} }) => Object.values(data).map(atob)).join();
    for (const cluster of [pair.hub, pair.east]) expect(stored).not.toContain(cluster.staticTokens.admin);
  });

  it('writes nothing when it is run again', async () => {
    const annotations = { 'k8ssandra.io/resource-hash': 'a', 'k8ssandra.io/secret-hash': 'b' };
    const path = `${CLIENT_CONFIGS}/apps/clientconfigs/east`;
    const clientConfig = await bodyOf(pair.hub.request('PATCH', path, { metadata: { annotations } }));
    const before = [await inventory(pair.hub), await inventory(pair.east)];
    await stdoutOf(pair.cli(ALL));
    expect([await inventory(pair.hub), await inventory(pair.east)]).toEqual(before);
    expect(await bodyOf(pair.hub.request('GET', path))).toEqual(clientConfig);
  });

  it('adds a consumer to a link without touching the others, and will not point the link at another cluster', async () => {
    await pair.add('grown', 'grown');
    const { token } = await pair.secret('apps', 'grown-kubeconfig');
    const { link } = await pair.add('grown', 'grown', {
      consumers: ['flux'],
      consumerNamespace: 'flux-system',
    });
    expect(link.consumers.map((consumer) => consumer.for)).toEqual(['kubeconfig', 'flux']);
    expect((await pair.secret('apps', 'grown-kubeconfig')).token).toBe(token);
    expect(await pair.statusOf((await pair.secret('flux-system', 'grown-flux')).token)).toBe(200);
    const elsewhere = { ...pair.admins, remote: pair.admins.controlPlane };
    await expect(pair.add('grown', 'grown', {}, elsewhere)).rejects.toMatchObject({ code: 'link-conflict' });
  });

  it('lists the links, scheduled by the 24 h that were granted and not the 30 days asked for', async () => {
    const { version, links } = JSON.parse(await stdoutOf(pair.cli(['link', 'list', ...WHERE, '-o', 'json'])));
    expect([version, ...links.map(({ name, health }) => `${name} ${health}`)]).toEqual([
      1,
      'east healthy',
      'plain healthy',
    ]);
    const { expiresAt, renewAt } = links[0].targets.find(({ consumer }) => consumer === 'k8ssandra');
    expect(JSON.parse((await pair.secret('added', 'east')).text['link.json']).consumers[0].seconds).toBe(30 * DAY);
    expect((Date.parse(expiresAt) - Date.now()) / 3_600_000).toBeCloseTo(24, 0);
    expect((Date.parse(expiresAt) - Date.parse(renewAt)) / 3_600_000).toSatisfy(
      (hours) => hours >= 12 && hours <= 13.21,
    );
    expect(await stdoutOf(pair.cli(['link', 'list', ...WHERE, '-o', 'text']))).toMatch(
      /^plain +https:\S+ +kubeconfig,flux +anchor +in 23h 5\dm +in 1[01]h.* healthy +warning: Flux can apply nothing/m,
    );
  });

  it('binds cluster-wide on request, in the remote namespace that is named', async () => {
    const { link } = await pair.add('wide', 'wide', { remoteNamespace: 'elsewhere', clusterWide: true });
    const { token, text } = await pair.secret('apps', 'wide-kubeconfig');
    expect([link.worker.namespace, parse(text.kubeconfig).contexts[0].context.namespace]).toEqual([
      'elsewhere',
      'elsewhere',
    ]);
    expect(await pair.statusOf(token, 'kube-system')).toBe(200);
  });

  it('warns of a role with which the worker could mint', async () => {
    const { warnings } = await pair.add('wide', 'editor', { clusterRoles: ['edit'] });
    expect(warnings).toContainEqual(expect.stringContaining('mint tokens for itself'));
  });

  it('stores an address that it cannot reach when told not to try it', async () => {
    const advertiseServer = `https://127.0.0.1:${await freePort()}`;
    await pair.add('wide', 'private', { consumers: ['token'], advertiseServer, verifyAddress: false });
    const { text } = await pair.secret('apps', 'private-token');
    expect([text.server, await pair.statusOf(text.token)]).toEqual([advertiseServer, 200]);
  });

  it("keeps the mounted form's kubeconfig constant while its token is renewed", async () => {
    await pair.add('mounted', 'mounted', { consumers: ['k8ssandra-mounted'] });
    const before = await pair.secret('apps', 'mounted-config');
    await pair.age('apps', 'mounted-mounted-token', 2 * DAY);
    await pair.pass('mounted');
    expect(await pair.secret('apps', 'mounted-config')).toEqual(before);
    const mounted = await pair.scratch.write('token', (await pair.secret('apps', 'mounted-mounted-token')).text.token);
    const file = await pair.scratch.write(
      'mounted.yaml',
      before.text.kubeconfig.replace('/var/run/secrets/kubecred/mounted/token', mounted),
    );
    expect(await pair.east.kubectl(['get', 'pods'], { kubeconfig: file })).toMatchObject({ code: 0 });
  });
}
