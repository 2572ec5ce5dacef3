// The ways in which a shell stops using a kubeconfig of the agent.
import { delimiter } from 'node:path';
import { ifPossible } from '../../core/files.js';
import { createHost, type Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { loadBlockedPaths, locateBlocked, saveBlocked } from '../../gateway/agent/blocked.js';
import { isDormant, isInAgentFolder, isMainFile, ownFiles } from '../../gateway/agent/source-sets.js';
import { type AgentPaths, loadState, locateAgent } from '../../gateway/agent/state.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { note, print } from '../output.js';
import { detectShell, envCommand, formatAssignment, formatUnset, type Shell } from './shell.js';

function filesOf(host: Host): readonly string[] {
  return locateKubeconfig(undefined, host).paths;
}

/** The host of a shell that names these kubeconfigs. The usual one needs no variable. */
function withFiles(host: Host, files: readonly string[]): Host {
  const unset = { ...host, env: { ...host.env, KUBECONFIG: undefined } };
  const [usual] = filesOf(unset);
  if (files.every((file) => file === usual)) return unset;
  return { ...host, env: { ...host.env, KUBECONFIG: files.join(delimiter) } };
}

/** The statement that gives a shell the kubeconfigs of `host`. */
export function formatKubeconfigOf(shell: Shell, host: Host): string {
  if (locateKubeconfig(undefined, host).source === 'home') return formatUnset(shell, 'KUBECONFIG');
  return formatAssignment(shell, 'KUBECONFIG', filesOf(host).join(delimiter));
}

/** The shell as it was before an attempt to limit it failed. */
export function beforeBlock(host: Host, paths: AgentPaths): Host {
  const files = filesOf(host).flatMap((file) => loadBlockedPaths(file, paths) ?? file);
  return files.join() === filesOf(host).join() ? host : withFiles(host, files);
}

/**
 * The shell with its own kubeconfigs. Its choices of context and namespace go to those, so that it stays where it is.
 * It needs no running agent.
 */
export async function leaveAgent(host: Host, paths: AgentPaths): Promise<Host> {
  const file = filesOf(host).find((each) => isInAgentFolder(each, paths));
  const context = file && (await (await import('../../gateway/agent/leave.js')).leaveExport(file, paths));
  if (context) note(`The current context of your own kubeconfig is ${quote(context)}.`);
  return withFiles(host, ownFiles(filesOf(host), loadState(paths), paths));
}

/** A shell gives up a kubeconfig that the agent no longer serves, unless that would lift its limits unasked. */
export async function leaveIfDormant(host: Host, paths: AgentPaths, dropsLimits: boolean): Promise<Host> {
  const file = filesOf(host).find((each) => isInAgentFolder(each, paths));
  const leaves = file && (dropsLimits || isMainFile(file, paths)) && isDormant(file, loadState(paths));
  return leaves ? leaveAgent(host, paths) : host;
}

/** `eval` ignores a command that fails, which would leave a shell that asked for limits with its full login. */
export function blockShell(shell: Shell = detectShell()): void {
  const host = createHost();
  const paths = locateAgent(host);
  const previous = ifPossible(() => filesOf(beforeBlock(host, paths))) ?? [];
  ifPossible(() => saveBlocked(previous, paths));
  const failure = shell === 'powershell' || shell === 'pwsh' ? '' : '\nfalse';
  print(formatAssignment(shell, 'KUBECONFIG', locateBlocked(previous, paths)) + failure);
  note(
    `This shell gets no login until that is fixed and the command is repeated. To go on without these limits:\n  ${envCommand(shell, '--unset')}`,
  );
}
