import { Command, CommanderError, Help } from 'commander';
import { type KubecredError, toKubecredError, usageError } from '../core/error.js';
import { VERSION } from '../core/version.js';
import { COMMAND_GROUPS, COMMANDS } from './command-list.js';
import { addConnectionFlags, addExamples, CONNECTION_FLAGS, normalizeArguments } from './flags.js';
import { enableStacks, printError } from './output.js';

async function define(command: Command): Promise<void> {
  const load = command.parent?.parent ? undefined : COMMANDS.find(([name]) => name === command.name())?.[2];
  (await load?.())?.define(command, loadWholeProgram);
}

// The exec plugin has kubelogin's flags, some of which have the names of connection flags.
const WITH_OWN_FLAGS = ['get-token', 'oidc-login'];

const NAME_COLUMN = 'kubelet-client'.length;

/** The connection flags are listed once, after the commands. Other pages only point there. */
function formatHelp(command: Command, helper: Help): string {
  const sections = Help.prototype.formatHelp.call(helper, command, helper).trimEnd().split('\n\n');
  const isFlags = (section: string): boolean => section.startsWith(CONNECTION_FLAGS);
  const hasPointer = command.parent && ![...WITH_OWN_FLAGS, 'completion'].includes(command.name());
  const pointer = 'For --kubeconfig, --context, -n, -v and the other connection flags, see\n"kubecred --help".';
  const last = hasPointer ? [pointer] : sections.filter(isFlags);
  return `${[...sections.filter((section) => !isFlags(section)), ...last].join('\n\n')}\n`;
}

/** The names of commands are far shorter than flags, and need not share their column. */
function formatItem(term: string, width: number, description: string, helper: Help): string {
  const own = term.startsWith('-') ? width : Math.min(width, NAME_COLUMN);
  return Help.prototype.formatItem.call(helper, term, own, description, helper);
}

/** Commands start as a name and a summary. Only the one that is called is loaded. */
function createProgram(): Command {
  const program = new Command('kubecred')
    .description('Log in to Kubernetes as kubectl does, and learn exactly why when it fails.')
    .version(VERSION, '--version', 'print the version')
    .helpOption('-h, --help', 'show this help')
    .helpCommand(false)
    .configureHelp({ formatHelp, formatItem, subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: () => {} })
    .exitOverride();
  addConnectionFlags(program);
  program.on('option:verbose', enableStacks);
  for (const [heading, commands] of Object.entries(COMMAND_GROUPS)) {
    for (const [name, summary] of commands) {
      program.command(name, { hidden: !summary }).summary(summary).helpGroup(heading);
    }
  }
  return addExamples(
    program,
    'kubecred doctor',
    'kubecred list',
    'kubecred run --ask -- ./deploy.sh',
    'kubecred help renew',
  );
}

/** The program with every command loaded, for completion and for the record of the public surface. */
export async function loadWholeProgram(): Promise<Command> {
  const program = createProgram();
  await Promise.all(program.commands.map(define));
  return program;
}

/** An unknown flag may come with a secret attached, which is cut off. */
function fromCommander({ message }: CommanderError, called: string): KubecredError {
  const [summary = '', ...suggestion] = message.replace(/^error: /, '').split('\n');
  const withoutValue = summary
    .replace(/^(unknown option '(?:--[^=']*|-.)).*'$/, "$1'")
    .replace(/(too many arguments.*?\d+ \w+ but got \d+).*/, '$1');
  const hint = suggestion.join(' ').replace(/^\((.*)\)$/, '$1 ');
  return usageError(withoutValue, `${hint}See how it is used:\n  ${called} --help`);
}

/** Sets the exit code: 0 for success, 1 for a failure and 2 for bad usage, unless the command has set its own. */
export async function runProgram(args: readonly string[]): Promise<void> {
  let called = 'kubecred';
  const enter = async (_parent: Command, command: Command): Promise<void> => {
    called += ` ${command.name()}`;
    await define(command.hook('preSubcommand', enter));
  };
  const program = createProgram().hook('preSubcommand', enter);
  if (WITH_OWN_FLAGS.includes(args[0] ?? '')) program.enablePositionalOptions();
  try {
    const words = args[0] === 'help' ? [...args.slice(1), '--help'] : args;
    await program.parseAsync(normalizeArguments(words), { from: 'user' });
  } catch (thrown) {
    if (thrown instanceof CommanderError && /^commander\.(?:help|version)/.test(thrown.code)) {
      process.exitCode = thrown.exitCode === 0 ? 0 : 2;
      return;
    }
    const error = thrown instanceof CommanderError ? fromCommander(thrown, called) : toKubecredError(thrown);
    printError(error);
    process.exitCode = error.code === 'usage' ? 2 : 1;
  }
}
