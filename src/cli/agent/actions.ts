import { delimiter, join, resolve } from 'node:path';
import { hasCode, type KubecredError, usageError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { printable, quote } from '../../core/text.js';
import { type AgentClient, findAgent, notRunningError, stopAgent } from '../../gateway/agent/control-client.js';
import { type StatusReport, fromProblem, toProblem } from '../../gateway/agent/protocol.js';
import { type AgentPaths, loadState, locateAgent } from '../../gateway/agent/state.js';
import { loadWarnings } from '../../gateway/agent/warnings.js';
import { checkListable, ensureParent } from '../../gateway/private-files.js';
import { sharedFolder } from '../../gateway/sandbox.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import type { CliOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { note, print, printWarning } from '../output.js';
import { formatExpiry, formatStatus } from './render.js';
import { detectShell, envCommand, formatExport, type Shell } from './shell.js';
import { runInForeground, startInBackground } from './start.js';

export interface EnvFlags {
  readonly shell?: Shell;
  readonly dir?: string;
  readonly snap?: string;
  readonly flatpak?: string;
}

function locate(options: CliOptions): { host: Host; paths: AgentPaths } {
  const host = createHost(options.host);
  return { host, paths: locateAgent(host) };
}

async function needAgent(paths: AgentPaths, signal?: AbortSignal): Promise<AgentClient> {
  return (await findAgent(paths, signal)) ?? Promise.reject(notRunningError());
}

/** The agent's name for the context that was asked for, if one was. */
async function namedContext(options: CliOptions): Promise<string | undefined> {
  if (!options.context) return undefined;
  const { servedName } = await import('../../gateway/agent/login.js');
  return servedName(options, createHost(options.host));
}

/** Brings the agent up to date, writing the kubeconfig `file` if one is named, and prints what the user should know. */
async function syncAndWarn(agent: AgentClient, options: CliOptions, file?: string): Promise<KubecredError[]> {
  const { host, paths } = locate(options);
  const { problems } = await agent.ask('sync', { file });
  const warnings = [...(await loadWarnings(agent, paths, options.kubeconfig, host)), ...problems.map(fromProblem)];
  for (const warning of warnings) printWarning(warning);
  return warnings;
}

export async function start(options: CliOptions, { foreground }: { foreground?: boolean }): Promise<void> {
  if (foreground) return runInForeground(options);
  const { host, paths } = locate(options);
  const isNew =
    !(await findAgent(paths)) &&
    (await startInBackground(options, paths, host).then(
      () => true,
      (error: unknown) => (hasCode(error, 'agent-already-running') ? false : Promise.reject(error)),
    ));
  const agent = await needAgent(paths);
  await syncAndWarn(agent, options);
  if (!isNew) return note(`The agent is already running (process ${agent.pid}).`);
  note(`The agent is running (process ${agent.pid}). To point this shell at it:\n  ${envCommand(detectShell())}`);
}

export async function stop(options: CliOptions): Promise<void> {
  const { host, paths } = locate(options);
  if (!(await stopAgent(paths))) return note('The agent was not running.');
  note('The agent has stopped.');
  if (!locateKubeconfig(undefined, host).paths.includes(paths.kubeconfig)) return;
  const restore = formatExport(detectShell(), 'KUBECONFIG', loadState(paths).sources.join(delimiter));
  note(`This shell still points at it. Start it again, or go back to your own kubeconfig:\n  ${printable(restore)}`);
}

export async function status(options: CliOptions, { output }: { output?: string }): Promise<void> {
  const agent = await findAgent(locate(options).paths);
  if (!agent && output === 'json') print(JSON.stringify({ version: 1, running: false }, null, 2));
  if (!agent) throw notRunningError();
  const warnings = (await syncAndWarn(agent, options)).map(toProblem);
  const { contexts } = await agent.ask('status', { context: await namedContext(options) });
  if (output === 'json') {
    const { pid, startedAt, sources, exports: kubeconfigs } = agent;
    const report: StatusReport = {
      version: 1,
      running: true,
      pid,
      startedAt,
      sources,
      kubeconfigs,
      contexts,
      warnings,
    };
    return print(JSON.stringify(report, null, 2));
  }
  print(formatStatus(agent, contexts));
  for (const { name, problem } of contexts) {
    if (problem) printWarning(fromProblem({ ...problem, summary: `${name}: ${problem.summary}` }));
  }
}

function chooseFolder({ dir, snap, flatpak }: EnvFlags, host: Host): string | undefined {
  if (dir === '') throw usageError('--dir is empty', 'Name a folder that the app can read.');
  if (snap !== undefined) return sharedFolder({ kind: 'snap', name: snap }, host);
  if (flatpak !== undefined) return sharedFolder({ kind: 'flatpak', name: flatpak }, host);
  return dir && resolve(host.cwd, dir);
}

export async function env(options: CliOptions, flags: EnvFlags): Promise<void> {
  const { host, paths } = locate(options);
  const folder = chooseFolder(flags, host);
  // The folder itself is the app's, and may be open to others.
  const file = folder ? join(folder, 'kubecred', 'config') : paths.kubeconfig;
  checkListable(file);
  const agent = await needAgent(paths);
  if (folder) ensureParent(folder);
  await syncAndWarn(agent, options, file);
  print(formatExport(flags.shell ?? detectShell(), 'KUBECONFIG', file));
}

export function login(options: CliOptions): Promise<void> {
  return interruptible(async (signal) => {
    const { host, paths } = locate(options);
    const agent = await needAgent(paths, signal);
    await syncAndWarn(agent, options);
    const { logIn } = await import('../../gateway/agent/login.js');
    const context = await logIn(agent, options, host, signal);
    if (context.state === 'failed' && context.problem) throw fromProblem(context.problem);
    const who = context.identity ? ` as ${quote(context.identity)}` : '';
    note(`Logged in to ${quote(context.name)}${who}${context.expiresAt ? `, until ${formatExpiry(context)}` : ''}.`);
  });
}

export async function flush(options: CliOptions): Promise<void> {
  const agent = await needAgent(locate(options).paths);
  const context = await namedContext(options);
  await agent.ask('flush', { context });
  note(`The agent has forgotten ${context ? `the credential of ${quote(context)}` : 'its credentials'}.`);
}
