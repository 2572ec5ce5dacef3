import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { type Cluster, certificateUser, kubeconfigText, unsignedJwt, until } from '../../../lab/index.js';
import { createAuthority, signCertificate } from '../../../src/pki/create.js';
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
