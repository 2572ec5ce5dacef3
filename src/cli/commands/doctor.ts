import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { BEFORE_FILE } from '../../core/host-checks.js';
import type { CommandOutcome } from '../../doctor/command/outcome.js';
import { type Examination, examine } from '../../doctor/diagnose.js';
import type { DiagnoseOptions } from '../../doctor/options.js';
import { isInSandboxRuntime } from '../../doctor/gateway/sandbox-runtime.js';
import { examineAgent } from '../../gateway/agent/examine.js';
import { createIndicator, type Indicator } from '../doctor/progress.js';
import { renderExamination } from '../doctor/render.js';
import { addExamples, connectOptions, formatOption, repeated } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { colorsFor, print, printJson, widthOf } from '../output.js';

interface Flags extends DiagnoseOptions {
  readonly output: 'text' | 'json';
  readonly fix?: boolean;
  readonly prune?: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

async function examineVisibly(
  options: DiagnoseOptions,
  { fix, prune }: Pick<Flags, 'fix' | 'prune'>,
  runCommand?: () => Promise<CommandOutcome>,
): Promise<Examination> {
  const show = (): Indicator => createIndicator(Boolean(options.host?.onEvent));
  let indicator = show();
  const onProgress: Indicator['onProgress'] = (progress) => indicator.onProgress(progress);
  const onHelperStderr: Indicator['onHelperStderr'] = (chunk) => indicator.onHelperStderr(chunk);
  // The terminal is the command's while it runs.
  const watch =
    runCommand &&
    ((): Promise<CommandOutcome> => {
      indicator.stop();
      return runCommand().finally(() => (indicator = show()));
    });
  try {
    const { kubeconfig, host, signal, context, offline } = options;
    // The agent's control port is out of reach there, which would look like a stopped agent.
    const asksAgent = !offline && !isInSandboxRuntime(createHost(host));
    const agent = asksAgent
      ? await examineAgent(kubeconfig || undefined, createHost(host), signal, context)
      : undefined;
    const hooks = { repairing: fix, pruning: prune, program: process.argv[1], onProgress, agent, watch };
    // The agent has been brought up to date, or the reason why not is among its findings.
    const own = { ...host, onHelperStderr, [BEFORE_FILE]: undefined };
    return await examine({ ...options, host: own }, hooks);
  } finally {
    indicator.stop();
  }
}

/** Without the dashes, the command's own --context or -n would be taken for doctor's. */
function checkCommandUsage(words: readonly string[], flags: Flags): void {
  const dashes = process.argv.indexOf('--', 2);
  if (dashes < 0 && words.length === 0) return;
  if (dashes < 0 || words.length !== process.argv.length - dashes - 1 || !words[0]) {
    const summary = words[0] ? 'the command must come after --' : 'there is no command to run';
    throw usageError(
      summary,
      "Put doctor's flags first, then --, then the command:\n  kubecred doctor -- kubectl get pods\nTo examine a context, use --context NAME.",
    );
  }
  const other = (['all', 'offline', 'fix'] as const).find((name) => flags[name]);
  if (other) throw usageError(`--${other} cannot be used with a command`, 'Leave out one of them.');
}

async function runDoctor(
  words: readonly string[],
  { output, fix, prune, yes, dryRun, ...flags }: Flags,
  command: Command,
  signal: AbortSignal,
): Promise<void> {
  const partOfFix = (yes && '--yes') || (dryRun && '--dry-run') || (prune && '--prune');
  if (!fix && partOfFix) throw usageError(`${partOfFix} goes with --fix`, 'Add --fix.');
  const options = { ...connectOptions(command), ...flags, signal };
  const { stdout, stderr } = process;
  const hasCommand = words.length > 0;
  const runCommand = async (): Promise<CommandOutcome> =>
    (await import('../doctor/watch.js')).watchCommand(words, connectOptions(command), signal);
  const examineOnce = (): Promise<Examination> =>
    examineVisibly(options, { fix, prune }, hasCommand ? runCommand : undefined);
  const stream = output === 'json' ? stderr : stdout;
  const examination = fix
    ? await (await import('../doctor/fix.js')).repairInRounds(examineOnce, { yes, dryRun, stream, signal })
    : await examineOnce();
  const style = { colors: colorsFor(stdout), width: widthOf(stdout), verbose: Boolean(options.host?.onEvent) };
  if (output === 'json') printJson(examination.report);
  else print(renderExamination(examination, style, { all: flags.all, fix, hasCommand }));
  if (!examination.report.ok) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .description(
      'Check each hop from the kubeconfig to the kubelet, and name the cause of a failure. ' +
        'A command after -- really runs, with its output on stderr, and doctor explains the request that made it fail.',
    )
    .usage('[options] [-- <command...>]')
    .argument('[command...]', 'a command to run and watch, and its arguments')
    .option('--all', 'examine every context')
    .option('--offline', 'run no plugin and open no connection')
    .option('--can-i <verb:resource>', 'a right that you must hold (repeatable)', repeated)
    .option('-A, --all-namespaces', 'ask for the rights across the cluster')
    .option('--node <name>', 'the node whose kubelet to examine')
    .option('--pod <name>', 'examine the kubelet through the log of this pod')
    .option('--apiserver-flags <file>', "the API server's manifest or systemd unit")
    .option('--kubelet-config <file>', "the kubelet's config file or systemd unit")
    .option('--fix', 'repair what can safely be repaired, after showing a diff and asking')
    .option('--prune', 'with --fix: also remove the entries that no usable context names')
    .addOption(new Option('-y, --yes', 'with --fix: do not ask').conflicts('dryRun'))
    .option('--dry-run', 'with --fix: show the diff and change nothing')
    .addOption(formatOption('the form of the report').default('text'))
    .action((words: string[], flags: Flags) => {
      checkCommandUsage(words, flags);
      return interruptible((signal) => runDoctor(words, flags, command, signal));
    });
  addExamples(
    command,
    'kubecred doctor',
    'kubecred doctor -- kubectl get pods -A',
    'kubecred doctor --context prod --can-i create:deployments -n shop',
    'kubecred doctor --fix',
    'kubecred doctor --all -o json',
    'kubecred doctor --offline --kubeconfig downloaded.yaml',
  );
}
