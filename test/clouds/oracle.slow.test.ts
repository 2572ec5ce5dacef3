// The real plugins are the oracles. In one network namespace, kubecred must make the same requests and print the same
// token, with a stanza that names the plugin and with the one that doctor writes in its place.
import { rm } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { startCloudNetwork } from '../../lab/cloud-network.js';
import { CLI, kubeconfigText } from '../../lab/index.js';
import { fetchTool, findGkePlugin } from '../../lab/tools.js';
import { createHost } from '../../src/core/host.js';
import { Secret } from '../../src/core/secret.js';
import { findReplacement } from '../../src/credentials/built-in/plugins.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { fc } from '../support/property.js';
import { SERVER_ID, serviceAccount, setUp, stanza, writeAzureCertificates } from './support.js';

const RUNS = Number(process.env.KUBECRED_RUNS ?? 12);
const LONG = { timeout: 120_000 + RUNS * 10_000 };

const oneOf = fc.constantFrom;
const often = (...values) => fc.option(oneOf(...values), { nil: undefined, freq: 6 });
const seldom = (...values) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, oneOf(...values));
const flagsOf = (flags: Record<string, string | undefined>) =>
  Object.entries(flags).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));

async function setUpOracle(name, program) {
  const world = await setUp();
  const { scratch, clouds, server } = world;
  const network = await owned(startCloudNetwork(clouds, scratch, [server.url]));
  const observe = async (command, args, env) => {
    clouds.calls.length = 0;
    const { code, stdout, stderr } = await network.run(command, args, {
      env: { METADATA_SERVER_DETECTION: undefined, ...env },
    });
    return { output: code === 0 ? JSON.parse(stdout) : undefined, calls: [...clouds.calls], stderr };
  };
  /** Resolves with whether the plugin gave a token. */
  const compare = async (args, env) => {
    await rm(scratch.path('home/.IdentityService'), { recursive: true, force: true });
    const theirs = await observe(program, args, env);
    await scratch.write(
      'home/.kube/config',
      kubeconfigText({ cluster: server.cluster, user: stanza([name, ...args].join(' ')) }),
    );
    const standIn = await observe(CLI, ['request', '/'], env);
    const label = JSON.stringify([args, env, theirs.stderr, standIn.stderr]);
    if (!theirs.output) {
      expect(standIn.stderr, label).toMatch(/exec-not-found|cloud-credentials-invalid/);
      return false;
    }
    const { token, expirationTimestamp } = theirs.output.status;
    expect([standIn.calls, standIn.output], label).toEqual([theirs.calls, `Bearer ${token}`]);
    const exec = { command: name, args: args.map((arg) => new Secret(arg)) };
    const { flags } = findReplacement(exec, createHost({ env }));
    const { calls, output } = await observe(CLI, flags ? ['get-token', ...flags] : args, env);
    expect([calls, output?.status.token], label).toEqual([theirs.calls, token]);
    const minutesLeft = (time) => time && Math.round((Date.parse(time) - Date.now()) / 600_000) * 10;
    expect(minutesLeft(output.status.expirationTimestamp), label).toBe(minutesLeft(expirationTimestamp));
    return true;
  };
  return { ...world, compare };
}

async function writeGoogleFiles({ scratch, clouds, json }) {
  const user = {
    type: 'authorized_user',
    client_id: 'gcloud',
    client_secret: 'a secret+',
    refresh_token: '1//refresh',
  };
  const service_account_impersonation_url =
    'https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/target@shop.iam.gserviceaccount.com:generateAccessToken';
  const exchange = (credential_source, more = {}) => ({
    type: 'external_account',
    audience: '//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/jobs',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: 'https://sts.googleapis.com/v1/token',
    credential_source,
    ...more,
  });
  const file = await scratch.write('job-token', 'job.token.one\n');
  const answer = {
    version: 1,
    success: true,
    token_type: 'urn:ietf:params:oauth:token-type:jwt',
    id_token: 'for-$GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE-$GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL',
  };
  const command = await scratch.write('get-job-token', `#!/bin/sh\ncat <<END\n${JSON.stringify(answer)}\nEND\n`, 0o755);
  const ec2 = 'http://169.254.169.254/latest';
  const files = [
    serviceAccount('deployer', 'https://oauth2.googleapis.com/token'),
    serviceAccount('elsewhere', `${clouds.url}/other-token`),
    serviceAccount('plain'),
    user,
    exchange({ file }),
    exchange(
      { file },
      { service_account_impersonation_url, service_account_impersonation: { token_lifetime_seconds: 1800 } },
    ),
    // As google-github-actions/auth writes it.
    exchange(
      {
        url: `${clouds.url}/job-token?audience=pool`,
        headers: { Authorization: 'Bearer of-the-job' },
        format: { type: 'json', subject_token_field_name: 'value' },
      },
      { service_account_impersonation_url },
    ),
    exchange(
      { file },
      {
        audience: '//iam.googleapis.com/locations/global/workforcePools/staff/providers/sso',
        workforce_pool_user_project: '7',
      },
    ),
    exchange({ executable: { command } }, { service_account_impersonation_url }),
    exchange({
      environment_id: 'aws1',
      region_url: `${ec2}/meta-data/placement/availability-zone`,
      url: `${ec2}/meta-data/iam/security-credentials`,
      imdsv2_session_token_url: `${ec2}/api/token`,
    }),
    { ...user, type: 'external_account_authorized_user', token_url: 'https://sts.googleapis.com/v1/oauthtoken' },
    {
      type: 'impersonated_service_account',
      service_account_impersonation_url,
      source_credentials: user,
      delegates: ['middle'],
    },
  ];
  return Promise.all(files.map((content, index) => json(`google-${index}.json`, content)));
}

describeNeeding(['conda', 'mounts'], 'against the real plugins', () => {
  const plugin = findGkePlugin();
  test.runIf(plugin)(`gke-gcloud-auth-plugin${plugin ? '' : ' (skipped: it is not installed)'}`, LONG, async () => {
    const world = await setUpOracle('gke-gcloud-auth-plugin', plugin);
    const { scratch, json, compare } = world;
    const files = await writeGoogleFiles(world);
    const DEFAULT = '--use_application_default_credentials';
    for (const file of [...files, undefined]) {
      const env = { GOOGLE_APPLICATION_CREDENTIALS: file, GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES: '1' };
      expect(await compare([DEFAULT], env), file).toBe(true);
    }
    expect(await compare([], { CLOUDSDK_AUTH_ACCESS_TOKEN: 'ya29.given' })).toBe(true);
    await json('logged-in/.config/gcloud/application_default_credentials.json', serviceAccount('usual'));
    await json('moved/application_default_credentials.json', serviceAccount('moved'));
    const cases = fc.record({
      flags: fc.record({
        use_application_default_credentials: often('true', 'true', 'false'),
        impersonate_service_account: seldom('other@shop.iam.gserviceaccount.com'),
        account: seldom('ada@example.com'),
        project: seldom('shop'),
      }),
      env: fc.record({
        GOOGLE_APPLICATION_CREDENTIALS: fc.option(oneOf(...files, '', 'absent.json', 'job-token'), {
          nil: undefined,
          freq: 3,
        }),
        CLOUDSDK_AUTH_ACCESS_TOKEN: seldom('ya29.given', ''),
        HOME: oneOf(scratch.home, scratch.path('logged-in')),
        KUBECONFIG: oneOf(scratch.path('home/.kube/config')),
        CLOUDSDK_CONFIG: seldom(scratch.path('moved')),
        GCE_METADATA_HOST: seldom('metadata.google.internal'),
        GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES: seldom('1'),
        AWS_REGION: seldom('us-east-2'),
        AWS_ACCESS_KEY_ID: seldom('AKIAENV'),
        AWS_SECRET_ACCESS_KEY: often('made-up'),
      }),
    });
    for (const { flags, env } of fc.sample(cases, RUNS)) await compare(flagsOf(flags), env);
  });

  test("Azure's kubelogin", LONG, async () => {
    const { scratch, clouds, compare } = await setUpOracle('kubelogin', await fetchTool('kubelogin'));
    const { pem, pfx } = await writeAzureCertificates(scratch);
    const [file, other] = [
      await scratch.write('federated', 'pod.token.one'),
      await scratch.write('other', 'pod.token.two'),
    ];
    const argsOf = (flags) => ['get-token', ...flagsOf({ 'server-id': SERVER_ID, ...flags })];
    const application = { AZURE_CLIENT_ID: 'app', AZURE_TENANT_ID: 'shop.example' };
    const job = {
      ACTIONS_ID_TOKEN_REQUEST_URL: `${clouds.url}/job-token?run=7`,
      ACTIONS_ID_TOKEN_REQUEST_TOKEN: 'of-the-job',
    };
    const platforms = [
      {},
      { IDENTITY_ENDPOINT: `${clouds.plainUrl}/msi`, IDENTITY_HEADER: 'of-the-app' },
      { MSI_ENDPOINT: `${clouds.plainUrl}/msi`, MSI_SECRET: 'of-the-run', DEFAULT_IDENTITY_CLIENT_ID: 'usual' },
      { MSI_ENDPOINT: `${clouds.plainUrl}/msi` },
    ];
    for (const [flags, env] of [
      [{ login: 'spn' }, { ...application, AZURE_CLIENT_SECRET: 'a+secret&~' }],
      [{ login: 'spn', 'client-certificate': pem, environment: 'AzureChinaCloud' }, application],
      [
        { login: 'spn', 'client-certificate': pfx },
        { ...application, AZURE_CLIENT_CERTIFICATE_PASSWORD: 'pfx-password' },
      ],
      [{ login: 'workloadidentity' }, { ...application, AZURE_FEDERATED_TOKEN_FILE: file }],
      [{ login: 'workloadidentity' }, { ...application, ...job }],
      [{ login: 'msi', 'identity-resource-id': '/subscriptions/1/deployer' }, {}],
      ...platforms.map((platform) => [{ login: 'msi' }, platform]),
    ]) {
      expect(await compare(argsOf(flags), env), JSON.stringify(flags)).toBe(true);
    }
    const cases = fc.record({
      flags: fc.record({
        login: oneOf('spn', 'workloadidentity', 'msi'),
        'server-id': oneOf(SERVER_ID, 'api://cluster/', 'api://cluster/.default'),
        'client-id': often('of-flag'),
        'tenant-id': often('tenant-of-flag'),
        'client-secret': often('secret-of-flag'),
        'client-certificate': seldom(pem, pfx),
        'client-certificate-password': often('pfx-password'),
        'federated-token-file': often(file),
        'identity-resource-id': seldom('/subscriptions/1/deployer'),
        environment: seldom('AzurePublicCloud', 'azureusgovernment', 'AzureChinaCloud', 'AzureStackCloud'),
        'authority-host': seldom('https://login.microsoftonline.us/'),
        'use-azurerm-env-vars': seldom('true', 'false'),
        'disable-environment-override': seldom('true'),
        'disable-instance-discovery': seldom('true'),
      }),
      env: fc.record({
        AAD_LOGIN_METHOD: seldom('spn', 'workloadidentity', 'msi', 'azurecli', ''),
        AAD_SERVICE_PRINCIPAL_CLIENT_ID: seldom('of-aad'),
        AAD_SERVICE_PRINCIPAL_CLIENT_SECRET: seldom('secret-of-aad'),
        AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE: seldom(pem),
        AZURE_CLIENT_ID: seldom('of-azure', ''),
        AZURE_CLIENT_SECRET: seldom('secret-of-azure', ''),
        AZURE_CLIENT_CERTIFICATE_PATH: seldom(pfx, ''),
        AZURE_TENANT_ID: seldom('tenant-of-azure'),
        AZURE_FEDERATED_TOKEN_FILE: seldom(other),
        AZURE_AUTHORITY_HOST: seldom('https://login.chinacloudapi.cn/', ''),
        ARM_CLIENT_ID: seldom('of-arm'),
        ARM_CLIENT_SECRET: seldom('secret-of-arm'),
        ARM_TENANT_ID: seldom('tenant-of-arm'),
      }),
      more: oneOf(job, ...platforms),
    });
    let agreed = 0;
    for (const { flags, env, more } of fc.sample(cases, RUNS))
      agreed += await compare(argsOf(flags), { ...env, ...more });
    expect(agreed).toBeGreaterThan(RUNS / 3);
  });
});
