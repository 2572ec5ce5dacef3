import type { Command } from 'commander';
import { createHost } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { resolveMethod } from '../../credentials/methods.js';
import { forgetLogin } from '../../gateway/agent/login.js';
import { loadOriginalTarget } from '../../gateway/sources.js';
import { addExamples, connectOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { note } from '../output.js';

async function logOut(command: Command, signal: AbortSignal): Promise<void> {
  const options = connectOptions(command);
  const { target, host } = await loadOriginalTarget(options, createHost(options.host));
  const method = resolveMethod(target, host, options);
  const context = quote(target.context);
  // The agent forgets last, or it would read the stored login again. It also forgets if the issuer fails.
  const hadLogin = await Promise.resolve(method.logOut?.(signal)).finally(() => forgetLogin(target, host, signal));
  if (hadLogin) return note(`Logged out of ${context}.`);
  if (hadLogin === false) return note(`You were not logged in to ${context}.`);
  note(
    `kubecred stores no login for ${context}. Its credential is from ${method.describe() || 'the kubeconfig'}, and stays valid.`,
  );
}

export function define(command: Command): void {
  command
    .description(
      "Revoke the context's single sign-on login at its issuer, and remove it from this machine and from the agent.",
    )
    .action(() => interruptible((signal) => logOut(command, signal)));
  addExamples(command, 'kubecred logout', 'kubecred logout --context prod');
}
