import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { startCloudNetwork } from '../../lab/cloud-network.js';
import { startFakeClouds } from '../../lab/clouds.js';
import { CLI, fetchTool, sendJson } from '../../lab/index.js';
import { owned, useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { commandsOf, createClinic, exec, told } from './clinic.js';

describeNeeding(['conda', 'mounts'], "with Azure's kubelogin, in a network that has no way out", () => {
  const cluster = useCluster();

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
