import { hasCode, ignoring, usageError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { listNames, quote } from '../../core/text.js';
import { findAgent, notRunningError, stopAgent } from '../../gateway/agent/control-client.js';
import { resolveSources } from '../../gateway/agent/follow-sources.js';
import type { StatusReport } from '../../gateway/agent/protocol.js';
import { isInAgentFolder, isSameFiles } from '../../gateway/agent/source-sets.js';
import { type AgentPaths, loadState, locateAgent } from '../../gateway/agent/state.js';
import { fromProblem, toProblem } from '../../gateway/control/protocol.js';
import { variablesOf } from '../../gateway/environment.js';
import { findEnclosingRun } from '../../gateway/run/inside.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';
import { type CliOptions, tracing } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { note, print, printJson, printWarning } from '../output.js';
import { needAgent, syncAndWarn } from './client.js';
import { formatStatus, listLogins } from './render.js';
import { detectShell, envCommand } from './shell.js';
import { runInForeground, startInBackground } from './start.js';

function locate(options: CliOptions): { host: Host; paths: AgentPaths } {
  const host = createHost(options.host);
  return { host, paths: locateAgent(host) };
}

/** The agent's name for the context that was asked for, if one was. */
async function namedContext(options: CliOptions): Promise<string | undefined> {
  if (!options.context) return undefined;
  const { servedName } = await import('../../gateway/agent/login.js');
  return servedName(options, createHost(options.host));
}

export async function start(options: CliOptions, { foreground }: { foreground?: boolean }): Promise<void> {
  if (foreground) return runInForeground(options);
  const { host, paths } = locate(options);
  // A start-up file comes here too, and an agent that it started would be left inside the run's sandbox.
  if (findEnclosingRun(host)) return note('This shell is inside kubecred run, so no agent is started from it.');
  const before = loadState(paths);
  const isNew =
    !(await findAgent(paths)) &&
    (await startInBackground(options, paths, host).then(
      () => true,
      (error: unknown) => (hasCode(error, 'agent-already-running') ? false : Promise.reject(error)),
    ));
  const agent = await needAgent(paths);
  await syncAndWarn(agent, options);
  if (!isNew) return note(`The agent is already running (process ${agent.pid}).`);
  if (before.exports.length > 0 && !isSameFiles(before.sources, agent.sources)) {
    const apps = before.exports.filter(({ kind }) => kind === 'app').map(({ file }) => file);
    note(
      `It no longer follows ${listNames(before.sources)}, so the shells that use those through it get an error, and new ones are not served or guarded.`,
    );
    if (apps.length > 0) note(`Run "kubecred agent env" again for each app: ${listNames(apps)}.`);
  }
  note(`The agent is running (process ${agent.pid}). To point this shell at it:\n  ${envCommand(detectShell())}`);
}

/** The new agent has this shell's environment, and the old one's flags unless they are given again. */
export async function restart(given: CliOptions): Promise<void> {
  const { host, paths } = locate(given);
  if (findEnclosingRun(host)) throw usageError('this shell is inside kubecred run', 'Restart the agent from another.');
  const old = await findAgent(paths).catch(ignoring('agent-version-mismatch'));
  const options: CliOptions = {
    kubeconfig: given.kubeconfig ?? old?.kubeconfig,
    execTimeout: given.execTimeout ?? old?.execTimeout,
    requestTimeout: given.requestTimeout ?? old?.requestTimeout,
    host: old?.verbose ? tracing : given.host,
  };
  // An agent that works is not given up for one that cannot start.
  await resolveSources(options.kubeconfig, host, loadState(paths));
  await stopAgent(paths);
  await start(options, {});
}

export async function stop(options: CliOptions): Promise<void> {
  const { host, paths } = locate(options);
  if (!(await stopAgent(paths))) return note('The agent was not running.');
  note('The agent has stopped.');
  if (!locateKubeconfig(undefined, host).paths.some((path) => isInAgentFolder(path, paths))) return;
  const restore = envCommand(detectShell(), '--unset');
  note(`This shell still points at it. Start it again, or go back to your own kubeconfig:\n  ${restore}`);
}

export async function status(options: CliOptions, { output }: { output?: string }): Promise<void> {
  const { host, paths } = locate(options);
  const agent = await findAgent(paths);
  if (!agent && output === 'json') printJson({ version: 1, running: false });
  if (!agent) throw notRunningError();
  const warnings = (await syncAndWarn(agent, options)).map(toProblem);
  const { contexts } = await agent.ask('status', {
    context: await namedContext(options),
    variables: variablesOf(host),
  });
  if (output === 'json') {
    const { pid, startedAt, sources, exports: kubeconfigs, limits, guards } = agent;
    const report: StatusReport = {
      version: 1,
      running: true,
      pid,
      startedAt,
      sources,
      kubeconfigs,
      limits: limits.length > 0 ? limits : undefined,
      guards: guards.length > 0 ? guards : undefined,
      contexts,
      warnings,
    };
    return printJson(report);
  }
  print(formatStatus(agent, contexts));
  for (const { name, problem } of listLogins(contexts)) {
    if (problem) printWarning(fromProblem({ ...problem, summary: `${name}: ${problem.summary}` }));
  }
}

export async function login(options: CliOptions): Promise<void> {
  const { logInToContext } = await import('../commands/login.js');
  await interruptible((signal) => logInToContext(options, [], signal));
}

export async function flush(options: CliOptions): Promise<void> {
  const agent = await needAgent(locate(options).paths);
  const context = await namedContext(options);
  await agent.ask('flush', { context });
  note(`The agent has forgotten ${context ? `the credential of ${quote(context)}` : 'its credentials'}.`);
}
