import type { Command } from 'commander';
import type * as v from 'valibot';
import { formatMoment } from '../../core/duration.js';
import { createHost } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { printable, quote } from '../../core/text.js';
import { type contextListSchema, type ListedContext, listContexts } from '../../renew/list.js';
import { addExamples, connectOptions, formatOption } from '../flags.js';
import { type Colors, colorsFor, formatTable, note, print, printJson, noteWarning } from '../output.js';
import { loadSourceKubeconfig } from '../source-kubeconfig.js';

const HEADINGS = ['CURRENT', 'NAME', 'METHOD', 'IDENTITY', 'EXPIRES', 'RENEWS ITSELF', 'SECRET IN FILE'];
const MOST_PROBLEMS = 5;

function formatExpiry({ expiresAt, expiry, problem }: ListedContext, now: number, { red, yellow }: Colors): string {
  if (problem) return red(`BROKEN: ${problem.code}`);
  if (!expiresAt) return '-';
  const moment = formatMoment(new Date(expiresAt), now);
  if (!expiry) return moment;
  return expiry === 'expired' ? red(`${moment} EXPIRED`) : yellow(`${moment} SOON`);
}

function formatContexts(contexts: readonly ListedContext[], now: number): string {
  const colors = colorsFor(process.stdout);
  const yesOrNo = (value: boolean): string => (value ? 'yes' : 'no');
  const rows = contexts.map((context) => {
    const { current, name, method, program, identity = '-', impersonates, renews, storedSecret } = context;
    return [
      current ? '*' : '',
      printable(name),
      printable(method === 'exec' && program ? `exec (${program})` : method, 40),
      printable(impersonates ? `${identity} as ${impersonates}` : identity, 80),
      formatExpiry(context, now, colors),
      yesOrNo(renews),
      yesOrNo(storedSecret),
    ];
  });
  return formatTable([HEADINGS, ...rows]);
}

function printAdvice(contexts: readonly ListedContext[], kubeconfig: string | undefined): void {
  const command = (...words: string[]): string =>
    `  ${shellCommand('kubecred', ...words, ...(kubeconfig ? ['--kubeconfig', kubeconfig] : []))}`;
  const broken = contexts.filter(({ problem }) => problem);
  for (const { name, problem } of broken.slice(0, MOST_PROBLEMS)) noteWarning(`${quote(name)}: ${problem?.message}`);
  if (broken.length > 0) note(`To see how to repair what is broken:\n${command('doctor', '--all', '--offline')}`);
  const [first, ...others] = contexts.filter(({ expiry }) => expiry);
  if (!first) return;
  const which = others.length > 0 || first.name.startsWith('-') ? ['--all', '--within', '30d'] : [first.name];
  note(`To renew what expires, or to see what will:\n${command('renew', ...which)}`);
}

export function define(command: Command): void {
  command
    .description(
      'Show how each context logs in, and until when, with the earliest expiry first. It runs no plugin and opens no connection.',
    )
    .addOption(formatOption())
    .action(async ({ output }: { output?: string }) => {
      const options = connectOptions(command);
      const host = createHost(options.host);
      const contexts = await listContexts(await loadSourceKubeconfig(options, host), host);
      const listing: v.InferOutput<typeof contextListSchema> = { version: 1, contexts };
      if (output === 'json') return printJson(listing);
      if (contexts.length === 0)
        return note('The kubeconfig has no context. "kubecred login --help" shows how to add one.');
      print(formatContexts(contexts, host.clock.now()));
      printAdvice(contexts, options.kubeconfig);
    });
  addExamples(command, 'kubecred list', 'kubecred list -o json');
}
