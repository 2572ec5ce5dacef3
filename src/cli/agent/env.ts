import { createHash } from 'node:crypto';
import { delimiter, join, resolve, sep } from 'node:path';
import { usageError } from '../../core/error.js';
import { ifPossible, realPath } from '../../core/files.js';
import { createHost, type Host } from '../../core/host.js';
import { ensureParent, ensurePrivateFolder, writePrivate } from '../../core/private-folder.js';
import type { Description } from '../../gateway/agent/protocol.js';
import { type AgentPaths, loadKnownFiles, locateAgent } from '../../gateway/agent/state.js';
import { identityVariables } from '../../gateway/identity.js';
import { isStream } from '../../gateway/policy/audit-file.js';
import { loadPolicy, type Policy, type PolicyFlags } from '../../gateway/policy/policy.js';
import { sharedFolder } from '../../gateway/sandbox.js';
import { loadKubeconfigFile } from '../../kubeconfig/load.js';
import { checkListable, locateKubeconfig } from '../../kubeconfig/locate.js';
import { parseMarker } from '../../kubeconfig/marker.js';
import type { CliOptions } from '../flags.js';
import { note, print, warn } from '../output.js';
import { needAgent, syncAndWarn } from './client.js';
import { detectShell, envCommand, formatExport, formatUnset, type Shell } from './shell.js';

export interface EnvFlags extends PolicyFlags {
  readonly shell?: Shell;
  readonly dir?: string;
  readonly snap?: string;
  readonly flatpak?: string;
  readonly unset?: boolean;
}

function chooseAppFolder({ dir, snap, flatpak }: EnvFlags, host: Host): string | undefined {
  if (dir === '') throw usageError('--dir is empty', 'Name a folder that the app can read.');
  if (snap !== undefined) return sharedFolder({ kind: 'snap', name: snap }, host);
  if (flatpak !== undefined) return sharedFolder({ kind: 'flatpak', name: flatpak }, host);
  return dir && resolve(host.cwd, dir);
}

/** Shells with the same policy share a kubeconfig. */
function shellFile(paths: AgentPaths, policy: Policy | undefined): string {
  if (!policy) return paths.kubeconfig;
  const digest = createHash('sha256').update(JSON.stringify(policy)).digest('hex').slice(0, 16);
  return join(paths.folder, `limited-${digest}`, 'config');
}

function checkAuditPlace(audit: string, folder: string | undefined): void {
  if (isStream(audit)) {
    throw usageError(`the agent cannot write to this shell's ${audit}`, 'Name a file, or use kubecred run.');
  }
  if (!folder) return;
  const isInside = (path: string): boolean => [folder, realPath(folder)].some((dir) => path.startsWith(dir + sep));
  if (![audit, realPath(audit)].some(isInside)) return;
  throw usageError(`the app could change the audit file, which is in ${folder}`, 'Name a file outside that folder.');
}

/** Whether KUBECONFIG leads to a gateway that limits or changes the login. */
async function isShellLimited(agent: Description, host: Host): Promise<boolean> {
  for (const path of locateKubeconfig(undefined, host).paths) {
    if (agent.limits.some(({ file }) => file === path)) return true;
    if (agent.exports.includes(path) || agent.sources.includes(path)) continue;
    const clusters = (await loadKubeconfigFile(path).catch(() => undefined))?.clusters.values() ?? [];
    if ([...clusters].some((cluster) => ifPossible(() => parseMarker(cluster))?.overridden)) return true;
  }
  return false;
}

/** The statement that takes the agent out of KUBECONFIG. It needs no running agent. */
function formatRestore(shell: Shell, host: Host, paths: AgentPaths): string {
  const { sources, exports } = loadKnownFiles(paths);
  const isOwn = (path: string): boolean => path.startsWith(paths.folder + sep) || exports.includes(path);
  const restored = [
    ...new Set(locateKubeconfig(undefined, host).paths.flatMap((path) => (isOwn(path) ? sources : path))),
  ];
  const [usual] = locateKubeconfig(undefined, { ...host, env: { ...host.env, KUBECONFIG: undefined } }).paths;
  const isUsual = restored.every((path) => path === usual);
  return isUsual ? formatUnset(shell, 'KUBECONFIG') : formatExport(shell, 'KUBECONFIG', restored.join(delimiter));
}

/**
 * `eval` ignores a command that fails, which would leave a shell that asked for limits with its full login. So that
 * shell gets a kubeconfig with none. It names a context, or kubectl would try localhost or a pod's own account.
 */
export function blockShell(shell: Shell = detectShell()): void {
  const { stateFolder, folder, blocked } = locateAgent(createHost());
  ifPossible(() => {
    for (const each of [stateFolder, folder]) ensurePrivateFolder(each);
    writePrivate(blocked, 'apiVersion: v1\nkind: Config\ncurrent-context: kubecred-agent-env-failed\n');
  });
  const failure = shell === 'powershell' || shell === 'pwsh' ? '' : '\nfalse';
  print(formatExport(shell, 'KUBECONFIG', blocked) + failure);
  note(
    `This shell gets no login until that is fixed. To go back to your own kubeconfig:\n  ${envCommand(shell, '--unset')}`,
  );
}

export async function env(options: CliOptions, flags: EnvFlags): Promise<void> {
  const host = createHost(options.host);
  const paths = locateAgent(host);
  const shell = flags.shell ?? detectShell();
  if (flags.unset) return print(formatRestore(shell, host, paths));
  if (options.namespace !== undefined && flags.rules === undefined) {
    throw usageError(
      '--namespace applies only to a Role in --rules that names none',
      'To limit requests to a namespace, use --only-namespace.',
    );
  }
  const folder = chooseAppFolder(flags, host);
  const policy = await loadPolicy(flags, host, options.namespace);
  // The folder itself is the app's, and may be open to others.
  const file = folder ? join(folder, 'kubecred', 'config') : shellFile(paths, policy);
  checkListable(file);
  if (policy?.audit) checkAuditPlace(policy.audit, folder);
  const agent = await needAgent(paths);
  if (!policy && (await isShellLimited(agent, host))) {
    const fix = `To leave its limits first:\n  ${envCommand(shell, '--unset')}`;
    if (folder) throw usageError('this shell is limited, and the app would not be', `Give the app limits too. ${fix}`);
    // Or a start-up file would lift the limits in every subshell.
    warn(`this shell is limited, so KUBECONFIG stays as it is. ${fix}`);
    return print(formatExport(shell, 'KUBECONFIG', locateKubeconfig(undefined, host).paths.join(delimiter)));
  }
  if (folder) ensureParent(folder);
  await syncAndWarn(agent, options);
  if (file !== paths.kubeconfig) {
    await agent.ask('export', { file, policy, variables: folder ? identityVariables(host) : undefined });
  }
  const lifted = !policy && agent.limits.find((limits) => limits.file === file);
  if (lifted) note(`The app had the limits ${lifted.flags}. It has none from here on.`);
  print(formatExport(shell, 'KUBECONFIG', file));
}
