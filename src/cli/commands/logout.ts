import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { refuseLimitedShell } from '../../gateway/shell.js';
import { addExamples } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { optionsWithContext } from '../login/context-argument.js';
import { chooseLogin, logOutViaGateway } from '../login/gateway.js';
import { logOut, logOutOfAll } from '../login/log-out.js';

async function run(command: Command, all: boolean | undefined, signal: AbortSignal): Promise<void> {
  const options = optionsWithContext(command);
  const shell = createHost(options.host);
  if (all && options.context) throw usageError('--all excludes a context', 'Give one of the two.');
  if (all) {
    await refuseLimitedShell('end every login', options.kubeconfig, shell);
    return logOutOfAll(shell, options, signal);
  }
  const chosen = await chooseLogin(options, shell);
  return chosen.viaGateway ? logOutViaGateway(chosen, signal) : logOut(chosen.target, chosen.host, options, signal);
}

export function define(command: Command): void {
  command
    .description(
      "Revoke a context's single sign-on login at its issuer, and remove it from this machine and from the agent.",
    )
    .argument('[context]', 'the context (default: the current one)')
    .option('--all', 'end every stored login, also one that no context has any more')
    .action((_context: string | undefined, { all }: { all?: boolean }) =>
      interruptible((signal) => run(command, all, signal)),
    );
  addExamples(command, 'kubecred logout', 'kubecred logout prod', 'kubecred logout --all');
}
