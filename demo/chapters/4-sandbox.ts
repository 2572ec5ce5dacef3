import { copyFile } from 'node:fs/promises';
import { createExecPlugin, findProgram, kubeconfigText, run } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { shellCommand } from '../../src/core/shell-command.js';
import type { Chapter, Stage } from '../stage.js';

const LOGIN = 'cloud-login';

async function findBubblewrap(): Promise<string | undefined> {
  const bwrap = findProgram('bwrap');
  return bwrap && (await run(bwrap, ['--ro-bind', '/', '/', 'true'])).code === 0 ? bwrap : undefined;
}

/** Puts `confined-kubectl` on PATH. Like a snap, it sees itself and one folder of its own. */
async function installConfinedKubectl(stage: Stage, folder: string): Promise<void> {
  const { cluster, scratch } = stage;
  const bwrap = await findBubblewrap();
  const confined =
    bwrap &&
    [
      [bwrap],
      ...['/usr/lib', '/lib', '/lib64'].map((path) => ['--ro-bind-try', path, path]),
      ['--ro-bind', cluster.kubectlPath, '/app/kubectl', '--bind', folder, folder, '--dev', '/dev'],
      ['--setenv', 'PATH', '/app', '--setenv', 'HOME', folder, 'kubectl'],
    ].flat();
  stage.say(
    confined
      ? 'confined-kubectl is the real kubectl in bubblewrap. Like a snap, it sees only itself and the folder "app".'
      : 'bubblewrap cannot run here, so confined-kubectl is the real kubectl with an empty PATH and no real sandbox.',
  );
  const line = shellCommand(...(confined || ['env', `PATH=${folder}`, cluster.kubectlPath]));
  await scratch.link('confined-kubectl', await scratch.write('.confined', `#!/bin/sh\nexec ${line} "$@"\n`, 0o700));
}

async function play(stage: Stage): Promise<void> {
  const { cluster, scratch } = stage;
  await withTeardown(async (teardown) => {
    const plugin = await createExecPlugin(scratch, () => cluster.tokens.mint({ lifeMs: 15 * 60_000 }));
    teardown.defer(() => plugin.close());
    await scratch.link(LOGIN, plugin.command);
    const user = { exec: { ...plugin.user.exec, command: LOGIN } };
    const source = await scratch.write('cloud.yaml', kubeconfigText({ name: 'cloud', cluster: cluster.cluster, user }));
    const env = { KUBECONFIG: source };
    const copy = await scratch.write('app/config', '');
    await copyFile(source, copy);
    await installConfinedKubectl(stage, scratch.path('app'));

    stage.say(
      `The kubeconfig logs in with a plugin, ${LOGIN}. Even with a copy of it, a confined program cannot run that.`,
    );
    await stage.show(['confined-kubectl', '--kubeconfig', copy, 'auth', 'whoami'], { fails: true });
    stage.say(
      'kubecred run keeps the plugin and the real token outside, and hands in a kubeconfig that needs neither.',
    );
    await stage.show(['kubecred', 'run', '--dir', 'app', '--', 'confined-kubectl', 'auth', 'whoami'], { env });

    stage.say('The agent does the same in the background, so that kubectl stops running the plugin on every call.');
    teardown.defer(() => scratch.cli(['agent', 'stop']));
    await stage.show(['kubecred', 'agent', 'start'], { env });
    const before = plugin.runs();
    const loop = 'eval "$(kubecred agent env)"; for i in 1 2 3 4 5; do kubectl get ns default -o name; done';
    await stage.show(['sh', '-c', loop], { env });
    stage.say(`Plugin runs for those five calls: ${plugin.runs() - before}.`);
    await stage.show(['kubecred', 'agent', 'status'], { env });
    await teardown.run();
  });
}

export const chapter: Chapter = { title: 'A confined program logs in', play };
