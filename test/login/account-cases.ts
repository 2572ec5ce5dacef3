import { readFileSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLI, stdoutOf, until } from '../../lab/index.js';
import { owned } from '../support/fixtures.js';
import { laptop } from './single-sign-on.js';
import { editLogins, ended } from './support.js';

export function accountCases(lab) {
  async function setUp() {
    const me = await laptop(lab);
    const as = (user, work) => ((me.browser.user = user), work());
    const add = async (context, user, ...more) => {
      const result = await as(user, () => me.logIn(context, ...more));
      expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining(`as "${user}@example.com"`) });
    };
    const kubectl = (context, ...more) =>
      me.run('kubectl', '--context', context, ...more, 'auth', 'whoami', '-o', 'jsonpath={.status.userInfo.username}');
    const whoIs = async (...args) => (await stdoutOf(kubectl(...args))).replace('@example.com', '');
    return { ...me, as, add, kubectl, whoIs, issued: lab.provider.watchRefreshTokens() };
  }

  test("a context keeps its account against the browser's session, until a login takes another and says so", async () => {
    const me = await setUp();
    await me.add('daily', 'dana');
    editLogins(me.scratch, ended);
    const refused = await me.as('dana-admin', () => me.kubectl('daily'));
    expect(refused.stderr).toMatch(/belongs to "dana@example.com".*"dana-admin@example.com" \[login-account-changed\]/);
    expect(me.browser.tabs[1]).toContain('login_hint=dana%40example.com');
    expect(await me.issued.live()).toEqual([true, false]);
    expect([(await me.kubectl('daily')).code, me.browser.tabs.length]).toEqual([1, 2]);

    const { stderr } = await me.run('kubecred', 'login', 'daily');
    expect(stderr).toContain('"daily" has changed from "dana@example.com" to "dana-admin@example.com"');
    expect(me.browser.tabs[2]).toContain('prompt=login');
    expect(await me.whoIs('daily')).toBe('dana-admin');
    await stdoutOf(me.run('kubecred', 'logout'));
    expect((await me.as('dana', () => me.kubectl('daily'))).stderr).toContain('login-account-changed');
  });

  test('in a shell of the agent, contexts are added and logged out as without it, and under run too', async () => {
    const me = await setUp();
    await me.add('daily', 'dana');
    await stdoutOf(me.run('kubecred', 'agent', 'start'));
    await owned({ stop: () => me.run('kubecred', 'agent', 'stop') });
    me.env.KUBECONFIG = await stdoutOf(
      me.run('sh', '-c', 'eval "$(kubecred agent env --shell bash)"; printf %s "$KUBECONFIG"'),
    );
    await me.add('admin', 'dana-admin');
    await stdoutOf(me.run('kubecred', 'login', '--from', lab.cluster.kubeconfig, '--yes'));
    expect([await me.whoIs('daily'), await me.whoIs('admin')]).toEqual(['dana', 'dana-admin']);
    expect((await me.run('kubecred', 'logout', '--all')).stderr).toBe(
      'Logged out of "daily".\nLogged out of "admin".\n',
    );
    expect((await me.kubectl('daily')).stderr).toContain('belongs to "dana@example.com"');
    const { stderr } = await me.run(
      'kubecred',
      'run',
      '--context=admin',
      '--',
      'sh',
      '-c',
      'kubecred logout && kubecred login',
    );
    expect(stderr).toContain('as "dana-admin@example.com"');
  });

  test("login can take another account where kubecred is a package manager's shim", async () => {
    const me = await setUp();
    rmSync(`${me.scratch.bin}/kubecred`);
    await me.scratch.write('.bin/kubecred', `#!/bin/sh\nexec '${CLI}' "$@"\n`, 0o755);
    await me.add('daily', 'dana');
    editLogins(me.scratch, ended);
    expect((await me.as('grace', () => me.run('kubecred', 'login'))).stderr).toMatch(/has changed.*as "grace@/s);
  });

  test('two accounts at one issuer need no edit, and logout names the contexts of one', async () => {
    const me = await setUp();
    await me.add('daily', 'dana');
    await me.add('admin', 'dana-admin');
    await me.add('staging', 'dana');
    const config = readFileSync(me.scratch.path('home/.kube/config'), 'utf8');
    await me.add('admin', 'dana-admin');
    expect([readFileSync(me.scratch.path('home/.kube/config'), 'utf8'), me.browser.tabs.length]).toEqual([config, 3]);
    expect([await me.whoIs('daily'), await me.whoIs('admin')]).toEqual(['dana', 'dana-admin']);
    expect((await me.run('kubecred', 'logout', 'staging')).stderr).toBe('Logged out of "staging", "daily".\n');
    expect(await me.issued.live()).toEqual([false, false, false, true]);
  });

  test('a login as another account leaves that of other contexts, also in a file that is not in use', async () => {
    const me = await setUp();
    await me.add('daily', 'dana', '--kubeconfig=daily.yaml');
    await me.add('admin', 'dana');
    expect((await me.run('kubecred', 'logout')).stderr).toContain('"admin", "daily"');
    const { stderr } = await me.as('dana-admin', () => me.run('kubecred', 'login'));
    expect(stderr).toContain('The account of "admin" has changed');
    me.browser.user = 'dana';
    expect([await me.whoIs('admin'), await me.whoIs('daily', '--kubeconfig=daily.yaml')]).toEqual([
      'dana-admin',
      'dana',
    ]);
  });

  test('logout --all revokes every login, also one whose context is gone', async () => {
    const me = await setUp();
    await me.add('gone', 'grace', '--kubeconfig=gone.yaml');
    await me.add('daily', 'dana');
    const logOut = async () => (await me.run('kubecred', 'logout', '--all')).stderr;
    rmSync(me.scratch.path('gone.yaml'));
    expect(await logOut()).toMatch(/^Logged out of "daily".\nLogged out of a login at .* no context/);
    expect(await me.issued.live()).toEqual([false, false]);
    rmSync(me.scratch.path('home/.kube/config'));
    expect(await logOut()).toBe('No login was stored.\n');
  });

  test('login takes another grant for a context that exists, and no other identity', async () => {
    const me = await setUp();
    await me.add('daily', 'dana');
    editLogins(me.scratch, ended);
    me.browser.user = undefined;
    const login = me.run('kubecred', 'login', '--grant-type', 'device-code');
    await lab.provider.signIn(await until(() => me.browser.tabs[1]), 'dana');
    expect((await login).stderr).toMatch(/enter the code.*Logged in to "daily" as "dana@/s);
    for (const args of [['--oidc-extra-scope=profile'], ['daily', '--context=other'], ['']]) {
      expect((await me.run('kubecred', 'login', ...args)).code).toBe(2);
    }
  });
}
