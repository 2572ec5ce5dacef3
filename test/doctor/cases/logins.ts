import { expect, test } from 'vitest';
import { type Cluster, certificateUser, clusterRoleBinding, unsignedJwt, until } from '../../../lab/index.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
import { commandsOf, createClinic, exec, inDays, problems, told } from '../clinic.js';

const HOPS = ['kubeconfig', 'credential', 'network', 'tls', 'identity', 'permission', 'kubelet'];

export function eksToken(minutesAgo) {
  const date = new Date(Date.now() - minutesAgo * 60_000).toISOString().replace(/[-:]|\.\d+/g, '');
  return `k8s-aws-v1.${Buffer.from(`https://sts.amazonaws.com/?X-Amz-Date=${date}&X-Amz-Expires=60`).toString('base64url')}`;
}

export function loginCases(cluster: Cluster) {
  const certificate = async (validity) =>
    certificateUser(await cluster.issueCertificate('root', { groups: ['system:masters'], ...validity }));
  const foreign = async (commonName, validity = {}) =>
    certificateUser(
      await signCertificate(await createAuthority({ commonName }), {
        commonName: 'root',
        usage: 'client',
        ...validity,
      }),
    );
  const account = async (seconds = 0, options = {}) => {
    await cluster.request(
      'POST',
      '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings',
      clusterRoleBinding('ci', 'system:serviceaccount:default:ci', 'cluster-admin'),
    );
    const token = await cluster.mintServiceAccountToken('ci', options);
    return seconds ? cluster.shiftToken(token, seconds) : token;
  };
  const deleted = async () => {
    const token = await cluster.mintServiceAccountToken('gone');
    await cluster.request('DELETE', '/api/v1/namespaces/default/serviceaccounts/gone');
    // The server hears of the deletion a moment later.
    await until(async () => (await cluster.request('GET', '/api', undefined, { token })).status === 401);
    return token;
  };
  const token = (make) => async () => ({ token: await make(cluster.staticTokens.admin) });

  test.each([
    ['a token', token((admin) => admin), 'you are "admin", with no stated expiry'],
    ['a certificate', () => certificate({}), /^you are "root" until .* \(in 36\dd/],
    ['a fresh one-day certificate', () => certificate({ notAfter: inDays(1) }), '"root"'],
    ['a service account', token(() => account()), /"system:serviceaccount:default:ci" until/],
    [
      'impersonation',
      async () => ({ ...(await certificate({})), as: 'eve', 'as-groups': ['system:masters'] }),
      'you act as "eve"',
    ],
  ])('a healthy login with %s gives one finding a hop and no warning', async (_name, user, identity) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: await user() });
    const report = await clinic.diagnose();
    expect(report).toMatchObject({ version: 1, ok: true });
    expect(report.findings.map(({ context, hop, status }) => [context, hop, status])).toEqual(
      HOPS.map((hop) => ['lab', hop, hop === 'kubelet' ? 'skip' : 'pass']),
    );
    expect(report.findings[4].summary).toMatch(identity);
  });

  const past = { notBefore: inDays(-400), notAfter: inDays(-35) };
  test.each([
    ['fail credential client-certificate-expired', () => certificate(past), '(35d ago)'],
    ['fail credential client-certificate-expired', () => foreign('k3s-client-ca@1700000000', past), 'restart k3s'],
    [
      'fail credential client-certificate-expired',
      () => foreign('kubernetes', { ...past, organizations: ['system:masters'] }),
      /\nWith kubeadm, renew/,
    ],
    [
      'fail credential client-certificate-expired',
      () => foreign('kubernetes', { ...past, organizations: ['dev'] }),
      'issue user root --group=dev\nIf this is',
    ],
    [
      'warn credential client-certificate-expiring',
      () => certificate({ notBefore: inDays(-360), notAfter: inDays(5) }),
      'expires',
    ],
    ['fail credential client-certificate-not-yet-valid', () => certificate({ notBefore: inDays(1) }), 'clock'],
    ['fail credential token-expired', token(() => account(-7200)), 'kubectl create token ci --namespace=default'],
    ['fail credential token-expired', token(() => eksToken(20)), 'aws eks update-kubeconfig'],
    ['warn credential token-expiring', token(() => account(-3300)), 'default/ci'],
    ['fail credential token-not-yet-valid', token(() => account(7200)), 'clock'],
    ['fail identity token-damaged', token((admin) => `Bearer ${admin}`), 'the word Bearer'],
    ['fail identity token-damaged', token((admin) => ` ${admin}`), 'system:anonymous'],
    ['fail identity token-damaged', token((admin) => `"${admin}"`), 'quotes'],
    ['fail identity token-damaged', token((admin) => `${admin}%`), 'zsh'],
    ['fail identity token-damaged', token(async () => btoa(await account())), 'base64'],
    ['fail identity token-damaged', token(async () => (await account()).slice(0, -10)), 'part missing'],
    ['fail identity token-damaged', token(async () => (await account()).slice(0, 200)), 'part missing'],
    ['fail identity token-wrong-audience', token(() => account(0, { audiences: ['vault'] })), '"vault"'],
    ['fail identity service-account-token-rejected', token(deleted), 'cannot show which'],
    [
      'fail identity oidc-token-rejected',
      token(() => unsignedJwt({ iss: 'https://id.example', aud: 'app' })),
      'id.example',
    ],
    ['fail identity unauthorized', token(() => 'no-such-token'), 'shows nothing'],
    ['fail identity eks-token-rejected', token(() => eksToken(1)), 'access entry'],
    ['fail identity client-certificate-untrusted', () => foreign('other-ca'), /CN=other-ca[^]*CN=lab-ca/],
    [
      'fail identity client-certificate-wrong-usage',
      async () => certificateUser(await signCertificate(cluster.ca, { commonName: 'a', usage: 'server' })),
      'clientAuth',
    ],
    ['fail identity anonymous', () => ({ username: 'admin', password: 'sample-password' }), 'since 1.19'],
  ])("%s, and the verdict is kubectl's (%#)", async (problem, user, hint) => {
    const clinic = await createClinic(cluster);
    const fields = await user();
    await clinic.write({ user: fields });
    const report = await clinic.diagnose();
    expect(problems(report)).toEqual([problem]);
    expect(told(report, problem.split(' ')[2])).toMatch(hint);
    expect(JSON.stringify(report)).not.toContain(fields.token?.slice(-12) ?? 'sample-password');
    expect(await clinic.kubectlWorks()).toBe(report.ok);
  });

  test('a user with no credential fails, and the server sees nobody', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: {} });
    expect(problems(await clinic.diagnose())).toEqual([
      'fail credential credential-missing',
      'fail identity anonymous',
    ]);
  });

  test('an expired certificate beside a good token is only a warning', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: { ...(await certificate(past)), token: clinic.token } });
    expect(problems(await clinic.diagnose())).toEqual(['warn credential client-certificate-expired']);
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('a plugin that returns a stale token, or that a static token hides, is named', async () => {
    const clinic = await createClinic(cluster);
    await clinic.script('tool', clinic.answer('v1beta1', { token: await account(-7200) }));
    await clinic.write(exec('tool'));
    expect(problems(await clinic.diagnose())).toEqual(['fail credential exec-credential-expired']);
    await clinic.write({ user: { ...exec('tool').user, token: 'left-over' } });
    expect(problems(await clinic.diagnose())).toEqual([
      'fail credential credential-hides-login',
      'fail identity unauthorized',
    ]);
    await clinic.write({ user: { ...exec('tool').user, token: clinic.token } });
    expect(problems(await clinic.diagnose())).toEqual(['warn credential credential-hides-login']);
  });

  test('a token file with a byte order mark fails as in kubectl, and the fix fixes it', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: { tokenFile: await clinic.scratch.write('my token', `\ufeff${clinic.token}`) } });
    const report = await clinic.diagnose();
    expect([problems(report), await clinic.kubectlWorks()]).toEqual([['fail credential file-byte-order-mark'], false]);
    await clinic.paste(commandsOf(report, 'file-byte-order-mark'));
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('where the signing keys are public, a token of another cluster is told from a deleted account', async () => {
    const clinic = await createClinic(cluster);
    await cluster.apply([clusterRoleBinding('keys', 'system:anonymous', 'system:service-account-issuer-discovery')]);
    const header = Buffer.from('{"alg":"ES256","kid":"another"}').toString('base64url');
    await clinic.write({ user: { token: (await account()).replace(/^[^.]+/, header) } });
    await expect
      .poll(async () => problems(await clinic.diagnose()), { timeout: 20_000 })
      .toEqual(['fail identity token-other-cluster']);
    await clinic.write({ user: { token: await deleted() } });
    expect(told(await clinic.diagnose(), 'service-account-token-rejected')).toContain('has its signing key');
    await cluster.request('DELETE', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/keys');
  });

  test.each([
    ['no-permissions', 'nobody', {}],
    ['forbidden', 'alice', { canI: ['patch:deploy'], namespace: 'kube-public' }],
    ['forbidden', 'alice', { canI: ['create:pods/exec'] }],
    ['forbidden', 'alice', { canI: ['list:nodes'] }],
    ['forbidden', 'alice', { canI: ['get:/metrics'] }],
    ['impersonation-forbidden', 'bob', { as: 'system:kube-scheduler' }],
  ])('%s for %s with %j ends once the advised binding is made', async (code, name, options) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: { token: cluster.staticTokens[name] } });
    const report = await clinic.diagnose(options);
    expect(problems(report)).toEqual([`fail permission ${code}`]);
    expect(told(report, code)).toContain(`"${name}" is not allowed to`);
    await clinic.paste(commandsOf(report, code).slice(-2), { KUBECONFIG: cluster.kubeconfig });
    await expect.poll(async () => problems(await clinic.diagnose(options)), { timeout: 20_000 }).toEqual([]);
  });

  test('a resource that the server does not have is not asked about', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    expect(problems(await clinic.diagnose({ canI: ['get:pods', 'get:pdos'] }))).toEqual([
      'fail permission resource-unknown',
    ]);
  });
}
