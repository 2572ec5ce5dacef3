import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { type CliOptions, connectOptions } from '../flags.js';

/** The connection flags of a command whose argument is a context. */
export function optionsWithContext(command: Command): CliOptions {
  const [options, [context]] = [connectOptions(command), command.args];
  if (context === undefined) return options;
  // An unset variable in a script must not choose the current context.
  if (!context)
    throw usageError('the name of the context is empty', 'Name a context, or give no argument for the current one.');
  if (options.context && options.context !== context) {
    throw usageError('the argument and --context name different contexts', 'Give one of the two.');
  }
  return { ...options, context };
}
