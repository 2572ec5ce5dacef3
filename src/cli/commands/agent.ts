import { type Command, Option } from 'commander';
import { usageError } from '../../core/error.js';
import * as actions from '../agent/actions.js';
import { env } from '../agent/env.js';
import { blockShell } from '../agent/leave.js';
import { SHELLS } from '../agent/shell.js';
import { addExamples, type CliOptions, connectOptions, formatOption } from '../flags.js';
import { addPolicyFlags } from '../policy-flags.js';

/** The connection flags that a subcommand supports. Ignoring another, such as --as, would mean acting as someone else. */
function optionsFor(command: Command, ...supported: readonly (keyof CliOptions)[]): CliOptions {
  const options = connectOptions(command);
  const names = Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : name));
  const other = names.find((name) => name !== 'host' && !supported.some((known) => known === name));
  if (!other) return options;
  const flag = `--${other.replace('asGroups', 'asGroup').replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
  throw usageError(
    `${flag} does not apply to agent ${command.name()}`,
    'The agent serves every context as it is written. Give the flag to kubectl, or use kubecred run.',
  );
}

function forContext(command: Command, context: string | undefined, ...supported: (keyof CliOptions)[]): CliOptions {
  const options = optionsFor(command, 'context', 'kubeconfig', ...supported);
  if (context === undefined || (options.context ?? context) === context) return { context, ...options };
  throw usageError('two different contexts are named', 'Name one, as the argument or with --context.');
}

/** It goes by the words as typed, so that a misspelt flag counts too. */
function asksToLimitShell(args: readonly string[]): boolean {
  const has = (pattern: RegExp): boolean => args.some((arg) => pattern.test(arg));
  return (
    has(/^--(?:read|only|rule|audit|ask|context)|^-n|^--namespace/) && !has(/^--(?:dir|snap|flatpak|unset)(?:=|$)/)
  );
}

/** For every other command, the last `--context` wins. */
function givenContexts(args: readonly string[]): string[] | undefined {
  const names = args.flatMap((arg, index) =>
    arg === '--context' ? (args[index + 1] ?? []) : (/^--context=(.*)/s.exec(arg)?.[1] ?? []),
  );
  return names.length > 0 ? [...new Set(names)] : undefined;
}

export function define(agent: Command): void {
  const add = (name: string, description: string, ...examples: readonly string[]): Command =>
    addExamples(agent.command(name).description(description), ...examples);

  agent.description(
    'Keep logins and connections warm in the background, for every context. Exec plugins run once, not for each kubectl. A shell uses the agent only after this:\n  eval "$(kubecred agent env)"',
  );
  add(
    'start',
    'start the agent, unless it is running; it takes --kubeconfig, --exec-timeout, --request-timeout and -v',
    'kubecred agent start',
    'kubecred agent start --kubeconfig ~/work.yaml --exec-timeout 10m -v',
    'kubecred agent start --foreground',
  )
    .option('--foreground', 'stay in this process, as systemd and launchd want')
    .action((flags, command) =>
      actions.start(optionsFor(command, 'kubeconfig', 'execTimeout', 'requestTimeout'), flags),
    );
  add('restart', "start the agent again, in this shell's environment", 'kubecred agent restart').action(
    (_flags, command) => actions.restart(optionsFor(command, 'kubeconfig', 'execTimeout', 'requestTimeout')),
  );
  add('stop', 'stop the agent, which forgets its credentials', 'kubecred agent stop').action((_flags, command) =>
    actions.stop(optionsFor(command, 'kubeconfig')),
  );
  add(
    'status',
    'show the identity and expiry of each context',
    'kubecred agent status',
    'kubecred agent status -o json',
  )
    .addOption(formatOption())
    .action((flags, command) => actions.status(optionsFor(command, 'kubeconfig', 'context'), flags));
  const envCommand = add(
    'env',
    'print the KUBECONFIG that leads to the agent; with --context (repeatable), to only those contexts',
    'eval "$(kubecred agent env)"',
    'kubecred agent start; eval "$(kubecred agent env)"  # in .bashrc',
    'kubecred agent env --shell fish | source',
    'eval "$(kubecred agent env --read-only --only-namespace shop)"',
    'kubecred agent env --flatpak io.kinvolk.Headlamp --context staging',
    'eval "$(kubecred agent env --unset)"',
  )
    .addOption(new Option('--shell <name>', 'the syntax (default: that of the calling shell)').choices(SHELLS))
    .addOption(
      new Option('--dir <folder>', 'keep a kubeconfig for an app below this folder').conflicts(['snap', 'flatpak']),
    )
    .addOption(new Option('--snap <name>', 'keep one where this snap can read it').conflicts('flatpak'))
    .option('--flatpak <id>', 'keep one where this Flatpak can read it');
  const withUnset = ['dir', 'snap', 'flatpak', 'readOnly', 'onlyNamespace', 'rules', 'ask', 'audit', 'limits'];
  addPolicyFlags(envCommand)
    .option('--no-limits', 'remove the limits that this shell or app has; otherwise they stay')
    .addOption(new Option('--unset', 'go back to your own kubeconfig').conflicts(withUnset))
    .action((flags, command) =>
      env(optionsFor(command, 'kubeconfig', 'namespace', 'context'), {
        ...flags,
        contexts: givenContexts(process.argv),
      }),
    );
  agent.hook('preSubcommand', (_agent, command) => {
    if (command !== envCommand || process.stdout.isTTY || !asksToLimitShell(process.argv)) return;
    process.once('exit', (code) => code === 0 || blockShell(command.opts().shell));
  });
  add('login', 'the same as kubecred login', 'kubecred agent login', 'kubecred agent login prod')
    .argument('[context]', 'the context (default: the current one)')
    .action((context, _flags, command) => actions.login(forContext(command, context, 'execTimeout')));
  add('flush', 'forget credentials, so that plugins run again', 'kubecred agent flush', 'kubecred agent flush prod')
    .argument('[context]', 'the context (default: all)')
    .action((context, _flags, command) => actions.flush(forContext(command, context)));
  add(
    'guard',
    'make each write or exec on a cluster need kubecred approve, if it goes through the agent or kubecred run',
    'kubecred agent guard prod',
    'eval "$(kubecred agent env)"  # without this, kubectl is not guarded',
    'kubecred approve              # in another terminal',
    'kubecred agent guard prod --off',
  )
    .argument('<context>', 'a context of the cluster')
    .option('--off', 'remove the guard')
    .action(async (context: string, { off = false }, command) =>
      (await import('../approve/cluster.js')).guard({ ...forContext(command, context), context }, off),
    );
  // For a single executable on a system without awk: see gateway/agent/caller.ts.
  addExamples(agent.command('caller <script> <id>', { hidden: true }), 'kubecred agent caller SCRIPT ID').action(
    (script: string) => void process.getBuiltinModule('node:module').createRequire(script)(script),
  );
  addExamples(agent, 'kubecred agent start', 'eval "$(kubecred agent env)"', 'kubecred agent status');
}
