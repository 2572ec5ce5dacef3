import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import {
  type Cluster,
  freePort,
  kubeconfigText,
  startFakeServer,
  startHttpProxy,
  startHttpServer,
  startRelay,
} from '../../../lab/index.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
import { owned } from '../../support/fixtures.js';
import { commandsOf, createClinic, exec, inDays, ownAddress, resolver, told } from '../clinic.js';

const failureOf = ({ findings }) => findings.find(({ status }) => status === 'fail');

export function trialCases(cluster: Cluster) {
  const port = () => new URL(cluster.server).port;
  const isTried = async (clinic, code, cause, options = {}) => {
    expect(failureOf(await clinic.diagnose(options))).toMatchObject({ code, fixVerified: true });
    await clinic.fixes(code, cause, options);
  };
  /** A server that keeps the credentials that reach it. */
  const startWitness = async (options) => {
    const seen = [];
    const server = await owned(
      startFakeServer((request, response) => {
        seen.push(request.headers.authorization ?? request.socket.getPeerCertificate().subject?.CN);
        response.writeHead(401).end();
      }, options),
    );
    return { ...server, credentials: () => seen.filter(Boolean) };
  };

  test('a scheme is tried, and whoami gives the same cause', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: cluster.server.replace('https:', 'http:') } });
    const { stderr } = await clinic.scratch.cli(['whoami']);
    expect(stderr).toMatch(/speaks TLS[^]*tls-required[^]*server: https:/);
    await isTried(clinic, 'credential-withheld', 'Tried https: the server then accepts you as "admin"');
  });

  test('https is not advised for a server that has no TLS', async () => {
    const clinic = await createClinic(cluster);
    const plain = await owned(startHttpServer((_request, response) => response.writeHead(401).end()));
    await clinic.write({ cluster: { server: plain.url } });
    const report = await clinic.diagnose();
    expect(told(report, 'credential-withheld')).toContain('Tried https, which does not help');
    expect([commandsOf(report, 'credential-withheld'), failureOf(report).fixVerified]).toEqual([[], undefined]);
  });

  test("https is tried without the current login at a server that is not its context's", async () => {
    const clinic = await createClinic(cluster);
    const other = await startWitness();
    await clinic.write({ cluster: { ...other.cluster, server: `https://127.0.0.1:${await freePort()}` } });
    const host = ownAddress();
    await owned(startRelay(other.url, { host, port: 6443 }));
    await clinic.diagnose({ server: `http://${host}:6433`, tlsServerName: 'localhost' });
    expect([other.connections() > 0, other.credentials()]).toEqual([true, []]);
  });

  test("a CA that is passed in place of the entry's own does not make the address another cluster's", async () => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    const wrong = await clinic.scratch.write('wrong.crt', (await createAuthority({ commonName: 'wrong' })).cert);
    const report = await clinic.diagnose({ certificateAuthority: wrong });
    expect(told(report, 'tls-unknown-authority')).not.toContain('leads to that cluster');
  });

  test('a server name is tried', async () => {
    const clinic = await createClinic(cluster);
    const relay = await owned(startRelay(cluster.server, { host: ownAddress() }));
    await clinic.write({ cluster: { server: relay.url } });
    await isTried(clinic, 'tls-name-mismatch', 'Tried the name "localhost"');
  });

  test('a port that no explanation knows is found by trying', async () => {
    const clinic = await createClinic(cluster);
    const host = ownAddress();
    await owned(startRelay(cluster.server, { host, port: 6443 }));
    await clinic.write({ cluster: { server: `https://${host}:6433`, 'tls-server-name': 'localhost' } });
    await isTried(clinic, 'connection-refused', 'the API server is on port 6443');
  });

  test('a proxy that is not needed is found by trying', async () => {
    const clinic = await createClinic(cluster);
    const proxy = await owned(startHttpProxy({ targets: [] }));
    await clinic.write({ cluster: { server: `https://api.test:${port()}`, 'tls-server-name': 'localhost' } });
    const report = await clinic.diagnose({
      env: { HTTPS_PROXY: proxy.url },
      host: { lookup: resolver({ 'api.test': '127.0.0.1' }) },
    });
    expect(failureOf(report)).toMatchObject({ fixVerified: true, fix: expect.stringContaining('NO_PROXY') });
  });

  test.each([
    ['token-damaged', (token) => btoa(token)],
    ['token-damaged', (token) => `Bearer ${token}`],
    ['token-invalid-characters', (token) => `${token}\n`],
  ])('%s: the restored token is tried (%#)', async (code, damage) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: { token: damage(clinic.token) } });
    await isTried(clinic, code, 'the server then accepts you');
  });

  test('the command that restores a token is for the user that was examined', async () => {
    const clinic = await createClinic(cluster);
    const entry = (name, token) => ({ name, cluster: cluster.cluster, user: { token } });
    await clinic.write(kubeconfigText(entry('lab', clinic.token), entry('spare', btoa(clinic.token))));
    const report = await clinic.diagnose({ user: 'spare' });
    await clinic.paste([...commandsOf(report, 'token-damaged'), 'kubectl --user=spare auth whoami']);
  });

  test('decoding is not advised for a token that is refused either way', async () => {
    const clinic = await createClinic(cluster);
    const token = cluster.shiftToken(await cluster.mintServiceAccountToken('old'), -90_000);
    await clinic.write({ user: { token: btoa(token) } });
    const failure = failureOf(await clinic.diagnose());
    expect(failure).toMatchObject({ code: 'token-damaged', fix: expect.stringContaining('kubectl create token old') });
    expect(failure.fixVerified).toBeUndefined();
  });

  test('aws-actions/configure-aws-credentials#1219: --role names the role that the caller already is', async () => {
    const clinic = await createClinic(cluster);
    const role = 'arn:aws:iam::111122223333:role/ci/deploy';
    const refusal = (caller) =>
      `An error occurred (AccessDenied) when calling the AssumeRole operation: User: arn:aws:sts::111122223333:assumed-role/${caller}/job is not authorized to perform: sts:AssumeRole on resource: ${role}`;
    await clinic.script(
      'aws',
      `echo >> runs; case "$*" in *--role*) echo "$REFUSAL" >&2; exit 254;; esac\n${clinic.answer()}`,
    );
    await clinic.write(exec('aws', { args: ['eks', 'get-token', '--role', role, '--cluster-name', 'shop'] }));
    // Without the role, another caller would be another account.
    const other = await clinic.diagnose({ env: { REFUSAL: refusal('build') } });
    expect([told(other, 'exec-failed'), await readFile(clinic.scratch.path('runs'), 'utf8')]).toEqual([
      expect.stringContaining('trust policy'),
      '\n',
    ]);
    await isTried(clinic, 'exec-failed', 'you already are the role "deploy"', { env: { REFUSAL: refusal('deploy') } });
  });

  test("no credential goes to a server that has only someone else's name", async () => {
    const clinic = await createClinic(cluster);
    const certificate = await signCertificate(cluster.ca, { commonName: 'node', usage: 'server', dnsNames: ['node1'] });
    const witness = await startWitness({ authority: cluster.ca, certificate });
    await clinic.write({ cluster: { server: witness.url } });
    const failure = failureOf(await clinic.diagnose());
    expect([failure.code, failure.fixVerified, witness.credentials()]).toEqual(['tls-name-mismatch', undefined, []]);
  });

  test('no credential goes to a server that only the system trusts, while a CA is pinned', async () => {
    const clinic = await createClinic(cluster);
    const witness = await startWitness({});
    await clinic.write({ cluster: { server: witness.url } });
    const env = { SSL_CERT_FILE: await clinic.scratch.write('roots.pem', witness.authority.cert) };
    expect(told(await clinic.diagnose({ env }), 'tls-unknown-authority')).toContain('without your credential');
    expect(witness.credentials()).toEqual([]);
  });

  test('no credential goes to another port without verification', async () => {
    const clinic = await createClinic(cluster);
    const host = ownAddress();
    const witness = await startWitness({ host, port: 6443 });
    await clinic.write({
      cluster: {
        server: `https://${host}:8443`,
        'certificate-authority-data': undefined,
        'insecure-skip-tls-verify': true,
      },
    });
    expect([failureOf(await clinic.diagnose()).fixVerified, witness.credentials()]).toEqual([undefined, []]);
  });

  test('a trial starts no plugin that could open a browser', async () => {
    const clinic = await createClinic(cluster);
    await clinic.script('corp-login', `touch ran\n${clinic.answer()}`);
    await clinic.write({ cluster: { server: cluster.server.replace('https:', 'http:') }, ...exec('corp-login') });
    expect(commandsOf(await clinic.diagnose(), 'credential-withheld')).toHaveLength(1);
    await expect(readFile(clinic.scratch.path('ran'))).rejects.toThrow('ENOENT');
  });

  test('a guess ends with the command that decides it', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { server: `https://127.0.0.1:${await freePort()}` } });
    expect(told(await clinic.diagnose(), 'connection-refused')).toMatch(/a guess[^]*To decide.*\n {2}curl .*$/);
  });

  test('canonical/microk8s#1150: an expired CA is renewed, and not the certificate that it signed', async () => {
    const clinic = await createClinic(cluster);
    const authority = await createAuthority({
      commonName: '10.152.183.1',
      notBefore: inDays(-400),
      notAfter: inDays(-30),
    });
    const validity = { notBefore: inDays(-60), notAfter: inDays(300) };
    const certificate = await signCertificate(authority, {
      commonName: 'api',
      usage: 'server',
      ipAddresses: ['127.0.0.1'],
      ...validity,
    });
    await clinic.write({ cluster: (await startWitness({ authority, certificate })).cluster });
    const report = await clinic.diagnose();
    expect(told(report, 'tls-certificate-expired')).toContain('get the kubeconfig again');
    expect(commandsOf(report, 'tls-certificate-expired')).toEqual(['  microk8s refresh-certs --cert ca.crt']);
  });

  test('only a context that would work is suggested', async () => {
    const clinic = await createClinic(cluster);
    const entry = (name) => ({ name, cluster: cluster.cluster, user: { token: clinic.token } });
    const spoil = (text) =>
      text.replace('cluster: prod', 'cluster: gone').replace(/current-context: .*/, 'current-context: prd');
    await clinic.write(spoil(kubeconfigText(entry('prod'))));
    const report = await clinic.diagnose();
    expect([told(report, 'context-not-found'), commandsOf(report, 'context-not-found')]).toEqual([
      expect.stringContaining('"prod" cannot be used either'),
      [],
    ]);
    await clinic.write(spoil(kubeconfigText(entry('prod'), entry('staging'))));
    await clinic.fixes('context-not-found', 'use-context staging');
  });
}
