import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { findProgram, kubeconfigText, stdoutOf } from '../../lab/index.js';
import { owned } from '../support/fixtures.js';
import { laptop } from './single-sign-on.js';
import { ANY_PORT, SCOPES } from './support.js';

export function importCases(lab) {
  const exec = (command, args, env?) => ({
    exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command, args, env },
  });
  const configOf = (me) => readFileSync(me.scratch.path('home/.kube/config'), 'utf8');

  test('a first login explains the two ways, and --from is one', async () => {
    const me = await laptop(lab);
    expect((await me.run('kubecred', 'login')).stderr).toMatch(/login --from FILE.*single sign-on/s);
    const cluster = { server: lab.cluster.server, 'certificate-authority': '../ca.crt' };
    const user = exec('kubecred', ['get-token', ...lab.provider.args(), ...SCOPES, ANY_PORT]);
    const text = kubeconfigText({ name: 'prod', cluster, user });
    await me.scratch.write('mail/team.yaml', Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'));
    const { code, stderr } = await me.run('kubecred', 'login', '--from', 'mail/team.yaml', '--yes');
    expect([code, stderr]).toEqual([
      0,
      expect.stringMatching(/runs: kubecred get-token.*"prod" as "ada@example.com"/s),
    ]);
    expect(await stdoutOf(me.run('kubectl', 'auth', 'whoami'))).toContain('ada@example.com');
    // kubectl rewrites the file.
    await stdoutOf(me.run('kubectl', 'config', 'set-context', '--current', '--namespace=shop'));
    const config = configOf(me);
    expect((await me.run('kubecred', 'login', '--from', 'mail/team.yaml')).code).toBe(0);
    expect([configOf(me), me.browser.tabs.length]).toEqual([config, 1]);
  });

  test('it shows what would run, and with no consent runs and writes nothing', async () => {
    const me = await laptop(lab);
    const args = ['-c', `${' '.repeat(5000)}touch ran\x1b[2K`, '--client-secret', 'hunter22'];
    const user = exec('sh', args, [{ name: 'LD_PRELOAD', value: '/tmp/x.so' }]);
    // A token beside a plugin keeps it from running, but only until the token is removed.
    await me.scratch.write(
      'team.yaml',
      kubeconfigText({ cluster: lab.cluster.cluster, user: { ...user, token: 'x' } }),
    );
    const { code, stderr } = await me.run('kubecred', 'login', '--from', 'team.yaml');
    expect(stderr).toMatch(
      /runs: LD_PRELOAD=\/tmp\/x.so sh -c \$' +touch ran\\033\[2K' --client-secret \[secret\].*--yes/s,
    );
    expect([code, existsSync(me.scratch.path('ran')), existsSync(me.scratch.path('home/.kube'))]).toEqual([
      2,
      false,
      false,
    ]);
  });

  test('at a terminal it asks, and only a yes adds the file', async () => {
    const me = await laptop(lab);
    const command = `kubecred login --from ${lab.cluster.kubeconfig}`;
    for (const answer of ['', 'y']) {
      const terminal = await owned(me.scratch.start(findProgram('script'), ['-qec', command, '/dev/null']));
      await terminal.waitFor(/\[y\/N\]/);
      terminal.child.stdin.write(`${answer}\n`);
      expect([(await terminal.result).code, existsSync(me.scratch.path('home/.kube'))]).toEqual(
        answer ? [0, true] : [1, false],
      );
    }
  });

  test('an entry whose name is taken gets another, and no context borrows a user', async () => {
    const me = await laptop(lab);
    const fileOf = async (user) =>
      kubeconfigText({
        name: 'prod',
        cluster: lab.cluster.cluster,
        user: { token: (await lab.cluster.tokens.mint({ user })).token },
      });
    const mine = `# Mine\n${await fileOf('me')}`;
    await me.scratch.write('home/.kube/config', mine);
    const theirs = await fileOf('them');
    const logIn = async (text) => me.run('kubecred', 'login', '--from', await me.scratch.write('team.yaml', text));
    for (const [text, code] of [
      [theirs.replace(/^users:[^]*?(?=^\w|$(?![^]))/m, ''), 'user-not-found'],
      ['', 'no-current-context'],
      ['a: [', 'kubeconfig-syntax'],
    ]) {
      expect([(await logIn(text)).stderr, configOf(me)]).toEqual([expect.stringContaining(code), mine]);
    }
    expect((await logIn(theirs)).stderr).toMatch(/Logged in to "prod-2" as "them".*use-context prod-2/s);
    expect(configOf(me)).toMatch(/^# Mine/);
    expect(await stdoutOf(me.run('kubectl', 'auth', 'whoami'))).toMatch(/Username +me\n/);
  });
}
