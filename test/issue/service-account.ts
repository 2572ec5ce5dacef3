import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { bodyOf, CLI, type Cluster, freePort, grant, sendJson, startFakeServer, until } from '../../lab/index.js';
import { connect, issueServiceAccount } from '../../src/index.js';
import { parseJwt } from '../../src/pki/jwt.js';
import { startAgent } from '../gateway/support.js';
import { owned } from '../support/fixtures.js';
import { desk, failed, modeOf, read, succeeded, view, words } from './support.js';

const SA = 'issue serviceaccount';

export function serviceAccountTests(cluster: Cluster) {
  const exists = async (name: string) =>
    (await cluster.request('GET', `/api/v1/namespaces/default/serviceaccounts/${name}`)).status === 200;

  test('has the roles asked for, in its namespace only, until the printed command revokes it', async () => {
    const { cli, whoami, may, scratch } = await desk(cluster);
    succeeded(await cluster.kubectl(words('create role writer -n shop --verb create --resource configmaps')));
    const { stdout, stderr } = succeeded(await cli(`${SA} ci -n shop --role writer --clusterrole view --out ci`));
    expect((await whoami('ci')).username).toBe('system:serviceaccount:shop:ci');
    expect([await may('ci', 'get pods'), await may('ci', 'create configmap x')]).toEqual([true, true]);
    expect([await may('ci', 'get secrets'), await may('ci', 'get pods -n default')]).toEqual([false, false]);
    expect([stdout, modeOf(scratch.path('ci'))]).toEqual(['', 0o600]);
    expect(stderr).toMatch(/Lifetime granted: 1d\..*warning: .* is a loopback address/s);
    expect(stderr).not.toContain('eyJ');

    // The server remembers a good token for 10 s, by audience. A new one each time has it look again.
    const [{ token }] = (await view(scratch, 'ci')).users.values();
    const isAccepted = async () => {
      const spec = { token, audiences: [...parseJwt(token).aud, randomUUID()] };
      const review = await bodyOf(cluster.request('POST', '/apis/authentication.k8s.io/v1/tokenreviews', { spec }));
      return review.status.authenticated === true;
    };
    expect(await isAccepted()).toBe(true);
    succeeded(await cluster.kubectl(words(/^ {2}kubectl (delete .*)/m.exec(stderr)[1])));
    await until(async () => !(await isAccepted()));
  });

  test('has no rights by default, and those of a ClusterRole everywhere with --cluster-wide', async () => {
    const { cli, may, scratch } = await desk(cluster);
    await scratch.write('bare', succeeded(await cli(`${SA} bare`)).stdout);
    expect(await may('bare', 'get pods')).toBe(false);
    succeeded(await cli(`${SA} wide --clusterrole system:node-proxier --cluster-wide --out wide`));
    expect([await may('wide', 'get services -A'), await may('wide', 'get pods')]).toEqual([true, false]);
  });

  test('reports a lifetime that the server cut short', async () => {
    const { cli } = await desk(cluster);
    expect(succeeded(await cli(`${SA} long --duration 30d`)).stderr).toContain('granted: 2d, shorter than the 30d');
  });

  test('a rerun with no right to create renews the token file, and a running client picks it up', async () => {
    const { cli, scratch, whoami } = await desk(cluster);
    const line = `${SA} timer --clusterrole view --token-out run/token --out config`;
    succeeded(await cli(line));
    const [first, { ino }] = [read(scratch.path('run/token')), statSync(scratch.path('config'))];
    const kube = await owned(connect({ kubeconfig: scratch.path('config'), host: { env: {} } }));
    const mayRead = { verbs: ['get'], apiGroups: ['*'], resources: ['serviceaccounts', 'secrets', 'rolebindings'] };
    await cluster.apply(grant('timer', [mayRead, { verbs: ['create'], resources: ['serviceaccounts/token'] }]));

    expect(succeeded(await cli(`${line} --as timer`)).stderr).not.toContain('Created');
    const second = read(scratch.path('run/token'));
    expect(second).not.toBe(first);
    expect([statSync(scratch.path('config')).ino, modeOf(scratch.path('run/token'))]).toEqual([ino, 0o600]);
    expect(read(scratch.path('config'))).not.toContain('eyJ');
    expect((await whoami('config')).username).toBe('system:serviceaccount:default:timer');
    await until(async () => {
      const review = await kube.fetch('/apis/authentication.k8s.io/v1/selfsubjectreviews', {
        method: 'POST',
        body: '{}',
        headers: { 'content-type': 'application/json' },
      });
      return (await review.text()).includes(String(parseJwt(second).jti));
    });
  });

  test('a token for another audience is reviewed, with a warning that it is no login', async () => {
    const { cli, scratch } = await desk(cluster);
    const { stderr } = succeeded(await cli(`${SA} vault --audience vault --token-out token`));
    expect(parseJwt(read(scratch.path('token'))).aud).toEqual(['vault']);
    expect(stderr).toContain('refuses it as a login');
    const both = succeeded(await cli(`${SA} vault --audience vault --audience https://kubernetes.default.svc`));
    expect(both.stderr).not.toContain('refuses');
  });

  test('a dry run prints objects that kubectl accepts and a real run reuses, and makes nothing', async () => {
    const { cli, scratch } = await desk(cluster);
    const line = `${SA} dry --clusterrole view --out config --token-out token`;
    const { stdout, stderr } = succeeded(await cli(`${line} --dry-run -v`));
    expect(stderr).toContain('GET');
    expect(stderr).not.toContain('POST');
    expect([await exists('dry'), ...['config', 'token'].map((name) => existsSync(scratch.path(name)))]).not.toContain(
      true,
    );
    succeeded(await cluster.kubectl(words('create --validate=false -f -'), { input: stdout }));
    expect(succeeded(await cli(line)).stderr.match(/^Reused/gm)).toHaveLength(3);
  });

  test.each([
    ['never --clusterrole veiw', 'role-not-found', '"veiw"'],
    ['never --role view', 'role-not-found', '--clusterrole view'],
    ['never -n nowhere', 'namespace-not-found', 'kubectl create namespace nowhere'],
    ['Never_', 'usage', 'not a valid service account name'],
    ['never --duration 599s', 'usage', '10 minutes'],
    ['never --cluster-wide', 'usage', '--clusterrole'],
    ['never --advertise-server cluster.test', 'usage', 'https://'],
    ['never --out notes', 'file-exists', '--force'],
    ['never --token-out notes', 'file-exists', '--force'],
    ['never --token-out x --out x', 'usage', 'share a file'],
    ['never --as nobody', 'forbidden', 'cannot create resource "serviceaccounts"'],
  ])('%s is refused before anything is created', async (line, code, advice) => {
    const { cli, scratch } = await desk(cluster);
    await scratch.write('notes', 'mine');
    expect(failed(await cli(`${SA} ${line}`), code)).toContain(advice);
    expect([await exists('never'), read(scratch.path('notes'))]).toEqual([false, 'mine']);
  });

  test('missing rights name what was created by then, and a rerun finishes the job', async () => {
    const { cli, may } = await desk(cluster);
    await cluster.apply(grant('junior', [{ verbs: ['create'], resources: ['serviceaccounts'] }]));
    const line = `${SA} half --clusterrole view --out config`;
    expect(failed(await cli(`${line} --as junior`), 'forbidden')).toContain('Already created: ServiceAccount "half"');
    succeeded(await cli(line));
    expect(await may('config', 'get pods')).toBe(true);
  });

  test("someone else's object under one of its names is neither used nor changed", async () => {
    const options = { kubeconfig: cluster.kubeconfig, host: { env: {} }, name: 'taken', clusterRoles: ['view'] };
    const [, binding] = (await issueServiceAccount({ ...options, dryRun: true })).objects;
    await cluster.apply([{ ...binding, roleRef: { ...binding.roleRef, name: 'admin' } }]);
    await expect(issueServiceAccount(options)).rejects.toMatchObject({ code: 'object-mismatch' });
  });

  test('an advertised address that cannot be reached from here is written, with a warning', async () => {
    const { cli, scratch } = await desk(cluster);
    const server = `https://127.0.0.1:${await freePort()}`;
    const { stderr } = succeeded(await cli(`${SA} far --advertise-server ${server} --context-name far --out config`));
    expect((await view(scratch, 'config')).clusters.get('far').server).toBe(server);
    expect(stderr).toContain(`the login was tried at ${cluster.server}`);
  });

  test('an advertised address with a certificate from another CA is refused before anything is created', async () => {
    const { cli } = await desk(cluster);
    const stranger = await owned(startFakeServer((_, response) => response.end()));
    failed(await cli(`${SA} never --advertise-server ${stranger.url}`), 'tls-unknown-authority');
    expect(await exists('never')).toBe(false);
  });

  test('a token that the advertised server refuses is not saved', async () => {
    const { cli, scratch } = await desk(cluster);
    const proxy = await owned(
      startFakeServer((_, response) => response.writeHead(401).end(), { authority: cluster.ca }),
    );
    failed(await cli(`${SA} refused --advertise-server ${proxy.url} --out a --token-out b`), 'new-credential-rejected');
    expect(['a', 'b'].filter((name) => existsSync(scratch.path(name)))).toEqual([]);
  });

  test.each([
    ['is too old to name the caller', 404, { status: { allowed: false } }, undefined],
    [
      'takes the token for someone else',
      201,
      { status: { userInfo: { username: 'proxy' } } },
      'new-credential-rejected',
    ],
  ])('the proof at a server that %s', async (_, status, body, code) => {
    const answer = ({ url }, response) => sendJson(response, url.endsWith('/selfsubjectreviews') ? status : 201, body);
    const { url } = await owned(startFakeServer(answer, { authority: cluster.ca }));
    const options = { kubeconfig: cluster.kubeconfig, host: { env: {} }, name: 'proved', advertiseServer: url };
    const { username, code: thrown } = await issueServiceAccount(options).catch((error) => error);
    expect(thrown ?? username).toBe(code ?? 'system:serviceaccount:default:proved');
  });

  test("inside kubecred run, the API server's address and CA are written, and not the gateway's", async () => {
    const { cli, scratch, whoami } = await desk(cluster);
    succeeded(await cli('run -- node', CLI, ...words(`${SA} inner --context-name inner --out config`)));
    expect((await view(scratch, 'config')).clusters.get('inner').server).toBe(cluster.server);
    expect((await whoami('config')).username).toBe('system:serviceaccount:default:inner');
  });

  test("under the agent, --merge adds the API server's own address to the kubeconfig behind the agent's", async () => {
    const { scratch, kubectl } = await desk(cluster);
    const source = await scratch.write('home/.kube/config', read(cluster.kubeconfig));
    const env = { KUBECONFIG: await startAgent(scratch) };
    succeeded(await scratch.cli(words(`${SA} agented --context-name agented --merge`), { env }));
    expect((await view(scratch, source)).clusters.get('agented').server).toBe(cluster.server);
    expect((await kubectl(source, 'auth whoami --context agented')).stdout).toContain('default:agented');
  });
}
