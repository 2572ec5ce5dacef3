import type { Command } from 'commander';
import pLimit from 'p-limit';
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Cluster } from '../../kube/objects.js';
import type { Admins } from '../../link/admin/admins.js';
import { applyPlan } from '../../link/admin/apply.js';
import { loadLinkFiles } from '../../link/admin/files.js';
import { hasChanges, planApply } from '../../link/admin/plan.js';
import type { LinkPlan } from '../../link/admin/link-plan.js';
import { removeLink } from '../../link/admin/remove.js';
import { type LinkSpec, normalizeServer } from '../../link/spec.js';
import { addExamples, formatOption, repeated } from '../flags.js';
import { note, print, printError, printJson, noteWarning } from '../output.js';
import {
  addRemoteFlags,
  failAlone,
  type NamespaceFlags,
  type RemoteFlags,
  type Remotes,
  withClusters,
} from './clusters.js';
import { addPlanFlags, addRightsFlag, ask } from './consent.js';
import { toPlanJson } from './plan-json.js';
import { planPruning, printPruning, type PruneFlags } from './prune.js';
import { formatPlan, printAdvice, printApplied } from './render.js';

export interface FileFlags extends NamespaceFlags {
  readonly filename: string[];
}

interface Flags extends RemoteFlags, FileFlags, PruneFlags {
  readonly output?: 'text' | 'json';
  readonly exitCode?: boolean;
  readonly dryRun?: boolean;
  readonly prune?: boolean;
  readonly yes?: boolean;
  readonly verifyAddress?: boolean;
  readonly checkRights?: boolean;
}

// Plans only read, so several links are planned at once.
const PLANS_AT_ONCE = 8;
// 1 is an error, and 2 is bad usage.
const DRIFT_EXIT_CODE = 3;

export function addFileFlag(command: Command): Command {
  return command.requiredOption(
    '-f, --filename <path>',
    'a file of Links, a folder of them, or - (repeatable)',
    repeated,
  );
}

/** Prints each malformed Link, and sets the exit code. */
export async function loadLinks(
  command: Command,
  { filename, controllerNamespace, prune }: FileFlags & Pick<Flags, 'prune'>,
): Promise<readonly LinkSpec[]> {
  const { links, problems } = await loadLinkFiles(filename, controllerNamespace, prune);
  const stray = links.find(({ namespace }) => namespace !== controllerNamespace);
  if (stray && command.getOptionValueSource('controllerNamespace') !== 'default') {
    const summary = `Link ${quote(stray.name)} is in the namespace ${quote(stray.namespace)}, and not in that of --controller-namespace`;
    throw usageError(summary, "Leave out the flag, or the Link's metadata.namespace.");
  }
  problems.forEach(printError);
  if (problems.length > 0) process.exitCode = 1;
  return links;
}

async function applyLinks(
  controlPlane: Cluster,
  remotes: Remotes,
  links: readonly LinkSpec[],
  flags: Flags,
): Promise<void> {
  const { verifyAddress, checkRights } = flags;
  // A link that could not be read would look like one that was taken out.
  const canPrune = flags.prune && !process.exitCode;
  if (flags.prune && !canPrune) noteWarning('Nothing is pruned while a file has an error.');
  const plan = async (link: LinkSpec): Promise<{ admins: Admins; plan: LinkPlan }> => {
    const admins = { controlPlane, remote: await remotes.of(() => link) };
    return { admins, plan: await planApply(admins, link, { verifyAddress, checkRights }) };
  };
  const attempts = await pLimit(PLANS_AT_ONCE).map(links, (link) =>
    plan(link).catch(failAlone(controlPlane, link.name)),
  );
  const planned = attempts.flatMap((attempt) => attempt ?? []);
  const prunings = canPrune ? await planPruning(controlPlane, remotes, links, flags) : [];

  const plans = planned.map(({ plan }) => plan);
  const summary = toPlanJson(plans, prunings, !process.exitCode);
  if (flags.exitCode && summary.drift) process.exitCode ||= DRIFT_EXIT_CODE;
  if (flags.output === 'json') return printJson(summary);
  for (const one of plans) {
    print(formatPlan(one));
    if (hasChanges(one)) [...one.warnings, ...one.questions].forEach(noteWarning);
  }
  prunings.forEach(printPruning);
  if (flags.dryRun) return note('This was a dry run: nothing was changed or minted.');
  const needsYes = prunings.length > 0 || planned.some(({ plan }) => hasChanges(plan) && plan.questions.length > 0);
  if (needsYes && !(await ask('Apply this plan?', flags.yes, controlPlane.signal))) return note('Nothing was changed.');

  for (const { admins, plan } of planned) {
    const applied = await applyPlan(admins, plan).catch(failAlone(controlPlane, plan.draft.name));
    if (!applied || !(hasChanges(plan) || applied.consumers.some(({ written }) => written))) continue;
    printApplied(applied, 'is ready');
    printAdvice(applied);
  }
  for (const { source, remote, removal } of prunings) {
    const { name } = source;
    await removeLink(controlPlane, remote, removal).then(
      () => print(`Link ${name} is removed.`),
      failAlone(controlPlane, name),
    );
  }
}

export function defineApply(command: Command): void {
  addRightsFlag(addPlanFlags(addFileFlag(addRemoteFlags(command))))
    .description('show a plan, and make both clusters match the Links in the files')
    .option('--dry-run', 'show the plan, and change and mint nothing')
    .option('--prune', 'also remove the links that are not in the files, after a yes')
    .option('-l, --selector <selector>', 'with --prune: remove only links with these labels')
    .option('--keep-remote', 'with --prune: revoke nothing on a remote that has no context, or does not answer')
    .addOption(formatOption('with --dry-run: the format'))
    .option('--exit-code', `with --dry-run: exit with ${DRIFT_EXIT_CODE} if anything would change`)
    .action(async (flags: Flags) => {
      if (!flags.dryRun && (flags.exitCode || flags.output === 'json')) {
        throw usageError('--exit-code and -o json are for a dry run', 'Add --dry-run.');
      }
      if (!flags.prune && (flags.selector !== undefined || flags.keepRemote)) {
        throw usageError('--selector and --keep-remote are for pruning', 'Add --prune.');
      }
      // An unset variable would select every link.
      if (flags.selector?.trim() === '') throw usageError('--selector is empty', 'Write it like env=prod.');
      const links = await loadLinks(command, flags);
      if (flags.remoteContext && new Set(links.map(({ server }) => normalizeServer(server))).size > 1) {
        const fix =
          "Leave it out, and each link uses the context at its address. Or apply one remote's files at a time.";
        throw usageError('--remote-context names one cluster, and the Links lead to several', fix);
      }
      if (links.length > 0 || !process.exitCode)
        await withClusters(command, (controlPlane, remotes) => applyLinks(controlPlane, remotes, links, flags));
    });
  addExamples(
    command,
    'kubecred link export east > links/east.yaml  # after kubecred link add east',
    'kubecred link apply -f links/ --dry-run --exit-code',
    'kubecred link apply -f links/ --prune -l env=prod',
  );
}
