import { readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { listen } from '../../lab/listen.js';
import { freePort } from '../../lab/index.js';
import { commandFor } from '../../src/core/shell-command.js';
import { connect } from '../../src/index.js';
import { owned } from '../support/fixtures.js';
import { createClinic, exec, told } from './clinic.js';

const OIDC = ['get-token', '--oidc-issuer-url=https://issuer.example'];
const GCLOUD = 'ERROR: (gcloud.config.config-helper) There was a problem refreshing your current auth tokens:';
const RELOGIN = '\nPlease run:\n\n  $ gcloud auth login\n\nto obtain new credentials.';

/** The plugin fails before any server is asked. */
async function setUp(program, args, said, ending = 'exit 1') {
  const clinic = await createClinic();
  await clinic.scratch.write('said', said);
  await clinic.script(program, `cat said >&2; ${ending}`);
  for (const second of ['gcloud', 'az']) await clinic.script(second, 'exit 1');
  await clinic.write({ cluster: { server: `https://127.0.0.1:${await freePort()}` }, ...exec(program, { args }) });
  return clinic;
}

// Where a row names a public report, the message has the significant words of that report.
test.each([
  [
    'an empty setting',
    'kubelogin',
    ['-l', 'spn'],
    'Error: tenantID cannot be empty',
    /it has no tenantID[^]*exec.args/,
  ],
  [
    'gravitational/teleport#13367',
    'tsh',
    [],
    'ERROR: Cannot connect Kubernetes clients to Teleport Proxy directly. Please use `tsh proxy kube` or `tsh kubectl` instead.',
    /own advice. It says: "Please use `tsh proxy kube`/,
  ],
  [
    'Azure/CloudShell#516',
    'kubelogin',
    ['-l', 'azurecli'],
    'ERROR: Audience abc/.default is not a supported MSI token audience.\nInteractive authentication is needed. Please run:\naz login --scope abc/.default',
    /own advice.*az login --scope abc/,
  ],
  [
    'kubernetes/client-go#327',
    'gke-gcloud-auth-plugin',
    [],
    `${GCLOUD} Unable to find the server at www.googleapis.com${RELOGIN}`,
    /cannot reach its login service/,
  ],
  [
    'google-github-actions/auth#535',
    'gke-gcloud-auth-plugin',
    [],
    "ERROR: gcloud crashed (AttributeError): 'Credentials' object has no attribute 'private_key_id'",
    /it crashed[^]*another version/,
  ],
  [
    'kubernetes-client/python#678',
    'aws-iam-authenticator',
    [],
    'could not get token: AccessDenied: Access denied\n\tstatus code: 403',
    /not allowed to assume the role/,
  ],
  [
    'Azure/AKS#478',
    'kubelogin',
    ['-l', 'spn'],
    'AADSTS50012: Invalid client secret is provided',
    /client ID or client secret/,
  ],
  [
    'coreos/tectonic-forum#95',
    'kubelogin',
    OIDC,
    'Get https://issuer.example/.well-known/openid-configuration: x509: certificate signed by unknown authority',
    /--certificate-authority in exec.args/,
  ],
  [
    'a busy port',
    'kubelogin',
    OIDC,
    'error: could not start a local server: listen tcp 127.0.0.1:8000: bind: address already in use',
    /port 8000 is in use[^]*lsof -nP -iTCP:8000/,
  ],
  [
    'a profile in the args',
    'aws',
    ['--profile', 'prd'],
    'The config profile (prd) could not be found',
    /"prd" does not exist. Correct --profile/,
  ],
  [
    'no AWS login at all',
    'aws',
    [],
    'Unable to locate credentials. You can configure credentials by running "aws configure".',
    /not logged in[^]*\n {2}aws configure$/,
  ],
  [
    'no browser',
    'kubelogin',
    OIDC,
    'error: could not open the browser: exec: "xdg-open": executable file not found in $PATH',
    /--grant-type=device-code/,
  ],
  ['a wrapper', 'login.sh', [], 'login.sh: line 3: jq: command not found', /runs "jq"/],
  [
    'a cache that root wrote',
    'aws',
    [],
    "[Errno 13] Permission denied: '/home/me/.aws/cli/cache/a.json'",
    /cannot use one of its files/,
  ],
  [
    'a clock',
    'aws',
    [],
    'An error occurred (SignatureDoesNotMatch): Signature expired: 20240101T000000Z is now earlier than',
    /clock is wrong/,
  ],
  ['Azure/kubelogin#300', 'kubelogin', ['-l', 'spn'], '', /printed no reason/],
  ['an unknown message', 'tsh', [], 'ERROR: SSH cert not available', /no cause that kubecred knows/],
])('%s: the error of %s follows its words, and advises no login', async (_report, program, args, said, expected) => {
  const clinic = await setUp(program, args, said);
  const kube = await owned(
    connect({ host: { env: clinic.scratch.env, cwd: clinic.scratch.dir, onHelperStderr: () => {} } }),
  );
  const error = await kube.fetch('/version').catch((thrown) => thrown);
  const report = await clinic.diagnose({ offline: false });
  const { summary, fix } = report.findings.find(({ code }) => code === 'exec-failed');
  for (const text of [error.fix, `${summary}. ${fix}`]) {
    expect(text).toMatch(new RegExp(expected, 'i'));
    expect(text).not.toMatch(/Log in to \w+.* again|cached login|login has expired/);
  }
});

test.each([
  ['aws', 'Error when retrieving token from sso: Token has expired and refresh failed', '\n  aws sso login'],
  ['gke-gcloud-auth-plugin', `${GCLOUD} Reauthentication failed.${RELOGIN}`, '\n  gcloud auth login'],
  ['doctl', "Error: access token is required. (hint: run 'doctl auth init')", '\n  doctl auth init'],
])('%s says that its login has ended, and gets the command for a new one', async (program, said, command) => {
  const clinic = await setUp(program, [], said);
  expect(told(await clinic.diagnose({ offline: false }), 'exec-failed')).toContain(command);
});

test('int128/kubelogin#826, #851: a plugin that waits in silence has a busy port', async () => {
  const { address, port } = await owned(listen(createServer(), 'http'));
  const clinic = await setUp('kubelogin', [...OIDC, `--listen-address=${address}`], '', 'sleep 60');
  expect(told(await clinic.diagnose({ offline: false, execTimeout: 300 }), 'exec-timeout')).toContain(
    `port ${port} is in use`,
  );
});

test.each([
  [{ SSH_CONNECTION: 'x' }, /ssh -L 8000:127.0.0.1:8000.*--grant-type=device-code/],
  [{ GITHUB_ACTIONS: 'true' }, /Nobody can answer it here/],
])('with %j, a login in the browser cannot work as it does on a laptop', async (env, fix) => {
  const clinic = await setUp(
    'kubelogin',
    [...OIDC, `--listen-address=127.0.0.1:${await freePort()}`],
    'Please visit the following URL in your browser: http://localhost:8000/\n',
    'sleep 60',
  );
  expect(told(await clinic.diagnose({ offline: false, execTimeout: 1500, env }), 'exec-prompt-unanswered')).toMatch(
    fix,
  );
});

test("kubenetworks/kubevpn#661: under sudo, the plugin has none of the caller's logins", async () => {
  const clinic = await setUp('aws', [], 'Unable to locate credentials.');
  const env = { SUDO_USER: 'me', AWS_PROFILE: 'prod', AWS_SECRET_ACCESS_KEY: 'sample-secret-token' };
  expect(told(await clinic.diagnose({ offline: false, env }), 'exec-failed')).toMatch(
    /gets .*AWS_PROFILE="prod", AWS_SECRET_ACCESS_KEY,[^]*Under sudo/,
  );
});

test.each([
  ['--server=https://a.example:6443', '--server=https://a.example:6443'],
  ['C:\\Users\\me\\.kube\\config', 'C:\\Users\\me\\.kube\\config'],
  ["it's $HOME; `x`", "'it''s $HOME; `x`'"],
  ['a,b', "'a,b'"],
  ['@team', "'@team'"],
  ['-o.x', "'-o.x'"],
  ['', "''"],
  ['$a\u001b"', '"`$a$([char]0x1b)`""'],
])('%j is one word in PowerShell', (word, quoted) => {
  expect(commandFor({ platform: 'win32', env: {} }, word)).toBe(quoted);
});

test('on Windows no fix is for a POSIX shell, except in Git Bash', async () => {
  const clinic = await createClinic();
  const spec = exec('aws').user;
  const kubeconfigText = clinic.text({ name: "it's", user: spec, cluster: { server: 'http://127.0.0.1:1' } });
  const diagnose = (text, env = {}) =>
    clinic.diagnose({ kubeconfigText: text, trusted: true, env, host: { platform: 'win32' } });
  expect(told(await diagnose(clinic.text({ user: spec })), 'exec-not-found')).not.toContain('brew');
  const missing = kubeconfigText.replace(/current-context: .*/, 'current-context: its');
  expect(told(await diagnose(missing), 'context-not-found')).toContain("--context 'it''s'");
  expect(told(await diagnose(missing, { MSYSTEM: 'MINGW64' }), 'context-not-found')).toContain("--context 'it'\\''s'");
});

test('where the default profile has no login, the others are named and not tried', async () => {
  const clinic = await setUp(
    'aws',
    ['eks', 'get-token', '--cluster-name=a'],
    'Unable to locate credentials',
    'echo >>runs; exit 1',
  );
  await clinic.scratch.write('home/.aws/config', '[default]\n[profile shop]\nregion = eu-west-1\n');
  expect(told(await clinic.diagnose({ offline: false }), 'exec-failed')).toMatch(
    /not tried the others: "shop"[^]*--exec-env=AWS_PROFILE=shop/,
  );
  expect(await readFile(clinic.scratch.path('runs'), 'utf8')).toBe('\n');
});

test('a port that resets each connection before TLS may be a load balancer with no target', async () => {
  const clinic = await createClinic();
  const balancer = await owned(
    listen(
      createServer((socket) => socket.once('data', () => socket.resetAndDestroy())),
      'https',
    ),
  );
  await clinic.write({ cluster: { server: balancer.url } });
  expect(told(await clinic.diagnose({ offline: false }), 'tls-handshake-failed')).toMatch(
    /possibly a load balancer[^]*a guess/,
  );
});
