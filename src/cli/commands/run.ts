import type { Command } from 'commander';
import { hasCode, usageError } from '../../core/error.js';
import { type PreparedRun, prepareRun, type RunOptions } from '../../gateway/run/prepare.js';
import { type Ending, endAs, runChild } from '../child.js';
import { addExamples, connectOptions } from '../flags.js';
import { printError, printWarning } from '../output.js';

type Flags = Pick<RunOptions, 'files' | 'dir' | 'allContexts'>;

const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Without the dashes, the command's own --context or -n would be taken for kubecred's. */
function checkUsage(words: readonly string[], { dir }: Flags): void {
  const dashes = process.argv.indexOf('--', 2);
  if (dashes < 0 || words.length !== process.argv.length - dashes - 1 || !words[0]) {
    const summary = words[0] ? 'the command must come after --' : 'there is no command to run';
    throw usageError(
      summary,
      "Put kubecred's flags first, then --, then the command:\n  kubecred run -- kubectl get pods",
    );
  }
  if (dir === '') throw usageError('--dir is empty', 'Name a folder that the command can read.');
}

async function run(words: readonly string[], options: RunOptions): Promise<Ending> {
  // Unlike `interruptible`, this leaves no moment without a listener, in which a signal would leave the folder behind.
  const interrupted = new AbortController();
  for (const signal of INTERRUPTS) process.on(signal, () => interrupted.abort({ signal } satisfies Ending));
  let prepared: PreparedRun | undefined;
  try {
    prepared = await prepareRun(words, options, interrupted.signal);
    interrupted.signal.throwIfAborted();
    return await runChild(words, { ...process.env, KUBECONFIG: prepared.kubeconfig });
  } catch (error) {
    if (interrupted.signal.aborted) return interrupted.signal.reason;
    if (!hasCode(error, 'command-not-found', 'command-not-executable')) throw error;
    printError(error);
    return { code: error.code === 'command-not-found' ? 127 : 126 };
  } finally {
    await prepared?.close();
  }
}

export function define(command: Command): void {
  command
    .description(
      'Run a command with a kubeconfig that needs no exec plugin, so that it can log in from a snap, a Flatpak or a container. ' +
        'Plugins run outside. It exits as the command does.',
    )
    .usage('[options] -- <command...>')
    .argument('[command...]', 'the command and its arguments')
    .option('--files', 'for a container with its own network: keep credentials fresh in files, with no gateway')
    .option('--dir <folder>', 'a folder that the command can read (detected for a snap or flatpak run)')
    .option('--all-contexts', 'offer every context, not only the current one')
    .action(async (words: string[], flags: Flags) => {
      checkUsage(words, flags);
      endAs(await run(words, { ...connectOptions(command), ...flags, onProblem: printWarning }));
    });
  addExamples(
    command,
    'kubecred run -- fluxctl sync',
    'kubecred run --all-contexts -- flatpak run io.kinvolk.Headlamp',
    'kubecred run --context prod --dir ~/shared -- firejail k9s',
    'kubecred run --files --dir "$PWD/kube" -- docker run -u "$UID" -v "$PWD/kube:$PWD/kube" -e KUBECONFIG IMAGE',
  );
}
