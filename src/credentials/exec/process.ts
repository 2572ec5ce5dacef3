import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import { MIB } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { onAbort } from '../../core/wait.js';
import type { Launch } from './launch.js';

export interface ProcessOptions {
  readonly host: Host;
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Hands over standard input. Otherwise the program reads end of input at once. */
  readonly interactive: boolean;
  /** Keeps it off the terminal altogether, where it would compete with the user's own program. */
  readonly background: boolean;
  readonly timeout: number;
  readonly signal: AbortSignal;
}

export interface ProcessResult {
  /** Why it ended: by itself, or because kubecred ended it. */
  readonly end: 'exit' | 'timeout' | 'too-large' | 'aborted';
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: Buffer;
  /** Only the end of it. */
  readonly stderr: string;
}

const MAX_OUTPUT_BYTES = MIB;
const STDERR_TAIL_BYTES = 16 * 1024;
// A browser or daemon that the plugin started may hold its pipes for ever.
const PIPE_GRACE_MS = 200;

function hasTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', 'r'));
    return true;
  } catch {
    return false;
  }
}

async function killTree({ pid }: ChildProcess, leadsGroup: boolean): Promise<void> {
  if (pid === undefined) return;
  const descendants = await import('pidtree').then(({ default: pidtree }) => pidtree(pid)).catch(() => []);
  for (const id of [leadsGroup ? -pid : pid, ...descendants]) {
    try {
      process.kill(id, 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
  }
}

/** Runs a plugin to its end. It rejects only if the program cannot be started. */
export function runProcess({ file, args, ...launch }: Launch, options: ProcessOptions): Promise<ProcessResult> {
  const { host, env, interactive, background, timeout, signal } = options;
  // A group of its own makes all its children easy to end, but would cut it off from a terminal's prompts and Ctrl-C.
  const detached = process.platform !== 'win32' && !interactive && (background || !hasTerminal());
  // A program may outlive the directory that it started in.
  const cwd = existsSync(host.cwd) ? host.cwd : undefined;
  return new Promise((resolve, reject) => {
    const stdin = interactive ? 'inherit' : 'ignore';
    const child = spawn(file, args, { ...launch, env, cwd, detached, stdio: [stdin, 'pipe', 'pipe'] });
    const stdout: Buffer[] = [];
    let size = 0;
    let stderr = Buffer.alloc(0);
    let end: ProcessResult['end'] = 'exit';
    let grace: NodeJS.Timeout | undefined;

    const stop = (reason: ProcessResult['end']): void => {
      if (end !== 'exit') return;
      end = reason;
      if (child.exitCode === null && child.signalCode === null) void killTree(child, detached);
    };
    const timer = timeout > 0 && timeout < 2 ** 31 ? setTimeout(stop, timeout, 'timeout') : undefined;
    const release = onAbort(signal, () => stop('aborted'));
    const finish = (): void => {
      clearTimeout(timer);
      clearTimeout(grace);
      release();
      child.stdout?.destroy();
      child.stderr?.destroy();
      const { exitCode: code, signalCode } = child;
      resolve({ end, code, signal: signalCode, stdout: Buffer.concat(stdout), stderr: stderr.toString() });
    };

    child.on('error', (error) => {
      reject(error);
      finish();
    });
    child.stdout?.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_OUTPUT_BYTES) return void stdout.push(chunk);
      child.stdout.pause();
      stop('too-large');
    });
    child.stderr?.on('data', (chunk: Buffer) => {
      stderr = Buffer.concat([stderr, chunk]).subarray(-STDERR_TAIL_BYTES);
      host.onHelperStderr(chunk);
    });
    // One more turn of the event loop reads what is already in the pipes, however late the timer fires.
    child.on('exit', () => (grace = setTimeout(() => setImmediate(finish), PIPE_GRACE_MS))).on('close', finish);
  });
}
