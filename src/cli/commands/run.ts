import type { Command } from 'commander';
import { hasCode, usageError } from '../../core/error.js';
import { printable } from '../../core/text.js';
import type { LimitFlags } from '../../gateway/run/limits.js';
import { type PreparedRun, prepareRun, type RunOptions } from '../../gateway/run/prepare.js';
import { type Ending, endAs, runChild } from '../child.js';
import { formatChanges } from '../changes.js';
import { addExamples, connectOptions, repeated, single } from '../flags.js';
import { INTERRUPTS } from '../interrupt.js';
import { note, printError, printWarning, noteWarning } from '../output.js';
import { addPolicyFlags } from '../policy-flags.js';
import { runSandboxed } from '../sandboxed-child.js';

type Flags = Pick<RunOptions, 'files' | 'dir' | 'allContexts'> & LimitFlags;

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
  if (['--isolate', '--no-isolate'].every((flag) => process.argv.slice(2, dashes).includes(flag))) {
    throw usageError('--isolate cannot be used with --no-isolate', 'Leave out one of them.');
  }
  if (dir === '') throw usageError('--dir is empty', 'Name a folder that the command can read.');
}

function saveLearnt(learner: NonNullable<PreparedRun['learner']>, ending: Ending): void {
  const succeeded = 'code' in ending && ending.code === 0;
  const learnt = learner.save(succeeded);
  const file = printable(learner.file);
  if (!learnt)
    return noteWarning(`The command ${succeeded ? 'sent no request' : 'failed'}, so ${file} was not changed.`);
  const count = learnt.roles.flatMap(({ rules }) => rules).length;
  note(`Wrote ${count} ${count === 1 ? 'rule' : 'rules'} to ${file}. To check them, run the job again with --rules.`);
  for (const text of learnt.notes) note(text);
  if (!succeeded) noteWarning('The command failed, so the rules may be incomplete.');
}

async function run(words: readonly string[], options: RunOptions): Promise<Ending> {
  // Unlike `interruptible`, this leaves no moment without a listener, in which a signal would leave the folder behind.
  const interrupted = new AbortController();
  for (const signal of INTERRUPTS) process.on(signal, () => interrupted.abort({ signal } satisfies Ending));
  let prepared: PreparedRun | undefined;
  try {
    prepared = await prepareRun(words, options, interrupted.signal);
    interrupted.signal.throwIfAborted();
    const { variables, sandboxed, learner, warnings } = prepared;
    for (const warning of warnings) noteWarning(warning);
    const ending = await (sandboxed ? runSandboxed(sandboxed) : runChild(words, { ...process.env, ...variables }));
    if (learner) saveLearnt(learner, ending);
    return ending;
  } catch (error) {
    if (interrupted.signal.aborted) return interrupted.signal.reason;
    if (!hasCode(error, 'command-not-found', 'command-not-executable')) throw error;
    printError(error);
    return { code: error.code === 'command-not-found' ? 127 : 126 };
  } finally {
    await prepared?.close();
    if (prepared?.changes.length) note(formatChanges(prepared.changes));
  }
}

export function define(command: Command): void {
  command
    .description(
      'Run a program or an AI agent with your login, and limit or record what it does in the cluster. ' +
        'Its kubeconfig needs no exec plugin, so it also works in a snap, a Flatpak or a container. ' +
        'The login is that of this shell: a variable that the command sets, such as AWS_PROFILE, does not change it. It exits as the command does.\n\n' +
        'A limit (--read-only, --only-namespace, --rules or --ask) also hides your own logins from the command, which needs Linux and bubblewrap.',
    )
    .usage('[options] -- <command...>')
    .argument('[command...]', 'the command and its arguments')
    .option('--files', 'give the real credential in files that are kept fresh, with no gateway')
    .option('--dir <folder>', 'a folder that the command can read (detected for a snap or flatpak run)')
    .option('--all-contexts', 'offer every context, not only the current one');
  addPolicyFlags(command)
    .option('--learn <file>', 'write the least Roles that allow what the command did', single('--learn'))
    .option(
      '--isolate',
      'also hide your home, variables and the network, but not the cluster or the current folder (Linux, bubblewrap)',
    )
    .option('--no-isolate', 'leave your logins visible to a limited command, which can then avoid the limit')
    .option('--allow-read <path>', 'with --isolate: show this file or folder read-only (repeatable)', repeated)
    .option('--allow-write <path>', 'with --isolate: share this file or folder (repeatable)', repeated)
    .option('--allow-env <name>', 'with a limit or --isolate: pass this variable on (repeatable)', repeated)
    .option(
      '--allow-host <host>',
      'with --isolate: allow HOST[:PORT], *.DOMAIN, or * for any public host (repeatable)',
      repeated,
    )
    .option('--listen <address>', 'serve on this IP[:PORT], for a container with its own network')
    .action(async (words: string[], flags: Flags) => {
      checkUsage(words, flags);
      endAs(await run(words, { ...connectOptions(command), ...flags, onProblem: printWarning }));
    });
  addExamples(
    command,
    'kubecred run -- fluxctl sync',
    'kubecred run --read-only -n shop --only-namespace shop --audit audit.jsonl --isolate -- ./triage.sh',
    'kubecred run --read-only --isolate --allow-host api.example.com --allow-env MODEL_API_KEY -- ./agent',
    'kubecred run --ask -- helm upgrade web ./chart',
    'kubecred run --learn roles.yaml -- helm install web ./chart',
    'kubecred run --all-contexts -- flatpak run io.kinvolk.Headlamp',
    'kubecred run --context prod --dir ~/shared -- firejail k9s',
    'kubecred run --files --dir "$PWD/kube" -- docker run -u "$UID" -v "$PWD/kube:$PWD/kube" -e KUBECONFIG IMAGE',
  );
}
