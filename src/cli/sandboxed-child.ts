import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { KubecredError, systemCode } from '../core/error.js';
import type { SandboxedCommand } from '../gateway/sandbox/plan.js';
import { checkCommand, type Ending, FORWARDED } from './child.js';

function notStartedError(evidence: string): KubecredError {
  return new KubecredError('isolate-unavailable', 'bubblewrap could not start the command', {
    evidence: [evidence],
    fix: 'If a file is missing inside, add its folder with --allow-read. If namespaces are refused, allow unprivileged user namespaces for bwrap.',
  });
}

/**
 * bubblewrap forwards no signal, and kills the command when it gets one. So it runs outside the terminal's session,
 * and signals go from here to the process group inside the sandbox.
 */
export async function runSandboxed({ command, file, args, env }: SandboxedCommand): Promise<Ending> {
  checkCommand(command);
  let status = '';
  const forward = (signal: NodeJS.Signals): void => {
    const leader = /"child-pid": *(\d+)/.exec(status)?.[1];
    try {
      if (leader) process.kill(-Number(leader), signal);
      else child.kill(signal);
    } catch {
      // The group does not exist yet, or has ended.
      child.kill(signal);
    }
  };
  for (const signal of [...FORWARDED, 'SIGWINCH'] as const) process.on(signal, () => forward(signal));
  // Ctrl-Z would stop only this process, and leave the command reading the terminal beside the shell.
  process.on('SIGTSTP', () => {});
  const stdio = ['inherit', 'inherit', 'inherit', 'pipe'] as const;
  const child = spawn(file, ['--json-status-fd', '3', ...args], { env, detached: true, stdio: [...stdio] });
  (child.stdio[3] as Readable | null)?.on('data', (chunk: Buffer) => (status += chunk.toString()));
  const [code, signal] = await once(child, 'close').catch((error: unknown) => {
    throw notStartedError(`Starting ${file} failed with ${systemCode(error)}`);
  });
  if (signal) return { signal };
  // It reports an exit code only for a command that has run.
  if (!status.includes('"exit-code"')) throw notStartedError('Its own message is above');
  return { code };
}
