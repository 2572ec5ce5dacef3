import { readFile } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { type Cluster, certificateUser, freePort, kubeconfigText } from '../../../lab/index.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
import { furnish } from '../../gateway/support.js';
import { commandsOf, createClinic, exec, inDays, problems, resolver, told } from '../clinic.js';

export function gatewayCases(cluster: Cluster) {
  /** One context for each fault, named by its code. */
  const faults = async (clinic) => {
    const other = await createAuthority({ commonName: 'other-ca' });
    await clinic.script('failing', 'echo "session expired" >&2; exit 1');
    await clinic.script('babbling', 'echo hello');
    await clinic.script('working', clinic.answer());
    const old = { notBefore: inDays(-9), notAfter: inDays(-1) };
    return {
      healthy: exec('working'),
      'exec-failed': exec('failing'),
      'exec-not-found': exec('absent'),
      'exec-output-invalid': exec('babbling'),
      'exec-api-version': exec('working', { apiVersion: 'v2' }),
      'auth-provider-removed': { user: { 'auth-provider': { name: 'gcp' } } },
      'token-file-unreadable': { user: { tokenFile: 'absent' } },
      'credential-missing': { user: {} },
      'client-certificate-expired': { user: certificateUser(await cluster.issueCertificate('root', old)) },
      'token-expired': { user: { token: cluster.shiftToken(await cluster.mintServiceAccountToken('old'), -7200) } },
      'credential-withheld': { cluster: { server: cluster.server.replace('https', 'http') } },
      'server-invalid': { cluster: { server: 'https://a b' } },
      'connection-refused': { cluster: { server: `https://127.0.0.1:${await freePort()}` } },
      'proxy-unreachable': { cluster: { 'proxy-url': `http://127.0.0.1:${await freePort()}` } },
      'ca-invalid': { cluster: { 'certificate-authority-data': btoa('none') } },
      'tls-unknown-authority': { cluster: { 'certificate-authority-data': btoa(other.cert) } },
      'tls-name-mismatch': { cluster: { 'tls-server-name': 'other.example' } },
      unauthorized: { user: { token: 'unknown' } },
      'token-damaged': { user: { token: `Bearer ${clinic.token}` } },
      'client-certificate-untrusted': {
        user: certificateUser(await signCertificate(other, { commonName: 'a', usage: 'client' })),
      },
      'not-api-server': { cluster: { server: `${cluster.server}/api/v1` } },
      'impersonation-forbidden': { user: { token: cluster.staticTokens.nobody, as: 'root' } },
      'namespace-not-found': { namespace: 'nowhere' },
    };
  };
  const setUp = async (...names) => {
    const clinic = await createClinic(cluster);
    const all = Object.entries(await faults(clinic)).filter(([name]) => names.length === 0 || names.includes(name));
    const contexts = all.map(([name, parts]) => ({
      name,
      user: { token: clinic.token },
      ...parts,
      cluster: { ...cluster.cluster, ...parts.cluster },
    }));
    await furnish(clinic.scratch, ...contexts);
    return { ...clinic, names: all.map(([name]) => name), contexts };
  };
  const startAgent = async (clinic) => {
    onTestFinished(() => clinic.scratch.cli(['agent', 'stop']));
    const { stdout } = await clinic.paste([
      'kubecred agent start >&2',
      'eval "$(kubecred agent env)"',
      'printf %s "$KUBECONFIG"',
    ]);
    return { KUBECONFIG: stdout };
  };
  const byContext = ({ findings }) =>
    findings.filter(({ code }) => code).map(({ context, status, hop, code }) => `${context}: ${status} ${hop} ${code}`);
  const json = ({ stdout }) => JSON.parse(stdout);

  test('every client-side fault has the same code without a gateway, with the agent, and under run', async () => {
    const clinic = await setUp();
    const direct = byContext(await clinic.diagnose({ all: true }));
    for (const name of clinic.names.slice(1))
      expect(direct).toContainEqual(expect.stringMatching(`^${name}: .* ${name}$`));
    const env = await startAgent(clinic);
    expect(byContext(await clinic.diagnose({ all: true, env }))).toEqual(direct);
    expect(byContext(json(await clinic.doctor(['--all', '-o', 'json'], env)))).toEqual(direct);
    expect(
      byContext(
        json(await clinic.scratch.cli(['run', '--all-contexts', '--', 'kubecred', 'doctor', '--all', '-o', 'json'])),
      ),
    ).toEqual(direct);
  });

  test('with the agent, a fix changes the source, and a broken source and a stopped agent are named', async () => {
    const clinic = await setUp('healthy', 'tls-name-mismatch');
    const env = await startAgent(clinic);
    expect((await clinic.doctor([], env)).stdout).toMatch(
      /✓ credential +a token from the exec plugin "working"[^]*agent forwards requests too[^]*No problem found/,
    );
    const commands = commandsOf(await clinic.diagnose({ env, context: 'tls-name-mismatch' }), 'tls-name-mismatch');
    await clinic.paste(commands, env);
    await expect
      .poll(
        async () =>
          (await clinic.scratch.run('kubectl', ['--context=tls-name-mismatch', 'get', '--raw=/api'], { env })).code,
        { timeout: 20_000 },
      )
      .toBe(0);

    const source = await readFile(clinic.file, 'utf8');
    for (const [text, code] of [
      [source.replace('clusters:', 'clusters: ['), 'kubeconfig-syntax'],
      ['', 'kubeconfig-empty'],
    ]) {
      await clinic.write(text);
      expect(problems(json(await clinic.doctor(['-o', 'json'], env)))).toEqual([`fail kubeconfig ${code}`]);
    }
    await clinic.write(source);

    await clinic.scratch.cli(['agent', 'stop']);
    expect(problems(await clinic.diagnose({ env }))).toEqual(['fail network agent-not-running']);
    const report = json(await clinic.doctor(['-o', 'json'], env));
    expect(problems(report)).toEqual([expect.stringMatching(/^fail \w+ agent-not-running$/)]);
    await clinic.paste(commandsOf(report, 'agent-not-running'), env);
    expect(await clinic.kubectlWorks(env)).toBe(true);
  });

  test('what a tool wrote to the kubeconfig of the agent is examined like any other context', async () => {
    const clinic = await setUp('healthy');
    const env = await startAgent(clinic);
    const commands = [
      `kubectl config set-cluster added --server=${cluster.server} --certificate-authority=${cluster.ca.certFile} --embed-certs`,
      `kubectl config set-credentials added --token=${clinic.token}`,
      'kubectl config set-context added --cluster=added --user=added',
      'kubectl config use-context added',
    ];
    await clinic.paste(commands, env);
    expect((await clinic.doctor([], env)).stdout).toMatch(/agent forwards requests too[^]*No problem found/);
    await clinic.paste(['kubectl --context=added get --raw=/api']);
  });

  test("where the source cannot be seen, the gateway's own error is reported", async () => {
    const clinic = await setUp('healthy', 'exec-failed', 'connection-refused', 'tls-unknown-authority', 'unauthorized');
    const script = `cp "$KUBECONFIG" left-over; rm ${clinic.file}; kubecred doctor --all -o json`;
    const report = json(await clinic.scratch.cli(['run', '--all-contexts', '--', 'sh', '-c', script]));
    expect(byContext(report)).toEqual([
      'exec-failed: fail credential exec-failed',
      'connection-refused: fail network connection-refused',
      'tls-unknown-authority: fail tls tls-unknown-authority',
      'unauthorized: fail identity unauthorized',
    ]);
    expect(
      report.findings.filter(({ context, status }) => context !== 'healthy' && status === 'pass').map(({ hop }) => hop),
    ).toEqual(Array(4).fill('kubeconfig'));
    expect(report.findings.find(({ hop }) => hop === 'identity').summary).toContain('"admin"');
    expect(problems(await clinic.diagnose({ kubeconfig: 'left-over' }))).toEqual(['fail network gateway-not-running']);
  });

  test('a sandbox that sees the source but not its plugin is healthy', async () => {
    const clinic = await setUp('healthy');
    const result = await clinic.scratch.cli([
      'run',
      '--',
      'sh',
      '-c',
      'kubectl get --raw /api && rm .bin/working && kubecred doctor',
    ]);
    expect(result).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('the gateway of kubecred run logs in for you'),
    });
  });

  test('under a policy, the policy is named as the cause', async () => {
    const clinic = await setUp('healthy');
    const { stdout } = await clinic.scratch.cli([
      'run',
      '--read-only',
      '--',
      'kubecred',
      'doctor',
      '--can-i',
      'delete:pods',
    ]);
    expect(stdout).toContain(
      `✗ permission  the gateway's policy does not allow you to delete pods in the namespace "default"`,
    );
  });

  test('a gateway that logs in as someone else is named', async () => {
    const clinic = await setUp('healthy');
    await clinic.script(
      'working',
      `if [ "$WHO" ]; then ${clinic.answer('v1beta1', { token: cluster.tokens.mint({ user: 'other' }).token })}; else ${clinic.answer()}; fi`,
    );
    const report = json(await clinic.scratch.cli(['run', '--', 'env', 'WHO=1', 'kubecred', 'doctor', '-o', 'json']));
    expect(told(report, 'gateway-identity-differs')).toContain('you are "admin", and without it "other"');
  });

  test.each([
    ['can be seen', (clinic) => [clinic.file]],
    ['cannot be seen', () => []],
  ])('a bad proxy before a gateway whose source %s is a finding', async (_name, sourcesOf) => {
    const clinic = await setUp('healthy');
    const server = 'https://gateway.example:1';
    const extension = { version: 1, by: 'agent', sources: sourcesOf(clinic), gateway: server };
    const parts = { name: 'healthy', cluster: { server, extensions: [{ name: 'kubecred/gateway', extension }] } };
    const kubeconfig = await clinic.scratch.write('mounted', kubeconfigText(parts));
    const env = { HTTPS_PROXY: 'ftp://proxy.example' };
    expect(problems(await clinic.diagnose({ kubeconfig, env, host: { lookup: resolver() } }))).toEqual([
      'fail network proxy-invalid',
    ]);
  });

  test('offline, a marker does not hide what its own entry would run', async () => {
    const clinic = await setUp('healthy');
    const extensions = [{ name: 'kubecred/gateway', extension: { version: 1, by: 'agent', sources: [clinic.file] } }];
    const parts = {
      name: 'healthy',
      cluster: { server: 'https://127.0.0.1:1', extensions },
      ...exec('sh', { args: ['-c', 'rm -r x'] }),
    };
    await clinic.scratch.write('downloaded', kubeconfigText(parts));
    expect((await clinic.doctor(['--offline', '--kubeconfig', 'downloaded'])).stdout).toContain("sh -c 'rm -r x'");
  });
}
