import type { Command } from 'commander';
import { formatDuration, formatMoment } from '../../core/duration.js';
import { KubecredError, usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { printable, printableLines, quote } from '../../core/text.js';
import { refuseLimitedShell } from '../../gateway/shell.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { listContexts } from '../../renew/list.js';
import { chooseDue, type Outcome, renewContext } from '../../renew/renew.js';
import { confirm } from '../confirm.js';
import { addExamples, type CliOptions, connectOptions, duration } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { note, print, printError, noteWarning } from '../output.js';
import { loadSourceKubeconfig } from '../source-kubeconfig.js';

interface Flags {
  readonly all?: boolean;
  readonly within?: number;
  readonly yes?: boolean;
}

const USED_OPTIONS = ['kubeconfig', 'context', 'namespace', 'requestTimeout', 'execTimeout', 'host'];

function checkUsage(named: string | undefined, { all }: Flags, options: CliOptions): void {
  if (Object.entries(options).some(([name, value]) => value !== undefined && !USED_OPTIONS.includes(name))) {
    const fix = 'Leave out the flags that change its server or its login.';
    throw usageError('renew works on a context as the kubeconfig has it', fix);
  }
  const names = new Set([named, options.context].filter((name) => name !== undefined));
  if (names.has('')) throw usageError('the name of the context is empty', 'Name a context, or leave it out.');
  if (names.size + Number(all ?? false) > 1)
    throw usageError('more than one context is chosen', 'Name one, or pass --all.');
}

function printOutcome(context: string, outcome: Outcome): void {
  const name = quote(context);
  if (outcome.kind === 'renewed') {
    print(`Renewed the ${outcome.what} of ${name}. It expires ${formatMoment(outcome.expiresAt, Date.now())}.`);
    for (const file of outcome.files) note(`Wrote ${printable(file)}`);
    for (const backup of outcome.backups) note(`Kept a backup in ${printable(backup)}`);
    for (const warning of outcome.warnings) noteWarning(printableLines(warning));
  } else if (outcome.kind === 'not-due') {
    note(`${name} is not due: it expires ${formatMoment(outcome.expiresAt, Date.now())}.`);
  } else if (outcome.kind === 'renews-itself') {
    note(`${name} renews itself, so there is nothing to do. "kubecred login" logs in now.`);
  } else {
    note(`${name} is not due: its credential states no expiry.`);
  }
}

async function renew(named: string | undefined, flags: Flags, options: CliOptions, signal: AbortSignal): Promise<void> {
  const { all, within, yes } = flags;
  const host = createHost(options.host);
  const load = (): Promise<Kubeconfig> => loadSourceKubeconfig(options, host);
  const consent = async (reason: string, question: string): Promise<boolean> => {
    note(reason);
    return yes || confirm(question, signal);
  };
  const renewOne = async (context: string): Promise<void> => {
    const { requestTimeout } = options;
    printOutcome(context, await renewContext(load, context, host, { within, consent, requestTimeout, signal }));
  };
  await refuseLimitedShell('renew a login', options.kubeconfig, host);
  const config = await load();
  if (!all) return renewOne(resolveTarget(config, { context: named ?? options.context }, host).context);

  const due = chooseDue(config, await listContexts(config, host), within, host);
  if (due.length === 0) note(`No login expires${within === undefined ? '' : ` within ${formatDuration(within)}`}.`);
  for (const context of due) {
    await renewOne(context).catch((error: unknown) => {
      if (!(error instanceof KubecredError) || signal.aborted) throw error;
      note(`Could not renew ${quote(context)}:`);
      printError(error);
      process.exitCode = 1;
    });
  }
}

export function define(command: Command): void {
  command
    .description('Replace a client certificate, or a token that "kubecred issue" made, before it expires.')
    .argument('[context]', 'the context (default: the current one)')
    .option('--all', 'every context whose login expires and does not renew itself')
    .option('--within <duration>', 'only what expires within this time, such as 30d', duration('--within'))
    .option('-y, --yes', 'do not ask before replacing system:masters with a binding, or shortening a login')
    .action((named: string | undefined, flags: Flags) => {
      const options = connectOptions(command);
      checkUsage(named, flags, options);
      return interruptible((signal) => renew(named, flags, options, signal));
    });
  addExamples(command, 'kubecred renew prod', 'kubecred renew --all --within 30d --yes');
}
