import { expect, test } from 'vitest';
import { kubeconfigText } from '../../lab/index.js';
import { createHost, envOf } from '../../src/core/host.js';
import { Secret } from '../../src/core/secret.js';
import { stanzaEnv } from '../../src/credentials/exec/call.js';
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

test("Google's default credentials count where they are read, also when gcloud's folder is moved", async () => {
  const file = '/home/me/.config/gcloud/application_default_credentials.json';
  const { settings, stores } = await factsOf(stanza('kubecred', ['get-token', '--gke']), { CLOUDSDK_CONFIG: '/own' });
  expect(settings).toContain(file);
  expect(stores).toContain(file);
});

test("the certificate in Terraform's variable is a store of an Azure login", async () => {
  const user = stanza('kubecred', ['get-token', '--aks-server-id=a', '--use-azurerm-env-vars']);
  expect((await factsOf(user, { ARM_CLIENT_CERTIFICATE_PATH: '/own.pfx' })).stores).toContain('/own.pfx');
});

test("on Windows, a stanza's variable replaces the shell's in whatever case that is written", () => {
  const env = stanzaEnv(
    { env: [{ name: 'AWS_PROFILE', value: new Secret('stanza') }] },
    { env: { aws_profile: 'shell' } },
  );
  expect(envOf({ env, platform: 'win32' }, 'AWS_PROFILE')).toBe('stanza');
});
