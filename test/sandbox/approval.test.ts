import { expect, test } from 'vitest';
import { stdoutOf } from '../../lab/index.js';
import { describeNeeding } from '../support/needs.js';
import { startAsUser, workstation } from './support.js';

describeNeeding(['bubblewrap'], 'under --ask', () => {
  test.each(['--ask', '--ask --isolate'])(
    'a program in %s cannot approve itself, and can ask who it is',
    async (flags) => {
      const { scratch, server, planted, options } = await workstation();
      const guards = {
        version: 1,
        guards: [],
        unlocks: [{ context: 'lab', server: server.address, guards: [], from: 0, until: 8e15 }],
      };
      await scratch.write('home/work/guards.json', JSON.stringify(guards));
      await scratch.write(
        'home/work/job',
        `exec 2>&1; kubecred whoami && kubecred login >/dev/null && echo logged in
      kubecred doctor | grep -o 'logs in for you'
      yes a | kubecred approve
      unset KUBECRED_RUN KUBECONFIG
      kubecred approve --context lab --for 10m
      mkdir -p ~/.local/state/kubecred; cp guards.json ~/.local/state/kubecred
      yes a | kubecred approve >answers 2>&1 &
      until grep -qs 'Waiting for requests' answers || ! kill -0 $!; do sleep 0.1; done
      kubecred request -X DELETE /api/v1/namespaces/default/configmaps/keep`,
      );
      const { stdout } = await startAsUser(scratch, `kubecred run ${flags} -- sh job`, options).result;
      expect(stdout).toMatch(/logged in\nlogs in for you\n[^]*approval-from-inside[^]*approval-unavailable/);
      expect(stdout).not.toMatch(/need no approval/);
      expect(stdout).toContain(`user-${planted}`);
      expect(server.seen.filter((url) => url.endsWith('/keep'))).toEqual([]);
    },
  );

  test('a program cannot reach the tmux in which a person answers', async () => {
    const { scratch, options } = await workstation();
    const env = { ...options.env, TMUX_TMPDIR: scratch.dir };
    await scratch.write(`tmux-${process.getuid()}/default`, '');
    const list = (...flags) =>
      stdoutOf(
        scratch.cli(['run', ...flags, '--', 'ls', scratch.path(`tmux-${process.getuid()}`)], { ...options, env }),
      );
    expect([await list(), await list('--ask')]).toEqual(['default\n', '']);
  });
});
