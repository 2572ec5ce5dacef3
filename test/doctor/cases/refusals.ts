import { chmod, readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { type Cluster, certificateUser, kubeconfigText, unsignedJwt, until } from '../../../lab/index.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
import { runModuleExample } from '../../support/examples.js';
import { commandsOf, createClinic, exec, problems, told } from '../clinic.js';
import { eksToken } from './logins.js';

const GET_TOKEN = ['--region', 'eu-west-1', 'eks', 'get-token', '--cluster-name', 'shop'];
const KEYS = { AWS_ACCESS_KEY_ID: 'AKIAOTHER', AWS_SECRET_ACCESS_KEY: 'sample-aws-secret' };

export function refusalCases(cluster: Cluster) {
  /** The real AWS CLI is tried in aws.slow.test.ts. */
  const withAws = async (misbehave, fields = {}, name = 'lab') => {
    const clinic = await createClinic(cluster);
    await clinic.script('aws', `${misbehave(clinic)}\n${clinic.answer()}`);
    await clinic.write({ name, ...exec('aws', { args: GET_TOKEN, ...fields }) });
    return clinic;
  };
  const signs = (clinic) => `${clinic.answer('v1beta1', { token: eksToken(0) })}; exit`;
  const profile = { env: [{ name: 'AWS_PROFILE', value: 'prod' }] };

  test('aws/aws-cli#7794, kubernetes-sigs/aws-iam-authenticator#105: keys in the shell override the profile', async () => {
    const clinic = await withAws((own) => `if [ "$AWS_ACCESS_KEY_ID" ]; then ${signs(own)}; fi`, profile);
    await clinic.fixes('eks-token-rejected', /override the profile "prod"[^]*--profile prod in exec.args/, {
      env: KEYS,
    });
  });

  test.each([
    [
      'a profile in the shell does not exist',
      { AWS_PROFILE: 'nosuch' },
      'The config profile (nosuch) could not be found',
      'the profile "nosuch" does not exist',
    ],
    [
      'aws/aws-cli#5971',
      KEYS,
      'An error occurred (ExpiredToken) when calling the AssumeRole operation: The security token included in the request is expired',
      'the AWS keys in this shell',
    ],
  ])('%s: the variable is removed', async (_report, env, said, cause) => {
    const clinic = await withAws(() => `if [ "$${Object.keys(env)[0]}" ]; then echo '${said}' >&2; exit 255; fi`);
    await clinic.fixes('exec-failed', cause, { env });
  });

  test('rancher/rancher#9114: the AWS CLI prints text', async () => {
    const clinic = await withAws(
      () =>
        `if [ "$AWS_DEFAULT_OUTPUT" != json ]; then printf 'v1beta1\\tExecCredential\\nSTATUS\\tx\\n'; exit; fi\ntest "$#" = 6 || exit 1`,
    );
    await clinic.fixes('exec-output-invalid', 'output format is not JSON', { env: { AWS_DEFAULT_OUTPUT: 'text' } });
  });

  test('aws/aws-cli#5075: an EKS identity that is on no list gets both lists, with its own names', async () => {
    const clinic = await withAws(signs, profile);
    const text = told(await clinic.diagnose(), 'eks-token-rejected');
    expect(text).toMatch(
      /a guess[^]*--cluster-name=shop --region=eu-west-1 --profile=prod[^]*CONFIG_MAP[^]*configmap aws-auth/,
    );
    expect(text).not.toContain('CLUSTER');
  });

  test('an EKS token for another cluster name is told from a missing access entry', async () => {
    const clinic = await withAws(signs, {}, 'arn:aws:eks:eu-west-1:111122223333:cluster/shop-2');
    expect(told(await clinic.diagnose(), 'eks-token-rejected')).toContain('Write "shop-2" as');
  });

  test('digitalocean/doctl#1870: the stored token is removed before auth init', async () => {
    const clinic = await createClinic(cluster);
    await clinic.scratch.write('stored', 'old');
    const refuse = 'echo "Error: GET https://api.digitalocean.com/v2/x: 401 Unable to authenticate you" >&2; exit 1';
    await clinic.script(
      'doctl',
      `case "$*" in "auth remove --context=default") rm stored;; "auth init"*) test ! -e stored && echo new > stored;;\n*) grep -q new stored || { ${refuse}; }; ${clinic.answer()};; esac`,
    );
    await clinic.write(exec('doctl'));
    await clinic.fixes('exec-failed', 'Remove the stored one first');
  });

  test('a plugin that kuberc forbids is allowed by the advised entry, in kubectl too', async () => {
    const clinic = await createClinic(cluster);
    await clinic.script('tool', clinic.answer());
    await clinic.write(exec('tool'));
    const kuberc =
      'apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:\n  - name: sh\n';
    await clinic.scratch.write('home/.kube/kuberc', kuberc);
    await clinic.scratch.write(
      'home/.kube/kuberc',
      `${kuberc}${commandsOf(await clinic.diagnose(), 'exec-denied')[0]}\n`,
    );
    expect([problems(await clinic.diagnose()), await clinic.kubectlWorks()]).toEqual([[], true]);
  });

  test.each(['kubernetes.svc.default', 'k3s', 'unknown'])(
    'the default audience %s is not blamed for a refusal',
    async (audience) => {
      const clinic = await createClinic(cluster);
      await clinic.write({ user: { token: await cluster.mintServiceAccountToken('kops', { audiences: [audience] }) } });
      expect(problems(await clinic.diagnose())).toEqual(['fail identity service-account-token-rejected']);
    },
  );

  test('a revoked token that issue made is made again by issue', async () => {
    const clinic = await createClinic(cluster);
    const admin = { KUBECONFIG: cluster.kubeconfig };
    await clinic.paste(
      [`kubecred issue serviceaccount deployer --clusterrole cluster-admin --duration 2h --out ${clinic.file}`],
      admin,
    );
    await clinic.paste(['kubectl delete secret -l app.kubernetes.io/managed-by=kubecred'], admin);
    // The server remembers a good token for ten seconds, but not this copy that is one second older.
    const text = await readFile(clinic.file, 'utf8');
    const [token] = /eyJ[\w-]+\.[\w-]+\.[\w-]+/.exec(text);
    await clinic.write(text.replace(token, cluster.shiftToken(token, -1)));
    await until(async () => !(await clinic.kubectlWorks()));
    const commands = commandsOf(await clinic.diagnose(), 'service-account-token-rejected');
    expect(commands).toEqual([expect.stringMatching(/^ {2}kubecred issue serviceaccount deployer .*--out /)]);
    await clinic.paste(commands, admin);
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test.each([
    [{ email: 'a@b.example', email_verified: false }, 'email_verified claim is false'],
    [{ typ: 'Bearer', aud: 'account', azp: 'kubernetes' }, 'an access token for another service'],
    [{ _claim_names: { groups: 'src1' } }, /possibly the identity is in too many groups[^]*a guess/],
    [{ iss: 'http://id.example' }, 'its issuer is not https'],
    [{}, /claims are .*"iss", "aud"[^]*a guess/],
  ])('a JWT with %j shows why it is refused', async (claims, cause) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ user: { token: unsignedJwt({ iss: 'https://id.example', aud: 'app', ...claims }) } });
    expect(told(await clinic.diagnose(), 'oidc-token-rejected')).toMatch(cause);
  });

  test("a context with another cluster's user gets its own", async () => {
    const clinic = await createClinic(cluster);
    const other = await createAuthority({ commonName: 'other-ca' });
    const text = kubeconfigText(
      {
        name: 'prod',
        cluster: cluster.cluster,
        user: certificateUser(await cluster.issueCertificate('root', { groups: ['system:masters'] })),
      },
      {
        name: 'test',
        cluster: { ...cluster.cluster, 'certificate-authority-data': btoa(other.cert) },
        user: certificateUser(await signCertificate(other, { commonName: 'root', usage: 'client' })),
      },
    );
    await clinic.write(text.replace('user: prod', 'user: test'));
    await clinic.fixes('client-certificate-untrusted', 'belongs to that cluster');
  });

  test('kubernetes/kops#10723: a file with no credential is exported again, and one with a spare user names it', async () => {
    const clinic = await createClinic(cluster);
    const unnamed = clinic.text({ name: 'shop.k8s.local' }).replace('user: shop.k8s.local', 'user: ""');
    await clinic.write(unnamed.replace(/^users:[^]*/m, 'users: null\n'));
    await clinic.script(
      'kops',
      `test "$*" = "export kubeconfig --name=shop.k8s.local --admin" && cp ${cluster.kubeconfig} ${clinic.file}`,
    );
    await clinic.fixes('credential-missing', 'holds no credential at all');
    await clinic.write(unnamed);
    await clinic.fixes('credential-missing', 'name it');
  });

  const bind = (name, namespace, subject, kind, role) =>
    cluster.request('POST', `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`, {
      metadata: { name },
      subjects: [subject],
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: role },
    });
  const tokenOf = (user) => cluster.tokens.mint({ user, groups: [] }).token;

  test('a service account has its rights in its own namespace', async () => {
    const clinic = await createClinic(cluster);
    await bind(
      'own',
      'kube-public',
      { kind: 'ServiceAccount', name: 'own', namespace: 'kube-public' },
      'ClusterRole',
      'cluster-admin',
    );
    await clinic.write({ user: { token: await cluster.mintServiceAccountToken('own', { namespace: 'kube-public' }) } });
    await expect
      .poll(async () => told(await clinic.diagnose(), 'no-permissions'), { timeout: 20_000 })
      .toContain('in its own namespace');
    await clinic.paste([...commandsOf(await clinic.diagnose(), 'no-permissions'), 'kubectl get pods']);
  });

  test('rancher/rancher#17409: a binding names a role that does not exist', async () => {
    const clinic = await createClinic(cluster);
    await bind('orphan', 'default', { kind: 'User', name: 'u-1' }, 'ClusterRole', 'p-edit');
    await clinic.write({ user: { token: tokenOf('u-1') } });
    await expect
      .poll(async () => told(await clinic.diagnose(), 'no-permissions'), { timeout: 20_000 })
      .toContain('clusterrole "p-edit", which does not exist');
  });

  test("a node's identity is not granted more", async () => {
    const clinic = await withAws((own) => `${own.answer('v1beta1', { token: tokenOf('system:node:ip-1') })}; exit`);
    const report = await clinic.diagnose({ canI: ['create:deployments'] });
    expect([told(report, 'forbidden'), commandsOf(report, 'forbidden')]).toEqual([
      expect.stringContaining("this machine's own cloud role"),
      [],
    ]);
  });

  test('doitintl/kubeip#35: a pod runs as the default account', async () => {
    const clinic = await createClinic(cluster);
    await clinic.scratch.write('pod/token', await cluster.mintServiceAccountToken('default'));
    await clinic.scratch.write('pod/ca.crt', cluster.ca.cert);
    const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(cluster.server).port };
    const report = await clinic.diagnose({
      env,
      canI: ['create:secrets'],
      host: { serviceAccountDir: clinic.scratch.path('pod') },
    });
    expect(told(report, 'forbidden')).toContain('Set serviceAccountName');
  });

  test("kubernetes/cloud-provider-gcp#554, #1122: GKE's plugin answers with the token of the last account", async () => {
    const clinic = await createClinic(cluster);
    const cache = await clinic.scratch.write('home/.kube/gke_gcloud_auth_plugin_cache', '{}');
    await clinic.script(
      'gke-gcloud-auth-plugin',
      `if [ -e ${cache} ]; then ${clinic.answer('v1beta1', { token: tokenOf('a@b.example') })}; else ${clinic.answer()}; fi`,
    );
    await clinic.write(exec('gke-gcloud-auth-plugin'));
    await clinic.paste(commandsOf(await clinic.diagnose(), 'no-permissions'));
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('99designs/aws-vault#344: a whole command line is written as the command', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write(exec('aws-vault exec admin -- aws-iam-authenticator'));
    expect(told(await clinic.diagnose(), 'exec-not-found')).toContain('each other word as an item of exec.args');
  });

  test.each([
    ['dtzar/helm-kubectl#5', '/Users/me/.minikube/ca.crt', 'kubeconfig-other-os'],
    ['kubernetes/ingress-nginx#3261', '/home/absent/.minikube/ca.crt', 'ca-unreadable'],
  ])('%s: only the kubeconfig is mounted into a container', async (_report, file, code) => {
    const clinic = await createClinic(cluster);
    await clinic.write({ cluster: { 'certificate-authority-data': undefined, 'certificate-authority': file } });
    expect(told(await clinic.diagnose({ env: { container: 'docker' } }), code)).toMatch(/Mount the file[^]*--flatten/);
  });

  test('kubernetes/minikube#5417: the kubeconfig cannot be read by its user', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({}, 0o200);
    for (const folder of ['.', 'home', 'home/.kube']) await chmod(clinic.scratch.path(folder), 0o755);
    // Root reads every file, so it becomes another user once doctor's code is loaded.
    const code = `import { diagnose } from 'kubecred';
      await diagnose({ kubeconfig: 'absent' });
      if (process.getuid() === 0) process.setuid(65534);
      console.log((await diagnose({ offline: true })).findings[0].fix);`;
    const { stdout } = await runModuleExample(clinic.scratch, code);
    expect(stdout).toContain(`  ${process.getuid() === 0 ? 'sudo chown 65534' : 'chmod u+rw'} ${clinic.file}`);
  });

  test('a cluster and a user with no context are joined', async () => {
    const clinic = await createClinic(cluster);
    await clinic.write(clinic.text().replace(/^current-context:[^]*(?=^clusters)/m, ''));
    await clinic.fixes('no-current-context', 'Join its cluster and its user');
  });

  test('a namespace that does not exist gets the nearest name', async () => {
    const clinic = await createClinic(cluster);
    await cluster.request('POST', '/api/v1/namespaces', { metadata: { name: 'shop' } });
    await clinic.write({ namespace: 'shpo' });
    const report = await clinic.diagnose();
    expect(problems(report)).toEqual(['warn permission namespace-not-found']);
    await clinic.paste([...commandsOf(report, 'namespace-not-found'), 'kubectl create configmap in-shop']);
    expect(commandsOf(await clinic.diagnose({ namespace: 'shpo' }), 'namespace-not-found')).toEqual([
      '  --namespace=shop',
    ]);
    await clinic.paste(commandsOf(await clinic.diagnose({ namespace: 'warehouse' }), 'namespace-not-found'));
    expect(problems(await clinic.diagnose({ namespace: 'warehouse' }))).toEqual([]);
  });

  test.each([
    ['craete:deployments', 'verb-unknown', 'create:deployments'],
    ['apply:deploy', 'verb-unknown', 'patch:deploy'],
    ['exec:pods', 'verb-unknown', 'create:pods/exec'],
    ['get:deploymnets', 'resource-unknown', 'get:deployments'],
    ['get:pods/logs', 'resource-unknown', 'get:pods/log'],
  ])('--can-i %s is a typing error, also for an administrator', async (right, code, meant) => {
    const clinic = await createClinic(cluster);
    await clinic.write();
    expect(commandsOf(await clinic.diagnose({ canI: [right] }), code)).toEqual([`  --can-i=${meant}`]);
    expect(problems(await clinic.diagnose({ canI: [meant, 'use:deployments', 'get:nodes/metrics'] }))).toEqual([]);
  });
}
