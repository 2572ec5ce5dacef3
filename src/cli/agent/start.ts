import { spawn } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import * as v from 'valibot';
import { KubecredError, toKubecredError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { ensurePrivateFolder } from '../../core/private-folder.js';
import { shellCommand } from '../../core/shell-command.js';
import { abortable, withDeadline } from '../../core/wait.js';
import { refusePipes } from '../../gateway/agent/follow-sources.js';
import type { AgentPaths } from '../../gateway/agent/state.js';
import { loadLoopbackCertificate } from '../../gateway/certificate.js';
import { fromProblem, problemSchema, toProblem } from '../../gateway/control/protocol.js';
import type { CliOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { note, printWarning } from '../output.js';
import { hasLargeKubeconfig, keepMemoryLow } from './memory.js';

const START_TIMEOUT_MS = 120_000;

/** Is the agent, in this process. A parent that waits for the outcome is told it. */
export async function runInForeground(options: CliOptions): Promise<void> {
  // A log that cannot grow, or whose reader has gone, is no reason to stop serving.
  process.stderr.on('error', () => {});
  const onTraffic = keepMemoryLow(hasLargeKubeconfig(options.kubeconfig, createHost(options.host)));
  const { serveAgent } = await import('../../gateway/agent/serve.js');
  const tell = (message: object): void => {
    if (process.connected) process.send?.(message, () => {});
  };
  const onReady = (): void => {
    // Or the agent would keep a disk from being unmounted.
    process.chdir('/');
    note(`The agent is running (process ${process.pid}).`);
    tell({ ready: true });
  };
  await interruptible((signal) =>
    serveAgent({ ...options, onTraffic, onProblem: printWarning }, onReady, signal),
  ).catch((error: unknown) => {
    if (!process.connected) throw error;
    tell(toProblem(toKubecredError(error)));
    return new Promise((resolve) => process.once('disconnect', resolve));
  });
  // Whoever asked for the stop is waiting for this.
  process.exit();
}

/** What `process.execPath` needs in order to be kubecred. A single executable is that already, and takes no flag of Node's. */
function selfArguments(...nodeFlags: readonly string[]): string[] {
  return process.getBuiltinModule('node:sea').isSea() ? [] : [...nodeFlags, process.argv[1] ?? ''];
}

function openLog({ log }: AgentPaths): number {
  // Emptied, not replaced: of two starts at once, the other may be the one that goes on to write.
  const { O_WRONLY, O_CREAT, O_TRUNC, O_APPEND } = constants;
  return openSync(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0o600);
}

/** Starts the agent as a process of its own, and waits until it serves. */
export async function startInBackground(options: CliOptions, paths: AgentPaths, host: Host): Promise<void> {
  for (const folder of [paths.stateFolder, paths.folder]) ensurePrivateFolder(folder);
  // The agent would not inherit it.
  refusePipes(options.kubeconfig, host);
  // Made here, so that the agent does not hold the library that makes it for the rest of its life.
  await loadLoopbackCertificate(paths.stateFolder);
  const { kubeconfig, execTimeout, requestTimeout } = options;
  const flags = [
    ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
    ...(execTimeout === undefined ? [] : [`--exec-timeout=${execTimeout}ms`]),
    ...(requestTimeout === undefined ? [] : [`--request-timeout=${requestTimeout}ms`]),
    ...(host.onEvent ? ['--verbose'] : []),
  ];
  const log = openLog(paths);
  // The young generation's first size can only be set from outside.
  const nodeFlags = hasLargeKubeconfig(kubeconfig, host) ? [] : ['--max-semi-space-size=1'];
  const args = [...selfArguments(...nodeFlags), 'agent', 'start', '--foreground', ...flags];
  const child = spawn(process.execPath, args, {
    detached: true,
    windowsHide: true,
    stdio: ['ignore', log, log, 'ipc'],
  });
  closeSync(log);
  const failed = (what: string): KubecredError =>
    new KubecredError('agent-unresponsive', `the agent ${what}`, {
      fix: `See what it said, or run it with --foreground:\n  ${shellCommand('cat', paths.log)}`,
    });
  const outcome = new Promise<void>((resolve, reject) => {
    child.on('message', (message) => (v.is(problemSchema, message) ? reject(fromProblem(message)) : resolve()));
    for (const event of ['error', 'exit']) child.on(event, () => reject(failed('ended as it started')));
  });
  const late = (): Error => {
    child.kill();
    return failed('did not start in time');
  };
  await withDeadline(START_TIMEOUT_MS, late, undefined, (signal) => abortable(outcome, signal)).finally(() => {
    if (child.connected) child.disconnect();
    child.unref();
  });
}
