import { type Command, Option } from 'commander';
import { hasChanges } from '../../link/admin/plan.js';
import type { LinkPlan } from '../../link/admin/link-plan.js';
import { RENEWER_MODES } from '../../link/spec.js';
import { confirm } from '../confirm.js';
import { note, noteWarning } from '../output.js';
import { formatPlan } from './render.js';

/** The flags of every command that carries out a plan. */
export function addPlanFlags(command: Command): Command {
  return command
    .option('--no-verify-address', "do not try the link's address, if only the control plane can reach it")
    .option('-y, --yes', 'do not ask');
}

export function addRightsFlag(command: Command): Command {
  return command.option('--no-check-rights', 'publish a login although its consumer cannot work with its roles');
}

export function renewerOption(usual: string): Option {
  return new Option(
    '--renewer <mode>',
    `how the controller logs in to the remote: anchor, with a token that never expires; rolling, with one that renews itself; federated, with no stored secret (default: ${usual})`,
  ).choices(RENEWER_MODES);
}

/** A no sets the exit code. */
export async function ask(
  question: string,
  yes: boolean | undefined,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (yes || (await confirm(question, signal))) return true;
  process.exitCode = 1;
  return false;
}

/** Prints the plan's warnings. If it needs a yes, also prints the plan, and asks. */
export async function approve(
  plan: LinkPlan,
  yes: boolean | undefined,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (!hasChanges(plan)) return true;
  if (plan.questions.length > 0) note(formatPlan(plan));
  [...plan.warnings, ...plan.questions].forEach(noteWarning);
  if (plan.questions.length === 0 || (await ask(`Apply this to link ${plan.draft.name}?`, yes, signal))) return true;
  note('Nothing was changed.');
  return false;
}
