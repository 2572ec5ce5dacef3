// The agent is started again with another kubeconfig, which has the same context and server but another user.
import { expect, test } from 'vitest';
import { CLI, kubeconfigText, stdoutOf } from '../../lab/index.js';
import { agentFor } from './agent-support.js';
import { call, exportFor, grantIn, readYaml, shellPlugin } from './support.js';

const WHO = `{ said=$(kubectl get --raw /version); said=\${said#*'"user":"'}; echo "[\${said%%'"'*}]"; }`;
const env = (flags = '') => `eval "$(${CLI} agent env ${flags})"`;

async function twoKubeconfigs() {
  const agent = await agentFor(['a']);
  const { scratch, named } = agent;
  const user = await shellPlugin(scratch, 'admin');
  const other = await scratch.write('other.yaml', kubeconfigText(named('a', { user })));
  const shell = (KUBECONFIG, ...lines) => scratch.run('bash', ['-c', lines.join('; ')], { env: { KUBECONFIG } });
  return { ...agent, other, shell };
}

test('a shell of the earlier agent fails, and then returns to its own kubeconfig with its edits', async () => {
  const { scratch, file, source, other, shell } = await twoKubeconfigs();
  const limited = await exportFor(scratch, ['--read-only']);
  const moved = await shell(other, `${CLI} agent restart`, env(), WHO, env('--unset'), 'echo "$KUBECONFIG"');
  expect([moved.stdout, moved.stderr]).toEqual([`[admin]\n${other}\n`, expect.stringContaining('no longer follows')]);

  const edit = 'kubectl config set-context a --namespace=shop >&2';
  const [plain, withLimits, { stdout, stderr }] = await Promise.all([
    shell(file, WHO, edit, env(), 'echo "${KUBECONFIG-unset}"', WHO),
    shell(limited, WHO, env(), WHO, env('--read-only'), WHO),
    shell(limited, `${CLI} doctor`, `${CLI} login`),
  ]);
  expect([plain.stdout, withLimits.stdout]).toEqual(['[]\nunset\n[a]\n', '[]\n[]\n[]\n']);
  for (const text of [stdout, stderr]) expect(text).toMatch(/started again with other files[^]*agent-sources-differ/);
  expect([source, other].map((each) => readYaml(each).contexts[0].context.namespace)).toEqual(['shop', undefined]);
});

test('a restart from such a shell serves its files again, and an app keeps its limits', async () => {
  const { scratch, file, other, shell } = await twoKubeconfigs();
  const app = await exportFor(scratch, ['--dir', 'app', '--read-only']);
  const moved = await shell(file, `${CLI} agent restart --kubeconfig ${other}`, env(), WHO, 'echo "$KUBECONFIG"');
  const [user, second] = moved.stdout.split('\n');
  expect([user, moved.stderr]).toEqual(['[admin]', expect.stringContaining(`again for each app: "${app}"`)]);
  expect((await call(grantIn(app))).status).toBe(401);

  await stdoutOf(shell(file, `${CLI} agent stop`, `${CLI} agent start`));
  const [first, later] = await Promise.all([shell(file, WHO), shell(second, WHO)]);
  expect([first.stdout, later.stdout]).toEqual(['[a]\n', '[]\n']);
  await exportFor(scratch, ['--dir', 'app']);
  const [read, write] = [
    await call(grantIn(app), '/version'),
    await call(grantIn(app), '/api/v1/x', { method: 'PUT' }),
  ];
  expect([read.body.user, write.status]).toEqual(['a', 403]);
});

test('a shell of a stopped agent is told so, and --cluster names kubecred', async () => {
  const { file, shell } = await twoKubeconfigs();
  const { stderr } = await shell(file, 'kubectl --cluster a get --raw /', `${CLI} agent stop`, `${CLI} whoami`);
  expect(stderr).toMatch(/kubecred-keeps-this-value-in-your-own-kubeconfig[^]*leads to the agent or to a kubecred run/);
});
