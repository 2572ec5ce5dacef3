// Answers that Kubernetes 1.34 cannot be made to give, and the cost of an examination. The rest is in kubelet-node.
import { describe, expect, test } from 'vitest';
import { kubeconfigText, sendJson, signLoopbackCertificate, startFakeServer } from '../../lab/index.js';
import { createAuthority } from '../../src/pki/create.js';
import { owned, testScratch } from '../support/fixtures.js';
import { examine, textOf, verdicts } from './kubelet/examine.js';

const TOKEN = 'a-token-of-no-known-shape';
const ready = (status) => ({ conditions: [{ type: 'Ready', status }] });
const podOn = (nodeName, name = 'web', status = 'True') => ({
  metadata: { name },
  spec: { nodeName, containers: [{ name: 'main' }] },
  status: ready(status),
});

const json = (body) => (response) => sendJson(response, 200, body);
const plain = (code, body) => (response) => response.writeHead(code, { 'content-type': 'text/plain' }).end(body);
const status = (code, message, kind?) => (response) =>
  sendJson(response, code, { kind: 'Status', message, details: kind && { kind } });
const hang = () => {};

const authority = await createAuthority({ commonName: 'ca' });
const certificate = await signLoopbackCertificate(authority);

/** Each route is a part of a path, and the first that fits answers. Anything else is forbidden. */
async function serve(routes) {
  const asked = [];
  const server = await owned(
    startFakeServer(
      (request, response) => {
        asked.push(request.url);
        const route = Object.keys(routes).find((part) => request.url.includes(part));
        (routes[route] ?? status(403, 'User "u" cannot get it'))(response, request);
      },
      { authority, certificate },
    ),
  );
  const scratch = await testScratch();
  const kubeconfig = await scratch.write('config', kubeconfigText({ cluster: server.cluster, user: { token: TOKEN } }));
  return { asked, scratch, kubeconfig, run: (options?) => examine(kubeconfig, options) };
}

const withPod = (log, more = {}) => serve({ '/log?': log, ...more, '/pods?': json({ items: [podOn('n1')] }) });

const OLD_403 = (user) => `Forbidden (user=${user}, verb=get, resource=nodes, subresource=proxy)`;

describe('in the words of other versions', () => {
  test.for([
    [
      'kubelet-anonymous',
      status(403, `${OLD_403('system:anonymous')} ( pods/log web)`, 'pods/log'),
      plain(403, OLD_403('system:anonymous')),
    ],
    ['kubelet-forbidden', status(403, OLD_403('kubernetes')), plain(403, OLD_403('kubernetes'))],
    ['kubelet-forbidden', status(403, 'unknown ( pods/log web)', 'pods/log'), plain(403, 'Forbidden')],
    [
      'kubelet-unauthorized',
      status(401, 'the server has asked for the client to provide credentials ( pods/log web)'),
      plain(401, 'Unauthorized\n'),
    ],
    [
      'kubelet-debug-handlers-off',
      status(405, 'the server does not allow this method', 'pods/log'),
      plain(405, 'Debug endpoints are disabled.'),
    ],
    [
      'kubelet-no-address',
      status(500, 'host IP unknown; known addresses: []'),
      status(500, 'no preferred addresses found; known addresses: []'),
    ],
    [
      'kubelet-timeout',
      status(504, 'Timeout: request did not complete'),
      status(504, 'Timeout: request did not complete'),
    ],
    ['kubelet-error', plain(502, 'upstream: connection refused'), plain(502, '<html>Bad Gateway</html>')],
  ] as const)('%s is recognised in a log and through the proxy', async ([code, log, proxy]) => {
    expect(verdicts(await (await withPod(log)).run())).toEqual([`fail ${code}`]);
    expect(verdicts(await (await serve({ '/proxy/': proxy })).run({ node: 'n1' }))).toEqual([`fail ${code}`]);
  });

  test.for([
    ['connection-refused', 'dial tcp 10.0.0.5:10250: getsockopt: connection refused'],
    ['unreachable', 'dial tcp 10.0.0.5:10250: getsockopt: no route to host'],
    ['unreachable', 'dial tcp [fd00::5]:10250: i/o timeout'],
    ['timeout', 'net/http: TLS handshake timeout'],
    ['name-unresolved', 'dial tcp: lookup n1 on 10.0.0.2:53: server misbehaving'],
    [
      'name-unresolved',
      'dial tcp: lookup n1 on 127.0.0.53:53: read udp 127.0.0.1:4->127.0.0.53:53: read: connection refused',
    ],
    ['serving-no-ip', "x509: cannot validate certificate for 10.0.0.5 because it doesn't contain any IP SANs"],
    ['serving-name-mismatch', 'x509: certificate is not valid for any names, but wanted to match n1'],
    ['serving-name-mismatch', 'x509: certificate relies on legacy Common Name field, use SANs instead'],
    [
      'serving-untrusted',
      'x509: certificate signed by unknown authority (possibly because of "crypto/rsa: verification error")',
    ],
    ['serving-expired', 'x509: certificate has expired or is not yet valid'],
    ['serving-certificate-missing', 'remote error: internal error'],
    ['unauthorized', 'remote error: tls: bad certificate'],
    ['tunnel-down', 'No agent available'],
    ['tunnel-down', 'No SSH tunnels currently open. Were the targets able to accept an ssh-key for user "gke"?'],
    ['tunnel-down', 'proxyconnect tcp: dial tcp 10.0.0.9:3128: connect: connection refused'],
    ['error', 'EOF'],
  ])('kubelet-%s is the cause of: %s', async ([code, error]) => {
    // The pod's name, inside the URL, must not be taken for the error.
    const url = 'https://n1:10250/containerLogs/default/timeout/main';
    for (const log of [`Get ${url}: ${error}`, `Get "${url}": ${error}`]) {
      expect(verdicts(await (await withPod(status(500, log))).run())).toEqual([`fail kubelet-${code}`]);
    }
    const proxy = plain(503, `Error: '${error}'\nTrying to reach: '${url}'`);
    expect(verdicts(await (await serve({ '/proxy/': proxy })).run({ node: 'n1' }))).toEqual([`fail kubelet-${code}`]);
  });

  test("the API server's own refusals are never put down to a kubelet", async () => {
    for (const refusal of [
      plain(403, 'User "system:anonymous" cannot get nodes/proxy at the cluster scope.'),
      status(403, 'nodes "n1" is forbidden: User "system:anonymous" cannot get resource "nodes/proxy"', 'nodes'),
      (response) => sendJson(response, 401, { kind: 'Status', message: 'Unauthorized', reason: 'Unauthorized' }),
    ]) {
      expect(verdicts(await (await serve({ '/': refusal })).run({ node: 'n1' }))).toEqual(['skip']);
    }
  });

  test('an anonymous caller is told to log in, and is granted nothing', async () => {
    const { run } = await serve({ '/': status(403, 'User "system:anonymous" cannot get resource "pods/log"', 'pods') });
    expect(await run({ pod: 'web' })).toMatchObject([
      { code: 'kubelet-caller-forbidden', fix: expect.stringMatching(/^Log in[^\n]*$/) },
    ]);
  });

  test('a stand-in for a kubelet that only answers /healthz is no pass', async () => {
    const { run } = await serve({ '/healthz': plain(200, 'ok'), '/proxy/': plain(404, '404 page not found') });
    expect(verdicts(await run({ node: 'n1' }))).toEqual(['skip']);
  });
});

describe('a request for a serving certificate', () => {
  const request = (name, username, creationTimestamp, state = {}) => ({
    metadata: { name, creationTimestamp },
    spec: { username },
    status: state,
  });
  test.for([
    [{}, 'csr/new'],
    [{ conditions: [{ type: 'Approved' }] }, 'nothing has signed it'],
    [{ conditions: [{ type: 'Denied' }] }, 'is Denied'],
    [{ conditions: [{ type: 'Approved' }], certificate: 'eA==' }, 'does not use it'],
  ])("is judged by the node's own newest: %j", async ([state, says]) => {
    const items = [
      request('old', 'system:node:n1', '2020'),
      request('new', 'system:node:n1', '2021', state),
      request('foreign', 'eve', '2022'),
    ];
    const log = status(500, 'Get "https://n1:10250/containerLogs/a/b/c": remote error: tls: internal error');
    const text = textOf((await (await withPod(log, { certificatesigningrequests: json({ items }) })).run())[0]);
    expect(text).toContain(says);
    expect(text).not.toMatch(/csr\/old|foreign/);
  });
});

describe('an examination', () => {
  test('of a healthy kubelet is one request, and then three at once', async () => {
    const waiting = [];
    const together = (answer) => (response) => {
      if (waiting.push(() => answer(response)) === 3) for (const release of waiting) release();
    };
    const { run, asked } = await withPod(together(plain(200, '')), {
      configz: together(json({ kubeletconfig: { authorization: { mode: 'Webhook' } } })),
      subjectaccessreviews: together(json({ status: { allowed: false } })),
    });
    expect(verdicts(await run())).toEqual(['pass']);
    expect(asked).toHaveLength(4);
  });

  test('of a cluster with no nodes is a skip, after two requests', async () => {
    const { run, asked } = await serve({ '/': json({ items: [] }) });
    expect(await run()).toMatchObject([{ status: 'skip', summary: 'the cluster has no nodes' }]);
    expect(asked).toHaveLength(2);
  });

  test('prefers a ready pod, and a ready node', async () => {
    const pods = await serve({
      '/log?': plain(200, ''),
      '/pods?': json({ items: [podOn('dead', 'a', 'False'), podOn('live', 'b')] }),
    });
    expect((await pods.run())[0].summary).toContain('"live"');
    const items = [
      { metadata: { name: 'dead' }, status: ready('Unknown') },
      { metadata: { name: 'live' }, status: ready('True') },
    ];
    const nodes = await serve({
      '/nodes?': json({ items }),
      '/containerLogs/': plain(404, 'pod "x" does not exist\n'),
    });
    expect(await nodes.run()).toMatchObject([{ status: 'pass', summary: expect.stringContaining('"live"') }]);
  });

  test('asks a hanging kubelet once, and still learns that its node is not Ready', async () => {
    const node = json({ metadata: { name: 'n1' }, status: ready('Unknown') });
    const { run, asked } = await withPod(hang, { '/proxy/': hang, '/nodes/n1': node });
    const claims = await run({ timeout: 3000 });
    expect(verdicts(claims)).toEqual(['fail kubelet-timeout']);
    expect(textOf(claims[0])).toContain('not Ready');
    expect(asked.filter((path) => /\/log\?|containerLogs/.test(path))).toHaveLength(1);
  });

  test('does not blame a kubelet for an API server that hangs', async () => {
    expect(verdicts(await (await serve({ '/': hang })).run({ timeout: 200 }))).toEqual(['fail request-timeout']);
  });

  test('ends when its signal fires', async () => {
    const controller = new AbortController();
    const { run } = await withPod(() => controller.abort(new Error('stopped')));
    await expect(run({ signal: controller.signal })).rejects.toThrow('stopped');
  });

  test('refuses what is not a name, before any request', async () => {
    const { run, asked } = await serve({});
    for (const options of [
      { pod: '' },
      { pod: '../x' },
      { pod: 'a/b/c' },
      { node: 'a,b=c' },
      { node: 'a/b' },
      { node: 'x'.repeat(300) },
    ]) {
      expect(verdicts(await run(options))).toEqual(['fail usage']);
    }
    expect(asked).toEqual([]);
  });

  test('goes on without a file that it cannot use', async () => {
    const { run, scratch } = await withPod(plain(200, ''));
    const files = { apiserverFlags: scratch.path('absent'), kubeletConfig: await scratch.write('empty', '') };
    expect(verdicts(await run(files))).toEqual([
      'fail kubelet-settings-unreadable',
      'fail kubelet-settings-invalid',
      'pass',
    ]);
  });

  test('does not warn about anonymous where the API server allows all but the kubelet lets nobody in', async () => {
    const kubeletconfig = { authentication: { anonymous: { enabled: false } }, authorization: { mode: 'Webhook' } };
    const { run } = await withPod(plain(200, ''), {
      configz: json({ kubeletconfig }),
      subjectaccessreviews: json({ status: { allowed: true } }),
    });
    expect(verdicts(await run())).toEqual(['pass']);
  });
});

describe("a server's text", () => {
  test('is escaped, bounded, masked, and one word in a command', async () => {
    const user = `x'; touch made #\u001b[2J`;
    const { run, scratch, kubeconfig } = await withPod(status(403, `${OLD_403(user)} ${TOKEN} ${'a'.repeat(50_000)}`));
    const [claim] = await run();
    expect(textOf(claim)).not.toContain('\u001b');
    expect(textOf(claim)).not.toContain(TOKEN);
    expect(textOf(claim).length).toBeLessThan(1500);
    const command = claim.fix.split('\n').find((line) => line.startsWith('  kubectl'));
    const { stdout } = await scratch.run('bash', ['-c', `kubectl() { printf '%s\\n' "$@"; }\n${command}`]);
    expect(stdout.split('\n').slice(4)).toEqual([`--user=${user}`, '--kubeconfig', kubeconfig, '--context', 'lab', '']);
  });

  test("never includes the pod's log or the API server's other flags, and never chooses a local file", async () => {
    expect(JSON.stringify(await (await withPod(plain(200, 'private'))).run())).not.toContain('private');
    const command = [
      'kube-apiserver',
      '--oidc-client-id=private',
      '--kubelet-client-certificate=/private',
      '--kubelet-client-key=/private',
    ];
    const items = [{ metadata: { name: 'api' }, spec: { containers: [{ command }] } }];
    const { run } = await withPod(status(401, 'no', 'pods/log'), { 'k8s-app': json({ items }) });
    const text = textOf((await run())[0]);
    expect(text).toContain('kube-system/api sets --kubelet-client-certificate');
    expect(text).not.toContain('private');
  });
});
