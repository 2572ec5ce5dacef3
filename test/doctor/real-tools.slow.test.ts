import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { startCloudNetwork } from '../../lab/cloud-network.js';
import { startFakeClouds } from '../../lab/clouds.js';
import { findProgram } from '../../lab/find-program.js';
import { CLI, fetchTool, grant, sendJson } from '../../lab/index.js';
import { findGkePlugin } from '../../lab/tools.js';
import { serviceAccount } from '../clouds/support.js';
import { owned, useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { commandsOf, createClinic, exec, told } from './clinic.js';

const cluster = useCluster();

describeNeeding(['conda'], 'with helm', () => {
  test('each fix grants what an install lacks, until it works', { timeout: 600_000 }, async () => {
    const clinic = await createClinic(cluster);
    const { scratch } = clinic;
    await scratch.link('helm', await fetchTool('helm'));
    await scratch.write('chart/Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n');
    await scratch.write('chart/templates/map.yaml', 'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: web }\n');
    await cluster.apply(grant('installer', [{ verbs: ['list'], resources: ['pods'] }]));
    await clinic.write({ user: { token: cluster.tokens.mint({ user: 'installer', groups: [] }).token } });
    const refused = [];
    // A failed install may keep its name, so each attempt has its own.
    for (let attempt = 0; attempt < 10; attempt++) {
      const command = ['helm', 'install', `web-${attempt}`, './chart'];
      const report = JSON.parse((await clinic.doctor(['-o', 'json', '--', ...command])).stdout);
      if (report.ok) {
        expect(report.findings.find(({ hop }) => hop === 'command').summary).toContain('succeeded');
        break;
      }
      refused.push(told(report, 'forbidden').split('\n')[0]);
      await clinic.paste(commandsOf(report, 'forbidden'), { KUBECONFIG: cluster.kubeconfig });
    }
    expect(refused.join()).toMatch(/create secrets/);
    expect((await cluster.request('GET', '/api/v1/namespaces/default/configmaps/web')).status).toBe(200);
  });
});

describeNeeding(['conda', 'mounts'], "with the clouds' plugins, in a network that has no way out", () => {
  const [plugin, gcloud] = [findGkePlugin(), findProgram('gcloud')];
  const skipped = plugin && gcloud ? '' : ' (skipped: it is not installed)';
  test.runIf(!skipped)(
    `the usual stanza of gke-gcloud-auth-plugin ignores a job's key${skipped}`,
    { timeout: 300_000 },
    async () => {
      const clinic = await createClinic(cluster);
      await clinic.scratch.link('gke-gcloud-auth-plugin', plugin);
      // It needs Python, and more tools than the scratch PATH has.
      await clinic.script('gcloud', `PATH=/usr/bin:/bin exec '${gcloud}' "$@"`);
      const clouds = await owned(startFakeClouds());
      clouds.controls.token = clinic.token;
      const network = await owned(startCloudNetwork(clouds, clinic.scratch, [cluster.server]));
      const env = {
        GOOGLE_APPLICATION_CREDENTIALS: await clinic.scratch.write('key.json', JSON.stringify(serviceAccount('job'))),
        CLOUDSDK_CORE_CHECK_GCE_METADATA: 'false',
      };
      await clinic.write(exec('gke-gcloud-auth-plugin'));
      const report = JSON.parse(
        (await network.run(CLI, ['doctor', '-o', 'json', '--exec-timeout=2m'], { env, timeoutMs: 200_000 })).stdout,
      );
      expect(told(report, 'exec-failed')).toMatch(
        /ignores GOOGLE_APPLICATION_CREDENTIALS[^]*- --use_application_default_credentials/,
      );

      await clinic.write(exec('gke-gcloud-auth-plugin', { args: ['--use_application_default_credentials'] }));
      expect(await network.run('kubectl', ['get', 'pods'], { env })).toMatchObject({ code: 0 });
    },
  );

  test('microsoft/azure-pipelines-tasks#14316: a device code with no terminal', { timeout: 600_000 }, async () => {
    const clinic = await createClinic(cluster);
    await clinic.scratch.link('kubelogin', await fetchTool('kubelogin'));
    const clouds = await owned(startFakeClouds());
    const network = await owned(startCloudNetwork(clouds, clinic.scratch, [cluster.server]));
    clouds.controls.intercept = (request, response) => {
      const message =
        'To sign in, use a web browser to open the page https://microsoft.com/devicelogin and enter the code ABC to authenticate.';
      if (request.url.endsWith('/devicecode'))
        sendJson(response, 200, { user_code: 'ABC', device_code: 'd', expires_in: 900, interval: 1, message });
      else if (request.url.endsWith('/token')) sendJson(response, 400, { error: 'authorization_pending' });
      else {
        const tenant = `https://${request.headers.host}/shop`;
        const [authorization_endpoint, token_endpoint] = ['authorize', 'token'].map(
          (name) => `${tenant}/oauth2/v2.0/${name}`,
        );
        const tenant_discovery_endpoint = `${tenant}/v2.0/.well-known/openid-configuration`;
        sendJson(response, 200, {
          authorization_endpoint,
          token_endpoint,
          tenant_discovery_endpoint,
          issuer: `${tenant}/v2.0`,
        });
      }
    };
    const args = ['get-token', '--login=devicecode', '--server-id=aks', '--client-id=cli', '--tenant-id=shop'];
    await clinic.write(exec('kubelogin', { args }));
    const env = { AZURE_CLIENT_ID: 'job', AZURE_CLIENT_SECRET: 'made-up' };
    const report = JSON.parse((await network.run(CLI, ['doctor', '-o', 'json', '--exec-timeout=8s'], { env })).stdout);
    expect(told(report, 'exec-prompt-unanswered')).toContain('kubelogin convert-kubeconfig --login=spn');

    Object.assign(clouds.controls, { intercept: undefined, token: clinic.token });
    const script = [...commandsOf(report, 'exec-prompt-unanswered'), 'kubectl get pods'].join('\n');
    const { code, stderr } = await network.run('bash', ['-ec', script], { env });
    expect(code, stderr).toBe(0);
    expect(await readFile(clinic.file, 'utf8')).toContain('spn');
  });
});
