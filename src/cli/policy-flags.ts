import type { Command } from 'commander';
import { repeated, single } from './flags.js';

/** The flags of `PolicyFlags`, which `run` and `agent env` share. */
export function addPolicyFlags(command: Command): Command {
  return command
    .option('--read-only', 'allow only get, list and watch, and no Secrets, exec, port-forward or proxy')
    .option('--only-namespace <name>', 'allow nothing outside this namespace (repeatable)', repeated)
    .option('--rules <file>', 'allow only what these Roles and ClusterRoles do; adds to --read-only', single('--rules'))
    .option(
      '--ask',
      'hold each write, and any other request that --read-only and --rules do not allow, for kubecred approve',
    )
    .option('--audit <file>', 'append a line of JSON for each request, allowed or refused', single('--audit'));
}
