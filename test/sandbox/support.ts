import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { CLI, createExecPlugin, findProgram, kubeconfigText } from '../../lab/index.js';
import { echoServer, machine, setContexts } from '../gateway/support.js';
import { owned } from '../support/fixtures.js';

const NOBODY = 65_534;

/** A machine on which each kind of login holds the word that a search looks for. */
export async function workstation() {
  const [server, scratch] = await Promise.all([echoServer(), machine()]);
  const planted = `planted${Date.now()}`;
  const plugin = await owned(createExecPlugin(scratch, { token: `${planted}-token` }));
  await scratch.link('cloud-login', plugin.command);
  await scratch.link('kubecred', CLI);
  const exec = { ...plugin.user.exec, command: 'cloud-login', args: [`--secret=${planted}-argument`] };
  const tokenFile = await scratch.write('keys/token', `${planted}-file`);
  await scratch.write('home/.aws/credentials', `${planted}-cloud`);
  await scratch.write('home/.aws/config', '[default]\nweb_identity_token_file = ~/identity');
  await scratch.write('home/identity', `${planted}-identity`);
  await scratch.write('home/key', `${planted}-key`);
  await scratch.write('home/.local/state/kubecred/logins/a', `${planted}-stored`);
  const script = await scratch.write('home/login.sh', `#!/bin/sh\necho ${planted}-script`, 0o700);
  const { cluster } = server;
  await scratch.write('home/.kube/staging.yaml', kubeconfigText({ cluster, user: { 'client-key': '../key' } }));
  await setContexts(
    scratch,
    { cluster, user: { exec } },
    { name: 'file', cluster, user: { tokenFile } },
    { name: 'inline', cluster, user: { token: `${planted}-inline` } },
    { name: 'eks', cluster, user: { exec: { ...exec, command: 'aws', args: ['eks', 'get-token'] } } },
    { name: 'script', cluster, user: { exec: { ...exec, command: script } } },
  );
  mkdirSync(scratch.path('home/work'));
  const env = {
    AWS_SECRET_ACCESS_KEY: `${planted}-variable`,
    KUBECONFIG_YAML: `${planted}-text`,
    KUBE_CONFIG_PATH: await scratch.write('home/terraform', `${planted}-terraform`),
    COLOUR: 'blue',
    PATH: `${scratch.bin}:/usr/bin:/bin`,
  };
  const options = { cwd: 'home/work', env };
  const under =
    (flag) =>
    (text, ...flags) =>
      scratch.cli(['run', flag, ...flags, '--', 'sh', '-c', text], options);
  return { server, scratch, planted, options, isolate: under('--isolate'), limit: under('--read-only') };
}

/** Starts a shell script as the owner of the scratch. If the tests run as root, that is `nobody` from here on. */
export function startAsUser(scratch, script, options) {
  if (process.getuid() !== 0) return scratch.start('bash', ['-c', script], options);
  // The checkout may be in root's home.
  const copy = scratch.path('.install/dist/cli/main.js');
  if (!existsSync(copy) && CLI.endsWith('.js')) {
    cpSync(dirname(dirname(CLI)), dirname(dirname(copy)), { recursive: true });
    cpSync(new URL('../../package.json', import.meta.url), scratch.path('.install/package.json'));
    execFileSync('ln', ['-sf', copy, scratch.path('.bin/kubecred')]);
  }
  execFileSync('chown', ['-hR', `${NOBODY}:${NOBODY}`, scratch.dir]);
  const user = [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'];
  return scratch.start(findProgram('setpriv'), [...user, 'bash', '-c', script], options);
}
