import { expect, test } from 'vitest';
import { kubeconfigText } from '../../lab/index.js';
import { createHost } from '../../src/core/host.js';
import { resolveMethod } from '../../src/credentials/methods.js';
import { loadKubeconfig } from '../../src/kubeconfig/load.js';
import { resolveTarget } from '../../src/kubeconfig/resolve.js';

async function factsOf(user, env = {}) {
  const host = createHost({ env: { HOME: '/home/me', ...env }, cwd: '/work', platform: 'linux' });
  const options = {
    kubeconfigText: kubeconfigText({ cluster: { server: 'https://127.0.0.1:1' }, user }),
    trusted: true,
  };
  return resolveMethod(resolveTarget(await loadKubeconfig(options, host), options, host), host).facts();
}

const stanza = (command, args = [], env = []) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command, args, env },
});

test('no variable changes a token file, and any may change a plugin that is not known', async () => {
  expect(await factsOf({ tokenFile: '/run/token' })).toMatchObject({ variables: 'none', stores: ['/run/token'] });
  expect(await factsOf(stanza('corp-login'))).toMatchObject({ variables: 'all', program: 'corp-login' });
});

test.each([
  ['aws', ['eks', 'get-token', '--cluster-name=a'], 'AWS_CONFIG_FILE', '/own'],
  ['gke-gcloud-auth-plugin', [], 'CLOUDSDK_CONFIG', '/own/active_config'],
  ['kubelogin', ['get-token', '--login=azurecli'], 'AZURE_CONFIG_DIR', '/own/azureProfile.json'],
  ['kubelogin', ['get-token', '--oidc-issuer-url=https://a.test'], 'KUBECACHEDIR', '/own/oidc-login'],
  ['doctl', [], 'DIGITALOCEAN_CONFIG', '/own'],
  ['oci', [], 'OCI_CLI_CONFIG_FILE', '/own'],
  ['tsh', [], 'TELEPORT_HOME', '/own'],
])("%s %j follows %s, and the stanza's value wins", async (command, args, name, file) => {
  const inShell = await factsOf(stanza(command, args), { [name]: '/own' });
  expect(inShell.settings).toContain(file);
  expect([name, 'HOME', 'TERM'].map((each) => inShell.variables(each))).toEqual([true, true, false]);
  expect((await factsOf(stanza(command, args, [{ name, value: '/own' }]), { [name]: '/other' })).settings).toContain(
    file,
  );
});

test('a built-in login starts no program, and reads the variable that its stanza names', async () => {
  const facts = await factsOf(stanza('kubecred', ['get-token', '--job-token-env=MY_JOB']));
  expect([facts.program, facts.stanza.command, facts.variables('MY_JOB')]).toEqual([undefined, 'kubecred', true]);
});
