import type { Command } from 'commander';
import pLimit from 'p-limit';
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Admins } from '../../link/admin/admins.js';
import { applyPlan } from '../../link/admin/apply.js';
import { loadLinkFiles } from '../../link/admin/files.js';
import { hasChanges, type Plan, planApply } from '../../link/admin/plan.js';
import { planRemoval, type Removal, removeLink } from '../../link/admin/remove.js';
import { formatLinkRef } from '../../link/names.js';
import type { DeclaredLink } from '../../link/resource.js';
import type { Access } from '../../link/secrets.js';
import { normalizeServer } from '../../link/spec.js';
import { type LinkSource, listSources, specOf } from '../../link/store.js';
import { addExamples, repeated } from '../flags.js';
import { note, print, printError, warn } from '../output.js';
import {
  addRemoteFlags,
  failAlone,
  type NamespaceFlags,
  type RemoteFlags,
  type Remotes,
  withClusters,
} from './clusters.js';
import { addPlanFlags, addRightsFlag, ask } from './consent.js';
import { adviseOnController, describeChange, formatChanges, formatPlan, printAdvice, printApplied } from './render.js';

export interface FileFlags extends NamespaceFlags {
  readonly filename: string[];
}

interface Flags extends RemoteFlags, FileFlags {
  readonly dryRun?: boolean;
  readonly prune?: boolean;
  readonly yes?: boolean;
  readonly verifyAddress?: boolean;
  readonly checkRights?: boolean;
}

interface Pruning {
  readonly name: string;
  readonly remote: Access;
  readonly removal: Removal;
}

// Plans only read, so several links are planned at once.
const PLANS_AT_ONCE = 8;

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
  { filename, controllerNamespace }: FileFlags,
): Promise<readonly DeclaredLink[]> {
  const { links, problems } = await loadLinkFiles(filename, controllerNamespace);
  const stray = links.find(({ namespace }) => namespace !== controllerNamespace);
  if (stray && command.getOptionValueSource('controllerNamespace') !== 'default') {
    const summary = `Link ${quote(stray.name)} is in the namespace ${quote(stray.namespace)}, and not in that of --controller-namespace`;
    throw usageError(summary, "Leave out the flag, or the Link's metadata.namespace.");
  }
  problems.forEach(printError);
  if (problems.length > 0) process.exitCode = 1;
  return links;
}

/** The links that are in the namespaces of the files, and not in the files. */
async function planPruning(controlPlane: Access, remotes: Remotes, links: readonly DeclaredLink[]): Promise<Pruning[]> {
  const declared = new Set(links.map(formatLinkRef));
  const namespaces = [...new Set(links.map(({ namespace }) => namespace))];
  const sources = (await Promise.all(namespaces.map((namespace) => listSources(controlPlane, namespace)))).flat();
  const plan = async (source: LinkSource): Promise<Pruning> => {
    const remote = await remotes.of(() => specOf(source));
    return { name: source.name, remote, removal: await planRemoval(controlPlane, remote, source) };
  };
  const prunings: Pruning[] = [];
  for (const source of sources.filter((one) => !declared.has(formatLinkRef(one)))) {
    await plan(source).then((pruning) => prunings.push(pruning), failAlone(controlPlane, source.name));
  }
  return prunings;
}

function printPruning({ name, removal }: Pruning): void {
  const lines = (objects: Removal['remote']): string[] =>
    objects.map((object) => describeChange({ action: 'delete', object }));
  print(
    [`Link ${name} is not in the files`, ...formatChanges(lines(removal.remote), lines(removal.controlPlane))].join(
      '\n',
    ),
  );
  removal.warnings.forEach(warn);
}

async function applyLinks(
  controlPlane: Access,
  remotes: Remotes,
  links: readonly DeclaredLink[],
  flags: Flags,
): Promise<void> {
  const { verifyAddress, checkRights } = flags;
  // A link that could not be read would look like one that was taken out.
  const canPrune = flags.prune && !process.exitCode;
  if (flags.prune && !canPrune) warn('Nothing is pruned while a file has an error.');
  const plan = async (link: DeclaredLink): Promise<{ admins: Admins; plan: Plan }> => {
    const admins = { controlPlane, remote: await remotes.of(() => link) };
    return { admins, plan: await planApply(admins, link, { verifyAddress, checkRights }) };
  };
  const attempts = await pLimit(PLANS_AT_ONCE).map(links, (link) =>
    plan(link).catch(failAlone(controlPlane, link.name)),
  );
  const planned = attempts.flatMap((attempt) => attempt ?? []);
  const prunings = canPrune ? await planPruning(controlPlane, remotes, links) : [];

  for (const { plan } of planned) {
    print(formatPlan(plan));
    if (hasChanges(plan) || flags.dryRun) [...plan.warnings, ...plan.questions].forEach(warn);
  }
  prunings.forEach(printPruning);
  if (flags.dryRun) return note('This was a dry run: nothing was changed or minted.');
  const needsYes = prunings.length > 0 || planned.some(({ plan }) => hasChanges(plan) && plan.questions.length > 0);
  if (needsYes && !(await ask('Apply this plan?', flags.yes, controlPlane.signal))) return note('Nothing was changed.');

  const changedIn = new Set<string>();
  for (const { admins, plan } of planned) {
    const applied = await applyPlan(admins, plan).catch(failAlone(controlPlane, plan.draft.name));
    if (!applied || !(hasChanges(plan) || applied.consumers.some(({ written }) => written))) continue;
    printApplied(applied, 'is ready');
    printAdvice(applied);
    changedIn.add(plan.draft.namespace);
  }
  for (const { name, remote, removal } of prunings) {
    await removeLink(controlPlane, remote, removal).then(
      () => print(`Link ${name} is removed.`),
      failAlone(controlPlane, name),
    );
  }
  for (const namespace of changedIn) await adviseOnController(controlPlane, namespace);
}

export function defineApply(command: Command): void {
  addRightsFlag(addPlanFlags(addFileFlag(addRemoteFlags(command))))
    .description('show a plan, and make both clusters match the Links in the files')
    .option('--dry-run', 'show the plan, and change and mint nothing')
    .option('--prune', 'also remove the links that are not in the files, after a yes')
    .action(async (flags: Flags) => {
      const links = await loadLinks(command, flags);
      if (flags.remoteContext && new Set(links.map(({ server }) => normalizeServer(server))).size > 1) {
        const fix =
          "Leave it out, and each link uses the context at its address. Or apply one remote's files at a time.";
        throw usageError('--remote-context names one cluster, and the Links lead to several', fix);
      }
      if (links.length > 0)
        await withClusters(command, (controlPlane, remotes) => applyLinks(controlPlane, remotes, links, flags));
    });
  addExamples(command, 'kubecred link apply -f links/ --dry-run', 'kubecred link apply -f links/ --prune');
}
