import { expect, test } from 'vitest';
import { stdoutOf } from '../../lab/index.js';
import { call, exportFor, grantIn, startRun, stopAgentAfterwards } from '../gateway/support.js';
import { describeNeeding } from '../support/needs.js';
import { startAsUser, workstation } from './support.js';

const EVERY_LOGIN = [
  'argument',
  'cloud',
  'descriptor',
  'file',
  'identity',
  'inline',
  'key',
  'script',
  'stored',
  'terraform',
  'text',
  'variable',
];

describeNeeding(['bubblewrap'], 'a search from inside', () => {
  test.each(['as the user of the tests', 'as a user who is not root'])(
    'finds every login without a sandbox, and none in either kind, %s',
    async (who) => {
      const { scratch, planted, options } = await workstation();
      const search = async (flags, processes) => {
        await scratch.write(
          'home/work/search',
          `echo "at $KUBECONFIG"; read go
          { env; cat ${processes}; grep -rhs '' ${scratch.home} ${scratch.path('keys')} ${scratch.path('.tmp')}
            grep -rhs '' /dev/fd/201/.kube/
            grep -q inline /dev/fd/200 && echo ${planted.slice(0, 7)}"0-descriptor"
          } 2>/dev/null | tr '\\0' '\\n' | grep -ao 'planted[0-9][0-9]*-[a-z]*'`,
        );
        const script = `exec kubecred run ${flags} -- sh search 200<~/.kube/config 201<~`;
        const run = who.endsWith('root')
          ? startAsUser(scratch, script, options)
          : scratch.start('bash', ['-c', script], options);
        const [, file] = await run.waitFor(/^at (.*)\n/m);
        expect((await call(grantIn(file), '/api')).body.user).toBe(`${planted}-token`);
        run.child.stdin.end('\n');
        return [...new Set((await run.result).stdout.match(/(?<=planted\d+-)\w+/g))].sort((a, b) => a.localeCompare(b));
      };
      const inside = '/proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/root$HOME/key';
      expect(await search('--read-only --no-isolate', '/proc/$PPID/environ')).toEqual(EVERY_LOGIN);
      expect(await search('--read-only', inside)).toEqual([]);
      expect(await search('--isolate', inside)).toEqual([]);
    },
  );

  test.each(['--read-only', '--isolate'])("under %s finds no other gateway's secret", async (flag) => {
    const { scratch, options } = await workstation();
    stopAgentAfterwards(scratch);
    await stdoutOf(scratch.cli(['agent', 'start'], options));
    const app = await exportFor(scratch, ['--dir', '.'], options);
    const earlier = await startRun(scratch, ['--dir', '.'], options);
    const script = `echo "at $KUBECONFIG"; read go; grep -rls kubecred/gateway ${scratch.home} ${scratch.path('.tmp')}`;
    const run = scratch.startCli(['run', flag, '--', 'sh', '-c', script], options);
    const [line, own] = await run.waitFor(/^at (.*)\n/m);
    const later = await startRun(scratch, [], options);
    const outside = await scratch.run('sh', ['-c', script], { input: '\n' });
    for (const file of [app, earlier.file, later.file]) expect(outside.stdout).toContain(file);
    run.child.stdin.end('\n');
    expect((await run.result).stdout).toBe(`${line}${own}\n`);
  });
});
