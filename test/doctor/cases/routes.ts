import { expect, test } from 'vitest';
import {
  type Cluster,
  certificateUser,
  freePort,
  sendJson,
  startFakeServer,
  startHttpProxy,
  startHttpServer,
} from '../../../lab/index.js';
import { systemClock } from '../../../src/core/host.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
import { owned } from '../../support/fixtures.js';
import { commandsOf, createClinic, inDays, problems, told } from '../clinic.js';

/** An API server cannot be given another clock, so this stands in for one. */
async function startWithClock(daysAhead, validity) {
  const authority = await createAuthority({ commonName: 'ca', notBefore: inDays(-1000) });
  const certificate = await signCertificate(authority, { commonName: 'api', ipAddresses: ['127.0.0.1'], ...validity });
  const credentials = [];
  const answer = ({ headers }, response) => {
    credentials.push(headers.authorization);
    const status = { userInfo: { username: 'me' }, allowed: true };
    sendJson(response, 201, { status, items: [] }, { date: inDays(daysAhead).toUTCString() });
  };
  return { ...(await owned(startFakeServer(answer, { authority, certificate }))), credentials };
}

export function routeCases(cluster: Cluster) {
  test.each([
    ['credential-withheld', 'http://'],
    ['server-scheme-missing', ''],
  ])('%s stops kubectl, and the advised command fixes it', async (code, scheme) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: cluster.server.replace('https://', scheme) } });
    const report = await clinic.diagnose();
    expect([problems(report), await clinic.kubectlWorks()]).toEqual([[`fail credential ${code}`], false]);
    await clinic.paste(commandsOf(report, code));
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('plain http without a credential is healthy through kubectl proxy, and refused at the TLS port', async () => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(cluster.startKubectl(['proxy', '--port=0']));
    const [address] = await proxy.waitFor(/127\.0\.0\.1:\d+/);
    await clinic.write({ cluster: { server: `http://${address}` }, user: {} });
    expect(problems(await clinic.diagnose())).toEqual([]);
    await clinic.write({ cluster: { server: cluster.server.replace('https', 'http') }, user: {} });
    expect(problems(await clinic.diagnose())).toEqual(['fail identity tls-required']);
  });

  test('a name that the certificate lacks gets a tls-server-name that works', async () => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startHttpProxy({ targets: [cluster.server] }));
    await clinic.write({
      cluster: { server: cluster.server.replace('127.0.0.1', 'api.example'), 'proxy-url': proxy.url },
    });
    const report = await clinic.diagnose();
    expect(problems(report)).toEqual(['fail tls tls-name-mismatch']);
    expect(report.findings[2].summary).toContain(`through the proxy ${proxy.url}`);
    await clinic.paste(commandsOf(report, 'tls-name-mismatch'));
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('a failure on the network says which route was taken', async () => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startHttpProxy({ targets: [] }));
    await clinic.write({ cluster: { server: `https://127.0.0.1:${await freePort()}` } });
    expect(told(await clinic.diagnose(), 'connection-refused')).toContain('The route is direct');
    expect(told(await clinic.diagnose({ env: { HTTPS_PROXY: proxy.url } }), 'proxy-skipped')).toContain(
      '--proxy-url="$HTTPS_PROXY"',
    );
    await clinic.write({ cluster: { server: 'https://api.example' } });
    const lookup = (_name, _options, callback) => callback(Object.assign(new Error('injected'), { code: 'ENOTFOUND' }));
    const report = await clinic.diagnose({ env: { HTTPS_PROXY: proxy.url, NO_PROXY: '.example' }, host: { lookup } });
    expect(told(report, 'dns-failed')).toContain('NO_PROXY lists this host');
  });

  test('another authority is shown beside the one configured, and only what kubectl trusts counts', async () => {
    const clinic = await createClinic(cluster);
    const other = await createAuthority({ commonName: 'other-ca' });
    await clinic.write({ cluster: { 'certificate-authority-data': btoa(other.cert) } });
    expect(told(await clinic.diagnose(), 'tls-unknown-authority')).toMatch(/CN=lab-ca[^]*CN=other-ca/);
    await clinic.write({ cluster: { 'certificate-authority-data': undefined } });
    const report = await clinic.diagnose({ env: { NODE_EXTRA_CA_CERTS: cluster.ca.certFile } });
    expect(told(report, 'tls-unknown-authority')).toContain('NODE_EXTRA_CA_CERTS');
    await clinic.paste(commandsOf(report, 'tls-unknown-authority'));
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('skipping verification is a warning, and never a pass', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    const { findings } = await clinic.diagnose({ insecureSkipTlsVerify: true });
    expect(findings.filter(({ hop }) => hop === 'tls')).toMatchObject([{ status: 'warn', code: 'tls-not-verified' }]);
  });

  test("a wrong clock is measured against the server's Date", async () => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    const report = await clinic.diagnose({ host: { clock: { ...systemClock, now: () => Date.now() + 3_630_000 } } });
    expect(problems(report)).toEqual(['warn tls clock-skew']);
    expect(told(report, 'clock-skew')).toMatch(/is 1h.* ahead of the server's/);
  });

  test.each([
    ['fail tls clock-skew', 10, { notBefore: inDays(5) }],
    ['fail tls tls-certificate-expired', 0, { notBefore: inDays(-9), notAfter: inDays(-1) }],
    ['warn tls tls-certificate-expiring', 0, { notBefore: inDays(-360), notAfter: inDays(5) }],
  ])('%s, and an unverified server gets no credential', async (problem, daysAhead, validity) => {
    const clinic = await createClinic(cluster);
    const server = await startWithClock(daysAhead, validity);
    await clinic.write({ cluster: server.cluster });
    const report = await clinic.diagnose();
    expect(problems(report)).toEqual([problem]);
    expect(server.credentials.some(Boolean)).toBe(report.ok);
  });

  test('a proxy that ends TLS makes a good certificate anonymous', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({
      cluster: cluster.gate.cluster,
      user: certificateUser(await cluster.issueCertificate('root')),
    });
    expect(told(await clinic.diagnose(), 'credential-dropped')).toContain('ends TLS before the API server');
  });

  test('a server too old to name the caller is a skip, and rights are still checked', async () => {
    const clinic = await createClinic(cluster);
    const answer = ({ url }, response) =>
      sendJson(response, url.includes('selfsubjectreviews') ? 404 : 200, {
        kind: 'APIVersions',
        status: { allowed: true },
        items: [],
      });
    await clinic.write({ cluster: (await owned(startFakeServer(answer))).cluster });
    expect((await clinic.diagnose()).findings.slice(4, 6).map(({ status }) => status)).toEqual(['skip', 'pass']);
  });

  test.each([
    ['admin', '/api/v1'],
    ['alice', '/api/v1'],
    ['alice', '/k8s/clusters/c-1'],
  ])("for %s, a stray %s in the server's address is named", async (name, path) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: cluster.server + path }, user: { token: cluster.staticTokens[name] } });
    const report = await clinic.diagnose();
    expect(told(report, 'not-api-server')).toContain(`The path ${path}`);
    await clinic.paste(commandsOf(report, 'not-api-server'));
    expect(problems(await clinic.diagnose()).filter((problem) => !problem.includes('no-permissions'))).toEqual([]);
  });

  test.each([
    ['system:unauthenticated', 'unauthorized'],
    ['u-abc', 'forbidden'],
  ])('a proxy that refuses %s the whole cluster, as Rancher does, is a failure', async (user, code) => {
    const clinic = await createClinic(cluster);
    const message = `clusters.management.cattle.io "c-1" is forbidden: User "${user}" cannot get resource "clusters"`;
    const proxy = await owned(
      startFakeServer((_request, response) => sendJson(response, 403, { kind: 'Status', message })),
    );
    await clinic.write({ cluster: { ...proxy.cluster, server: `${proxy.url}/k8s/clusters/c-1` } });
    expect(problems(await clinic.diagnose())).toEqual([`fail identity ${code}`]);
  });

  test("a refused certificate that the cluster's own CA signed is told from a foreign one", async () => {
    const clinic = await createClinic(cluster);
    const server = await owned(
      startFakeServer((_request, response) => response.writeHead(401).end(), { authority: cluster.ca }),
    );
    await clinic.write({ cluster: server.cluster, user: certificateUser(await cluster.issueCertificate('root')) });
    expect(told(await clinic.diagnose(), 'client-certificate-rejected')).toContain('--client-ca-file');
  });

  test('a namespace that no path can hold is a finding', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ namespace: '..' });
    expect(problems(await clinic.diagnose({ canI: ['create:pods/exec'] }))).toContain('fail kubelet usage');
  });

  test('a web server is not taken for an API server', async () => {
    const clinic = await createClinic(cluster);
    const site = await owned(
      startHttpServer((_request, response) => response.setHeader('content-type', 'text/html').end('<html>')),
    );
    await clinic.write({ cluster: { server: site.url }, user: {} });
    expect(told(await clinic.diagnose(), 'not-api-server')).toContain('200 with text/html');
  });

  test('a further probe does not get the whole time limit of a step', async () => {
    const clinic = await createClinic(cluster);
    const hanging = await owned(startFakeServer(() => {}));
    await clinic.write({ cluster: hanging.cluster, user: { tokenFile: 'absent' } });
    expect(problems(await clinic.diagnose({ requestTimeout: 3_600_000 }))).toEqual([
      'fail credential token-file-unreadable',
    ]);
  });

  test('a server that hangs is asked once, and one that echoes the token does not get it into the report', async () => {
    const clinic = await createClinic(cluster);
    let requests = 0;
    const hanging = await owned(startFakeServer(() => (requests += 1)));
    await clinic.write({ cluster: hanging.cluster });
    expect([problems(await clinic.diagnose({ requestTimeout: 3000 })), requests]).toEqual([
      ['fail identity request-timeout'],
      1,
    ]);
    const status = { userInfo: { username: `\u001b[2J${clinic.token}` }, allowed: true };
    const echoing = await owned(
      startFakeServer((_request, response) => sendJson(response, 201, { status, items: [] })),
    );
    await clinic.write({ cluster: echoing.cluster });
    expect((await clinic.diagnose()).findings[4].summary).toContain('"\\x1b[2J[secret]"');
  });
}
