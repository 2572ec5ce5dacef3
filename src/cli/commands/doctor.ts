import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { type Examination, examine } from '../../doctor/diagnose.js';
import type { DiagnoseOptions } from '../../doctor/options.js';
import { examineAgent } from '../../gateway/agent/examine.js';
import { createIndicator } from '../doctor/progress.js';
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
): Promise<Examination> {
  const indicator = createIndicator(Boolean(options.host?.onEvent));
  const { onProgress, onHelperStderr } = indicator;
  try {
    const { kubeconfig, host, signal, context, offline } = options;
    const agent = offline ? undefined : await examineAgent(kubeconfig || undefined, createHost(host), signal, context);
    const hooks = { repairing: fix, pruning: prune, program: process.argv[1], onProgress, agent };
    return await examine({ ...options, host: { ...host, onHelperStderr } }, hooks);
  } finally {
    indicator.stop();
  }
}

async function runDoctor(
  { output, fix, prune, yes, dryRun, ...flags }: Flags,
  command: Command,
  signal: AbortSignal,
): Promise<void> {
  const partOfFix = (yes && '--yes') || (dryRun && '--dry-run') || (prune && '--prune');
  if (!fix && partOfFix) throw usageError(`${partOfFix} goes with --fix`, 'Add --fix.');
  const options = { ...connectOptions(command), ...flags, signal };
  const { stdout, stderr } = process;
  const examineOnce = (): Promise<Examination> => examineVisibly(options, { fix, prune });
  const stream = output === 'json' ? stderr : stdout;
  const examination = fix
    ? await (await import('../doctor/fix.js')).repairInRounds(examineOnce, { yes, dryRun, stream, signal })
    : await examineOnce();
  const style = { colors: colorsFor(stdout), width: widthOf(stdout), verbose: Boolean(options.host?.onEvent) };
  if (output === 'json') printJson(examination.report);
  else print(renderExamination(examination, style, { all: flags.all, fix }));
  if (!examination.report.ok) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .description('Check each hop from the kubeconfig to the kubelet, and name the cause of a failure.')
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
    .action((flags: Flags) => interruptible((signal) => runDoctor(flags, command, signal)));
  addExamples(
    command,
    'kubecred doctor',
    'kubecred doctor --context prod --can-i create:deployments -n shop',
    'kubecred doctor --fix',
    'kubecred doctor --all -o json',
    'kubecred doctor --offline --kubeconfig downloaded.yaml',
  );
}
