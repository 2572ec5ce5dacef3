import { type Command, Option } from 'commander';
import { type Examination, examine } from '../../doctor/diagnose.js';
import type { DiagnoseOptions } from '../../doctor/options.js';
import { createIndicator } from '../doctor/progress.js';
import { renderExamination } from '../doctor/render.js';
import { addExamples, connectOptions, repeated } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { colorsFor, print, widthOf } from '../output.js';

interface Flags extends DiagnoseOptions {
  readonly output: 'text' | 'json';
}

async function examineVisibly(options: DiagnoseOptions, repairing: boolean): Promise<Examination> {
  const indicator = createIndicator(Boolean(options.host?.onEvent));
  const { onProgress, onHelperStderr } = indicator;
  try {
    return await examine({ ...options, host: { ...options.host, onHelperStderr } }, { repairing, onProgress });
  } finally {
    indicator.stop();
  }
}

async function runDoctor({ output, ...flags }: Flags, command: Command, signal: AbortSignal): Promise<void> {
  const options = { ...connectOptions(command), ...flags, signal };
  const examination = await examineVisibly(options, false);
  const { stdout } = process;
  const style = { colors: colorsFor(stdout), width: widthOf(stdout), verbose: Boolean(options.host?.onEvent) };
  print(output === 'json' ? JSON.stringify(examination.report, null, 2) : renderExamination(examination, style, flags));
  if (!examination.report.ok) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .description('Check each hop from the kubeconfig to the kubelet, and name the cause of a failure.')
    .option('--all', 'examine every context')
    .option('--offline', 'run no helper and open no connection')
    .option('--can-i <verb:resource>', 'a right that you must hold (repeatable)', repeated)
    .option('--node <name>', 'the node whose kubelet to examine')
    .option('--pod <name>', 'examine the kubelet through the log of this pod')
    .option('--apiserver-flags <file>', "the API server's manifest or systemd unit")
    .option('--kubelet-config <file>', "the kubelet's config file or systemd unit")
    .addOption(new Option('-o, --output <format>', 'the form of the report').choices(['text', 'json']).default('text'))
    .action((flags: Flags) => interruptible((signal) => runDoctor(flags, command, signal)));
  addExamples(
    command,
    'kubecred doctor',
    'kubecred doctor --context prod --can-i create:deployments -n shop',
    'kubecred doctor --all -o json',
    'kubecred doctor --offline --kubeconfig downloaded.yaml',
  );
}
