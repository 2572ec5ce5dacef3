// Each cloud's kubeconfig for a job, unchanged, against a real API server. The token services have their real names.
import { rmSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startCloudNetwork } from '../../lab/cloud-network.js';
import { CLI, fetchBinaries, kubeconfigText, stdoutOf } from '../../lab/index.js';
import { KEYS } from '../login/aws-settings.js';
import { WHO_AM_I } from '../support/client.js';
import { examples } from '../support/examples.js';
import { owned, useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { SERVER_ID, serviceAccount, setUp, stanza } from './support.js';

const AZURE = { AZURE_TENANT_ID: 'shop', AZURE_CLIENT_ID: 'app' };
const KUBELOGIN = `kubelogin get-token --server-id ${SERVER_ID}`;
const GKE = 'gke-gcloud-auth-plugin --use_application_default_credentials';

const JOBS = [
  [GKE, { GOOGLE_APPLICATION_CREDENTIALS: 'key.json' }],
  [GKE, { METADATA_SERVER_DETECTION: undefined }],
  [
    `${KUBELOGIN} --login spn --environment AzurePublicCloud --tenant-id shop --client-id app`,
    { AAD_SERVICE_PRINCIPAL_CLIENT_SECRET: 'made-up' },
  ],
  [`${KUBELOGIN} --login workloadidentity`, { ...AZURE, AZURE_FEDERATED_TOKEN_FILE: 'federated' }],
  [`${KUBELOGIN} --login msi`, {}],
  [
    'doctl kubernetes cluster kubeconfig exec-credential --version=v1beta1 --context=default c0ffee',
    { DIGITALOCEAN_ACCESS_TOKEN: 'made-up' },
  ],
];

describeNeeding(['mounts'], 'a job', () => {
  const cluster = useCluster();

  async function setUpJob() {
    const { scratch, clouds, json } = await setUp();
    clouds.controls.token = cluster.staticTokens.alice;
    await json('key.json', serviceAccount('deployer', 'https://oauth2.googleapis.com/token'));
    await scratch.write('federated', 'pod.token.one');
    return { scratch, network: await owned(startCloudNetwork(clouds, scratch, [cluster.server])) };
  }

  test('logs in under run and in the library, with only Node on PATH', { timeout: 300_000 }, async () => {
    const { scratch, network } = await setUpJob();
    for (const name of readdirSync(scratch.bin)) if (name !== 'node') rmSync(scratch.path('.bin', name));
    const whoami = [(await fetchBinaries()).kubectl, 'auth', 'whoami', '-o', 'jsonpath={.status.userInfo.username}'];
    const program = await scratch.write(
      'program.mjs',
      `import { connect } from 'kubecred';
      const reply = await (await connect()).fetch(...${JSON.stringify(WHO_AM_I)});
      process.stdout.write((await reply.json()).status.userInfo.username);`,
    );
    for (const [line, env] of JOBS) {
      const user = { exec: { ...stanza(line).exec, provideClusterInfo: line === GKE, interactiveMode: 'IfAvailable' } };
      await scratch.write('home/.kube/config', kubeconfigText({ cluster: cluster.cluster, user }));
      const runs = [network.run(CLI, ['run', '--', ...whoami], { env }), network.run('node', [program], { env })];
      expect(await Promise.all(runs.map(stdoutOf)), line).toEqual(['alice', 'alice']);
    }
  });

  test("logs in through the agent, with its shell's variables", { timeout: 300_000 }, async () => {
    const { scratch, network } = await setUpJob();
    await scratch.write('home/.kube/config', kubeconfigText({ cluster: cluster.cluster, user: stanza(GKE) }));
    const script = `
      kubecred agent start >&2
      trap 'kubecred agent stop >&2' EXIT
      export GOOGLE_APPLICATION_CREDENTIALS=$PWD/key.json
      eval "$(kubecred agent env)"
      kubectl auth whoami -o jsonpath={.status.userInfo.username}`;
    expect(await stdoutOf(network.run('bash', ['-ec', script]))).toBe('alice');
  });

  test('can follow the manual', { timeout: 300_000 }, async () => {
    const { scratch, network } = await setUpJob();
    const env = {
      ...KEYS,
      ...AZURE,
      AZURE_CLIENT_SECRET: 'made-up',
      GOOGLE_APPLICATION_CREDENTIALS: 'key.json',
      DIGITALOCEAN_ACCESS_TOKEN: 'made-up',
      CLUSTER_ID: 'c0ffee',
      SERVER: cluster.server,
      CA: cluster.cluster['certificate-authority-data'],
    };
    for (const code of examples('docs/clouds.md', 'sh')) {
      expect(JSON.parse(await stdoutOf(network.run('bash', ['-ec', code], { env }))).kind, code).toBe('ExecCredential');
    }
    const [program] = examples('docs/clouds.md', 'js');
    for (const code of [program, program.replaceAll('gke', 'aks')]) {
      expect(await stdoutOf(network.run('node', [await scratch.write('example.mjs', code)], { env }))).toBe('200\n');
    }
  });
});
