import { dirname, join, resolve, sep } from 'node:path';
import { usageError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import { createHost, type Host } from '../../core/host.js';
import { ensureParent, ensurePrivateFolder } from '../../core/private-folder.js';
import { listNames } from '../../core/text.js';
import { isLimited } from '../../gateway/agent/limits.js';
import type { Output } from '../../gateway/agent/protocol.js';
import { blockedError } from '../../gateway/agent/shell-file.js';
import { locateAgent } from '../../gateway/agent/state.js';
import { compareSources, isChosenFor } from '../../gateway/agent/warnings.js';
import { variablesOf } from '../../gateway/environment.js';
import { descriptorOf } from '../../gateway/policy/output-file.js';
import { loadPolicy, type PolicyFlags } from '../../gateway/policy/policy.js';
import { registerFolder } from '../../gateway/run/folder.js';
import { findEnclosingRun } from '../../gateway/run/inside.js';
import { sharedFolder } from '../../gateway/confined-app.js';
import { findExposure } from '../../gateway/sandbox/views.js';
import { findLimitedFile } from '../../gateway/shell.js';
import { checkListable, locateKubeconfig } from '../../kubeconfig/locate.js';
import type { CliOptions } from '../flags.js';
import { note, noteWarning, print, printWarning } from '../output.js';
import { needAgent, syncAndWarn } from './client.js';
import { beforeBlock, formatKubeconfigOf, leaveAgent, leaveIfDormant } from './leave.js';
import { detectShell, envCommand, formatAssignment, type Shell } from './shell.js';

export interface EnvFlags extends PolicyFlags {
  readonly shell?: Shell;
  readonly dir?: string;
  readonly snap?: string;
  readonly flatpak?: string;
  readonly unset?: boolean;
  readonly contexts?: string[];
  /** False for `--no-limits`. */
  readonly limits?: boolean;
}

function chooseAppFolder({ dir, snap, flatpak }: EnvFlags, host: Host): string | undefined {
  if (dir === '') throw usageError('--dir is empty', 'Name a folder that the app can read.');
  if (snap !== undefined) return sharedFolder({ kind: 'snap', name: snap }, host);
  if (flatpak !== undefined) return sharedFolder({ kind: 'flatpak', name: flatpak }, host);
  return dir && resolve(host.cwd, dir);
}

function checkAuditPlace(audit: string, folder: string | undefined): void {
  if (descriptorOf(audit) !== undefined) {
    throw usageError(`the agent cannot write to this shell's ${audit}`, 'Name a file, or use kubecred run.');
  }
  if (!folder) return;
  const isInside = (path: string): boolean => [folder, realPath(folder)].some((dir) => path.startsWith(dir + sep));
  if (![audit, realPath(audit)].some(isInside)) return;
  throw usageError(`the app could change the audit file, which is in ${folder}`, 'Name a file outside that folder.');
}

/** Calls `write`, unless the sandbox of a run shows the folder. */
async function writeUnseen<T>(folder: string, host: Host, write: () => Promise<T>): Promise<T> {
  const unregister = registerFolder(ensurePrivateFolder(folder), host);
  const exposure = findExposure(folder, host);
  return (exposure ? Promise.reject(exposure) : write()).finally(unregister);
}

/** A start-up file runs `agent env` in every shell, and must not take one out of its run. */
function stayInRun(
  file: string,
  shell: Shell,
  { dir, snap, flatpak, unset: _unset, shell: _shell, ...limits }: EnvFlags,
): void {
  if ((dir ?? snap ?? flatpak) !== undefined || Object.values(limits).some((value) => value !== undefined)) {
    throw usageError(
      'this shell is inside kubecred run, and the agent would not apply what that was given',
      'Use a shell outside the run, or give the limits to another kubecred run.',
    );
  }
  note('Inside kubecred run, this shell is limited to what that gave it, so KUBECONFIG stays there.');
  print(formatAssignment(shell, 'KUBECONFIG', file));
}

export async function env(options: CliOptions, flags: EnvFlags): Promise<void> {
  const current = createHost(options.host);
  const paths = locateAgent(current);
  const shell = flags.shell ?? detectShell();
  const dropsLimits = flags.limits === false;
  const run = findEnclosingRun(current);
  if (run) return stayInRun(run, shell, { ...flags, limits: dropsLimits || undefined });
  const unblocked = beforeBlock(current, paths);
  if (flags.unset) return print(formatKubeconfigOf(shell, await leaveAgent(unblocked, paths)));
  if (options.namespace !== undefined && flags.rules === undefined) {
    throw usageError(
      '--namespace applies only to a Role in --rules that names none',
      'To limit requests to a namespace, use --only-namespace.',
    );
  }
  const host = await leaveIfDormant(unblocked, paths, dropsLimits);
  const folder = chooseAppFolder(flags, host);
  const limits = { policy: await loadPolicy(flags, host, options.namespace), contexts: flags.contexts };
  // The folder itself is the app's, and may be open to others.
  const app = folder ? { file: join(folder, 'kubecred', 'config'), variables: variablesOf(host) } : undefined;
  checkListable(app?.file ?? paths.kubeconfig);
  if (limits.policy?.audit) checkAuditPlace(limits.policy.audit, folder);
  const agent = await needAgent(paths);
  const limitedFile =
    findLimitedFile(host) ??
    locateKubeconfig(undefined, host).paths.find((path) => agent.limits.some(({ file }) => file === path));
  if ((limitedFile ?? findLimitedFile(current)) && !dropsLimits && (app ? !limits.policy : !isLimited(limits))) {
    const fix = `To leave its limits first:\n  ${envCommand(shell, '--no-limits')}`;
    if (app) throw usageError('this shell is limited, and the app would not be', `Give the app limits too. ${fix}`);
    // Or a start-up file would lift the limits in every subshell.
    if (unblocked !== current) printWarning(blockedError());
    else noteWarning(`this shell is limited, so KUBECONFIG stays as it is. ${fix}`);
    return print(formatKubeconfigOf(shell, current));
  }
  if (folder) ensureParent(folder);
  await syncAndWarn(agent, { ...options, host });
  const differs = await compareSources(agent, options.kubeconfig, host);
  const holder = app ? 'The app' : 'This shell';
  if (differs && isChosenFor(agent, options.kubeconfig, host)) {
    note(`${holder} gets the contexts of ${listNames(agent.sources)}, which the agent was started with.`);
  } else if (differs) {
    if (app || isLimited(limits)) throw differs;
    if (host !== current) print(formatKubeconfigOf(shell, host));
    return note(
      `So this shell uses its own kubeconfig${agent.guards.length > 0 ? ', and kubectl is NOT guarded' : ''}.`,
    );
  }
  if (!app && !isLimited(limits)) {
    if (limitedFile) await leaveAgent(host, paths).then(() => agent.ask('sync', {}));
    return print(formatAssignment(shell, 'KUBECONFIG', agent.exports[0] ?? paths.kubeconfig));
  }
  const grant = (): Promise<Output<'grant'>> => agent.ask('grant', { app, shell: limitedFile, limits, dropsLimits });
  const granted = await (app ? writeUnseen(dirname(app.file), host, grant) : grant());
  // After a failed attempt, these may be fewer than were asked for then.
  if ((granted.hadFlags || unblocked !== current) && granted.flags)
    note(`${holder} has the limits ${granted.flags}. They stay until you give --no-limits.`);
  else if (granted.hadFlags) note(`${holder} had the limits ${granted.hadFlags}. It has none from here on.`);
  if (app) note('The app can change this kubeconfig, so do not give it to a kubectl outside the app.');
  print(formatAssignment(shell, 'KUBECONFIG', granted.file));
}
