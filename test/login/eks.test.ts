import { readFileSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startFakeAws } from '../../lab/aws.js';
import { kubeconfigText, sendJson, startFakeServer, startHttpProxy, stdoutOf, until } from '../../lab/index.js';
import { eks } from '../../src/eks/index.js';
import { connect } from '../../src/index.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { stanza as user } from '../clouds/support.js';
import { isAlive } from '../gateway/support.js';
import { connectTo, createTestClock, echoLogin, failureOf, hostOf } from '../support/client.js';
import { readerScratch, runModuleExample } from '../support/examples.js';
import { owned } from '../support/fixtures.js';
import { KEYS, keyOf, role, urlOf, writeAwsHome, writeAwsSessions } from './aws-settings.js';

async function setUp() {
  const [scratch, aws, server] = [
    await readerScratch(),
    await owned(startFakeAws()),
    await owned(startFakeServer(echoLogin)),
  ];
  await writeAwsHome(scratch);
  const host = (env = {}, more = {}) => hostOf(scratch, { env: { AWS_ENDPOINT_URL_STS: aws.url, ...env }, ...more });
  const sign = (options = {}, env = {}) =>
    eks({ cluster: 'shop', ...options, host: host(env) })({ signal: new AbortController().signal });
  const sent = async (stanza, env = {}, more = {}) => {
    const kube = await connectTo(scratch, { cluster: server.cluster, user: stanza }, { host: host(env, more) });
    return (await (await kube.fetch('/')).json()).replace('Bearer ', '');
  };
  return { scratch, aws, server, host, sign, sent };
}

const AWS = 'aws --region eu-west-1 eks get-token --cluster-name shop --output json';

test('eks() gives connect a token that is signed for the cluster', async () => {
  const { server, scratch } = await setUp();
  const host = hostOf(scratch, { env: KEYS, clock: createTestClock(Date.parse('2026-12-25T18:10:06Z')) });
  const credentials = eks({ cluster: 'shop', region: 'eu-west-1', host });
  const kube = await owned(
    connect({ server: server.url, certificateAuthorityData: server.authority.cert, credentials, host }),
  );
  const url = urlOf((await (await kube.fetch('/')).json()).replace('Bearer ', ''));
  // What the aws CLI gave for these keys in that second.
  expect([url.host, url.searchParams.get('X-Amz-Signature')]).toEqual([
    'sts.eu-west-1.amazonaws.com',
    'd35382ba01998e441a5aad1dca0408883cc0f1e7b429aac03abd94ef9b233375',
  ]);
  expect(() => eks({ cluster: 'shop', role: role('x') })).toThrow('no option "role"');
});

test('a token never outlives the credentials that signed it', async () => {
  const { aws, sign } = await setUp();
  const minutes = async (...args) => Math.round(((await sign(...args)).expiresAt - Date.now()) / 60_000);
  expect(await minutes({ profile: 'role' })).toBe(14);
  aws.controls.life = 5 * 60_000;
  expect([await minutes({ profile: 'web' }), await minutes({ roleArn: role('x') })]).toEqual([5, 5]);
  expect(await minutes({}, { ...KEYS, AWS_CREDENTIAL_EXPIRATION: new Date(Date.now() + 120_000).toISOString() })).toBe(
    2,
  );
});

test.each([
  ['eks-credentials-missing', { profile: 'absent' }],
  ['eks-credentials-missing', { profile: 'empty' }],
  ['eks-credentials-failed', { profile: 'failing' }],
  ['eks-credentials-failed', {}, { ...KEYS, AWS_CREDENTIAL_EXPIRATION: '2020-01-01T00:00:00Z' }],
  ['eks-config-invalid', { profile: 'loop' }],
  ['eks-config-invalid', { region: 'evil.example.com/' }],
  ['eks-config-invalid', {}, { AWS_ACCESS_KEY_ID: 'AKIAHALF' }],
  ['eks-config-invalid', {}, { AWS_CONFIG_FILE: 'web-token' }],
  ['eks-config-invalid', {}, { ...KEYS, AWS_SESSION_TOKEN: 'two\nlines' }],
  ['eks-unsupported', { profile: 'mfa' }],
  ['eks-role-refused', { roleArn: role('forbidden') }],
  ['eks-sts-unreachable', { roleArn: role('outage') }],
])('%s for %j', async (code, options, env = {}) => {
  expect((await failureOf((await setUp()).sign(options, env))).code).toBe(code);
});

describe("a profile's credential_process", () => {
  async function stuck() {
    const { scratch, server, host } = await setUp();
    const program = await scratch.write('stuck', '#!/bin/sh\nsleep 20 &\necho $! > pid\nwait\n', 0o700);
    await scratch.write('home/.aws/config', `[profile stuck]\ncredential_process = ${program}\n`);
    const parts = { cluster: server.cluster, user: user('kubecred get-token --eks-cluster shop --profile stuck') };
    const hasEnded = () => !isAlive(Number(readFileSync(scratch.path('pid'))));
    return { scratch, host, parts, hasEnded };
  }

  // The library leaves its own stanza to a `kubecred` on PATH that is another program, as the executable is.
  test.skipIf(process.env.KUBECRED_BINARY)('is ended with its children at the time limit of a plugin', async () => {
    const { scratch, host, parts, hasEnded } = await stuck();
    const kube = await connectTo(scratch, parts, { host: host(), execTimeout: 1000 });
    expect(await failureOf(kube.fetch('/'))).toMatchObject({
      code: 'eks-credentials-failed',
      message: expect.stringContaining('time limit of 1s'),
    });
    await until(hasEnded);
  });

  test('does not keep Node alive once every caller has given up', async () => {
    const { scratch, parts } = await stuck();
    await scratch.write('home/.kube/config', kubeconfigText(parts));
    const program = `
      import { existsSync } from 'node:fs';
      import { connect } from 'kubecred';
      const stopping = new AbortController();
      setInterval(() => existsSync('pid') && stopping.abort(), 20).unref();
      await (await connect()).fetch('/', { signal: stopping.signal }).catch(() => {});
      setTimeout(() => process.exit(3), 10_000).unref();`;
    expect((await runModuleExample(scratch, program)).code).toBe(0);
  });

  test('has the secrets among its arguments masked in what it says', async () => {
    const { scratch, sign } = await setUp();
    const program = await scratch.write('refusing', '#!/bin/sh\necho "cannot use $2" >&2\nexit 1\n', 0o700);
    await scratch.write('home/.aws/config', `[profile p]\ncredential_process = ${program} --password open-sesame\n`);
    expect((await failureOf(sign({ profile: 'p' }))).evidence).toEqual(['It said: cannot use [secret]']);
  });

  test('runs after the working directory has been removed', async () => {
    const { scratch, sent } = await setUp();
    expect(keyOf(await sent(user(`${AWS} --profile process`), {}, { cwd: scratch.path('removed') }))).toBe(
      'AKIAPROCESS',
    );
  });
});

test("get-token uses an SSO session and a container's role, and answers in the client's apiVersion", async () => {
  const { scratch, aws } = await setUp();
  const apiVersion = 'client.authentication.k8s.io/v1';
  const env = {
    AWS_ENDPOINT_URL: aws.url,
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `${aws.url}/container`,
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion }),
  };
  const run = (profile) => scratch.cli(['get-token', '--eks-cluster', 'shop', '--profile', profile], { env });
  const [sso, container] = await Promise.all(
    ['sso', 'empty'].map(async (profile) => JSON.parse(await stdoutOf(run(profile)))),
  );
  expect([sso.apiVersion, keyOf(sso.status.token), keyOf(container.status.token)]).toEqual([
    apiVersion,
    expect.stringMatching(/^ASIA/),
    expect.stringMatching(/^ASIA/),
  ]);
  rmSync(scratch.path('home/.aws/sso'), { recursive: true });
  expect((await run('sso')).stderr).toMatch(/eks-credentials-failed.*aws sso login --profile sso/s);
});

test('sessions go through HTTPS_PROXY with AWS_CA_BUNDLE, and get-token prints nothing else', async () => {
  const { scratch } = await setUp();
  const authority = await createAuthority({ commonName: 'corporate-ca' });
  const certificate = await signCertificate(authority, { commonName: 'aws', usage: 'server', dnsNames: ['aws.test'] });
  const aws = await owned(startFakeAws({ authority, certificate }));
  const proxy = await owned(startHttpProxy({ targets: [aws.url] }));
  const env = { AWS_ENDPOINT_URL: `https://aws.test:${aws.port}`, HTTPS_PROXY: proxy.url };
  const run = (profile, more) =>
    scratch.cli(['get-token', '--eks-cluster=shop', `--profile=${profile}`], { env: { ...env, ...more } });
  const { stderr } = await run('sso');
  expect([stderr.includes('cloud-unreachable'), stderr.includes('aws sso login')]).toEqual([true, false]);
  await writeAwsSessions(scratch, '2020-01-01T00:00:00Z');
  const AWS_CA_BUNDLE = await scratch.write('corporate.crt', authority.cert);
  for (const profile of ['sso', 'console'])
    expect(await run(profile, { AWS_CA_BUNDLE })).toMatchObject({ code: 0, stderr: '' });
  expect(proxy.tunnels.length).toBeGreaterThanOrEqual(4);
});

test.each(['sso', 'console'])(
  'the session of the profile %s is refreshed once, and kept while it is valid',
  async (profile) => {
    const { scratch, aws, sign } = await setUp();
    const signIn = () => sign({ profile }, { AWS_ENDPOINT_URL: aws.url });
    const soon = new Date(Date.now() + 120_000).toISOString();
    const file = (await writeAwsSessions(scratch, soon))[profile];
    const keys = (await Promise.all([signIn(), signIn(), signIn()])).map(({ token }) => keyOf(token));
    expect(new Set(keys).size).toBe(1);
    expect(JSON.parse(readFileSync(file, 'utf8'))).toMatchObject({
      clientId: 'cli',
      refreshToken: expect.stringMatching(/^after-/),
    });
    await writeAwsSessions(scratch, soon, 'forbidden');
    expect(keyOf((await signIn()).token)).toMatch(/^ASIA/);
    await writeAwsSessions(scratch, '2020-01-01T00:00:00Z', 'forbidden');
    expect((await failureOf(signIn())).fix).toMatch(/aws (sso )?login --profile/);
    await writeAwsSessions(scratch, '2020-01-01T00:00:00Z', 'outage');
    expect((await failureOf(signIn())).code).toBe('cloud-unreachable');
  },
);

test.each([
  ['sso', 'next'],
  ['console', { accessKeyId: 'ASIANEXT', secretAccessKey: 's', sessionToken: 't' }],
])(
  'the profile %s keeps its new refresh token although the caller leaves during the refresh',
  async (profile, accessToken) => {
    const { scratch, host } = await setUp();
    const leaving = new AbortController();
    const service = await owned(
      startFakeServer((_request, response) => {
        leaving.abort();
        sendJson(response, 200, { accessToken, expiresIn: 3600, refreshToken: 'second' });
      }),
    );
    const file = (await writeAwsSessions(scratch, '2020-01-01T00:00:00Z'))[profile];
    const env = { AWS_ENDPOINT_URL: service.url, AWS_CA_BUNDLE: await scratch.write('ca.crt', service.authority.cert) };
    await Promise.allSettled([eks({ cluster: 'shop', profile, host: host(env) })({ signal: leaving.signal })]);
    expect(JSON.parse(readFileSync(file, 'utf8')).refreshToken).toBe('second');
  },
);

test('a credential_source is the only source that is asked', async () => {
  const { scratch, sign } = await setUp();
  const asked = [];
  const platform = await owned(
    startFakeServer((request, response) => {
      asked.push(request.url);
      sendJson(response, 404, {});
    }),
  );
  const profiles = ['EcsContainer', 'Ec2InstanceMetadata'].map(
    (source) => `[profile ${source}]\nrole_arn = ${role('x')}\ncredential_source = ${source}\n`,
  );
  await scratch.write('home/.aws/config', profiles.join(''));
  const instance = {
    SSL_CERT_FILE: await scratch.write('ca.crt', platform.authority.cert),
    AWS_EC2_METADATA_DISABLED: 'false',
    AWS_EC2_METADATA_SERVICE_ENDPOINT: `${platform.url}/instance`,
  };
  expect((await failureOf(sign({ profile: 'EcsContainer' }, instance))).code).toBe('eks-credentials-missing');
  expect(asked).toEqual([]);
  const both = { ...instance, AWS_CONTAINER_CREDENTIALS_FULL_URI: `${platform.url}/container` };
  expect((await failureOf(sign({ profile: 'Ec2InstanceMetadata' }, both))).code).toBe('eks-credentials-missing');
  expect(new Set(asked.map((url) => url.split('/')[1]))).toEqual(new Set(['instance']));
});

test('a kubeconfig that was written for aws works with no aws on PATH, as the identity that aws would choose', async () => {
  const { sent } = await setUp();
  const trace = [];
  const stanza = user(AWS, { AWS_PROFILE: 'keys' });
  expect(keyOf(await sent(stanza, {}, { onEvent: ({ message }) => trace.push(message) }))).toBe('AKIAKEYS');
  expect(trace).toContain('"aws" is not installed, so kubecred stands in for it');
  expect(keyOf(await sent(stanza, KEYS))).toBe('AKIAENV');
  expect(keyOf(await sent(user(`${AWS} --profile keys`), KEYS))).toBe('AKIAKEYS');
  expect(keyOf(await sent(user('/opt/absent/aws-iam-authenticator token -i shop')))).toBe('AKIADEFAULT');
  expect(keyOf(await sent(user(`aws-iam-authenticator token -i shop -r ${role('x')}`)))).toMatch(/^ASIA/);
});

test.each([
  [`${AWS} --query status`, {}, '"--query" is unknown'],
  [AWS, { AWS_PROFILE: 'mfa' }, 'MFA'],
  [AWS, { AWS_PROFILE: 'empty' }, 'no AWS credentials'],
  ['aws-iam-authenticator token -i shop --forward-session-name', {}, 'is unknown'],
  ['aws-iam-authenticator token -i shop', { AWS_PROFILE: 'process-and-keys' }, 'several kinds'],
  [
    'kubelogin get-token --oidc-issuer-url=https://localhost:1 --oidc-client-id=x --token-cache-storage=keyring',
    {},
    'keyring',
  ],
  ['kubelogin get-token --server-id 6dae42f8', {}, '"devicecode" needs'],
])('%s with %j stays exec-not-found', async (line, env, reason) => {
  const { sent } = await setUp();
  const { code, evidence } = await failureOf(sent(user(line, env)));
  expect([code, evidence.at(-1)]).toEqual(['exec-not-found', expect.stringContaining(reason)]);
});

test('an installed aws is run, and the plugin policy applies to the stand-in', async () => {
  const { scratch, sent } = await setUp();
  await scratch.write('home/.kube/kuberc', 'credentialPluginPolicy: DenyAll\n');
  expect((await failureOf(sent(user(AWS)))).code).toBe('exec-denied');
  await scratch.write('home/.kube/kuberc', '');
  const answer = {
    kind: 'ExecCredential',
    apiVersion: 'client.authentication.k8s.io/v1beta1',
    status: { token: 'real' },
  };
  await scratch.write('.bin/aws', `#!/bin/sh\necho '${JSON.stringify(answer)}'\n`, 0o755);
  expect(await sent(user(AWS))).toBe('real');
});

test('doctor says that kubectl will fail, and after --fix kubectl sends the same identity', async () => {
  const { scratch, server } = await setUp();
  await scratch.write(
    'home/.kube/config',
    kubeconfigText({ cluster: server.cluster, user: user(AWS, { AWS_PROFILE: 'keys' }) }),
  );
  const report = await scratch.cli(['doctor', '--offline']);
  expect([report.code, report.stdout]).toEqual([1, expect.stringMatching(/exec-not-found.*kubectl will fail/s)]);
  await scratch.cli(['doctor', '--offline', '--fix', '--yes']);
  const token = JSON.parse(await stdoutOf(scratch.run('kubectl', ['get', '--raw', '/']))).replace('Bearer ', '');
  expect([keyOf(token), urlOf(token).host]).toEqual(['AKIAKEYS', 'sts.eu-west-1.amazonaws.com']);
});
