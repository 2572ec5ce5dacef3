import { type ChildProcess, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import { ifPossible, MIB, usingFile } from '../../core/files.js';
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
  /** Lets this process exit while the program runs, which then ends it. */
  readonly unref?: boolean;
  readonly onStderr?: (chunk: Uint8Array) => void;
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

export const DEFAULT_TIMEOUT_MS = 3 * 60_000;
const MAX_OUTPUT_BYTES = MIB;
const STDERR_TAIL_BYTES = 16 * 1024;
// A browser or daemon that the plugin started may hold its pipes indefinitely.
const PIPE_GRACE_MS = 200;

function hasTerminal(): boolean {
  return ifPossible(() => usingFile('/dev/tty', 'r', () => true)) ?? false;
}

/** It may have ended by itself. */
function kill(id: number): void {
  ifPossible(() => process.kill(id, 'SIGKILL'));
}

async function killTree({ pid }: ChildProcess, leadsGroup: boolean): Promise<void> {
  if (pid === undefined) return;
  const descendants = await import('pidtree').then(({ default: pidtree }) => pidtree(pid)).catch(() => []);
  for (const id of [leadsGroup ? -pid : pid, ...descendants]) kill(id);
}

// One listener serves them all: with one each, Node would print a warning at the eleventh.
const endAtExit = new Set<number>();
const killAll = (): void => endAtExit.forEach(kill);

function unrefChild(child: ChildProcess, leadsGroup: boolean): void {
  if (child.pid === undefined) return;
  const id = leadsGroup ? -child.pid : child.pid;
  for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) handle.unref();
  if (endAtExit.add(id).size === 1) process.on('exit', killAll);
  child.on('exit', () => endAtExit.delete(id) && endAtExit.size === 0 && process.off('exit', killAll));
}

/** Runs a plugin to its end. It rejects only if the program cannot be started. */
export function runProcess({ file, args, ...launch }: Launch, options: ProcessOptions): Promise<ProcessResult> {
  const { host, env, interactive, background, unref, timeout, signal } = options;
  // A group of its own makes all its children easy to end, but would cut it off from a terminal's prompts and Ctrl-C.
  const detached = process.platform !== 'win32' && !interactive && (background || !hasTerminal());
  // A program may outlive the directory that it started in.
  const cwd = existsSync(host.cwd) ? host.cwd : undefined;
  return new Promise((resolve, reject) => {
    const stdin = interactive ? 'inherit' : 'ignore';
    const child = spawn(file, args, {
      ...launch,
      env,
      cwd,
      detached,
      windowsHide: !interactive,
      stdio: [stdin, 'pipe', 'pipe'],
    });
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
    if (unref) {
      timer?.unref();
      unrefChild(child, detached);
    }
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
      options.onStderr?.(chunk);
    });
    // One more turn of the event loop reads what is already in the pipes, however late the timer fires.
    child.on('exit', () => (grace = setTimeout(() => setImmediate(finish), PIPE_GRACE_MS))).on('close', finish);
  });
}
