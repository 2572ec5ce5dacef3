import type { Command } from 'commander';
import { usageError } from '../core/error.js';
import { repeated } from './flags.js';

/** The parser of a flag whose second use would silently replace the first. */
export function single(flag: string): (value: string, earlier?: string) => string {
  return (value, earlier) => {
    if (earlier !== undefined) throw usageError(`${flag} is given twice`, 'Give it once, with one file.');
    return value;
  };
}

/** The flags of `PolicyFlags`, which `run` and `agent env` share. */
export function addPolicyFlags(command: Command): Command {
  return command
    .option('--read-only', 'allow only get, list and watch, and no Secrets, exec, port-forward or proxy')
    .option('--only-namespace <name>', 'allow nothing outside this namespace (repeatable)', repeated)
    .option('--rules <file>', 'allow only what these Roles and ClusterRoles do; adds to --read-only', single('--rules'))
    .option('--audit <file>', 'append a line of JSON for each request, allowed or refused', single('--audit'));
}
