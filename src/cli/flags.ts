import { type Command, Option } from 'commander';
import type { ConnectOptions } from '../client/options.js';
import { parseDuration } from '../core/duration.js';
import { usageError } from '../core/error.js';
import type { TraceEvent } from '../core/host.js';
import { redact } from '../core/redact.js';
import { createHostChecks } from './host-checks.js';
import { colorsFor } from './output.js';

/** On the command line, a kubeconfig is always a path. */
export type CliOptions = ConnectOptions & { readonly kubeconfig?: string };

interface ConnectionFlags extends Omit<CliOptions, 'asGroups' | 'host'> {
  readonly asGroup?: string[];
  readonly verbose?: boolean;
}

/** The parser of a flag that may be repeated. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** The parser of a flag whose second use would silently replace the first. */
export function single(flag: string): (value: string, earlier?: string) => string {
  return (value, earlier) => {
    if (earlier !== undefined) throw usageError(`${flag} is given twice`, 'Give it once, with one file.');
    return value;
  };
}

/** The parser of a flag that takes a duration. It gives milliseconds. */
export function duration(flag: string): (value: string) => number {
  return (value) => parseDuration(value, flag);
}

export function formatOption(description = 'the format'): Option {
  return new Option('-o, --output <format>', description).choices(['text', 'json']);
}

/** Adds examples to a command's help. */
export function addExamples(command: Command, ...examples: readonly string[]): Command {
  return command.addHelpText('after', `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}`);
}

export const CONNECTION_FLAGS = 'Connection flags, before or after a command:';

/** kubectl's connection flags, which every command takes before or after its arguments. */
export function addConnectionFlags(program: Command): void {
  program
    .optionsGroup(CONNECTION_FLAGS)
    .option('--kubeconfig <file>', 'the kubeconfig, in place of KUBECONFIG')
    .option('--context <name>', 'the context to use')
    .option('--cluster <name>', "in place of the context's cluster")
    .option('--user <name>', "in place of the context's user")
    .option('-n, --namespace <name>', "in place of the context's namespace")
    .option('-s, --server <url>', 'the address of the API server')
    .option('--certificate-authority <file>', "the server's CA")
    .option('--client-certificate <file>', 'a client certificate')
    .option('--client-key <file>', 'its key')
    .option('--token-file <file>', 'a file that holds a bearer token')
    .option('--tls-server-name <name>', "the name in the server's certificate")
    .option('--insecure-skip-tls-verify', 'do not verify the server')
    .option('--as <user>', 'a user to impersonate')
    .option('--as-group <group>', 'a group to impersonate (repeatable)', repeated)
    .option('--as-uid <uid>', 'a uid to impersonate')
    .option('--request-timeout <duration>', 'the limit for a request, such as 10s', duration('--request-timeout'))
    .option('--exec-timeout <duration>', 'the limit for an exec plugin (default: 3m)', duration('--exec-timeout'))
    .option('-v, --verbose', 'trace each step, with secrets masked');
  for (const name of ['token', 'password']) {
    program.addOption(new Option(`--${name} [value]`).hideHelp()).on(`option:${name}`, () => {
      const fix = 'Put the token in a file that only you can read, and use --token-file FILE.';
      throw usageError(`there is no --${name} flag, since arguments show in ps and in shell history`, fix);
    });
  }
}

/** Accepts kubectl's spellings that commander lacks: `-n=x`, `-v=6`, a value on the boolean flag, an empty timeout. */
export function normalizeArguments(args: readonly string[]): string[] {
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  const own = args.slice(0, end).flatMap((arg) => {
    const skipsTls = /^--insecure-skip-tls-verify=(true|false|[tf10])$/i.exec(arg)?.[1];
    if (skipsTls) return /^[t1]/i.test(skipsTls) ? ['--insecure-skip-tls-verify'] : [];
    if (arg === '--request-timeout=') return [];
    return /^--?v=?\d+$/.test(arg) ? ['-v'] : (/^(-[a-z])=(.*)$/is.exec(arg)?.slice(1) ?? [arg]);
  });
  return [...own, ...args.slice(end)];
}

function trace({ step, message }: TraceEvent): void {
  const line = `${String(Math.round(performance.now())).padStart(6)}ms ${step.padEnd(10)} ${redact(message)}`;
  process.stderr.write(`${colorsFor(process.stderr).dim(line)}\n`);
}

/** The host of `-v`. */
export const tracing = { onEvent: trace };

/** The connection flags given anywhere on the command line, as the options of `connect`. */
export function connectOptions(command: Command): CliOptions {
  if (command.parent) return connectOptions(command.parent);
  const { asGroup, verbose, ...flags } = command.opts<ConnectionFlags>();
  return { ...flags, asGroups: asGroup, host: { ...createHostChecks(flags.kubeconfig), ...(verbose && tracing) } };
}
