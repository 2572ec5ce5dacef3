import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Scratch } from './scratch.js';
import { until } from './until.js';

/** Command-line flags by name, without the dashes. `undefined` takes a default flag away. */
export type Flags = Readonly<Record<string, string | undefined>>;

export interface Daemon {
  readonly pid: number;
  /** Aborted once the program has exited. */
  readonly exited: AbortSignal;
  log(): string;
  /** Polls a condition, and gives up at once if the program exits. */
  until(what: string, condition: () => unknown): Promise<void>;
  signal(signal: NodeJS.Signals): void;
  stop(): Promise<void>;
}

export function toArguments(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]));
}

/**
 * Has a shell script run when this process ends, however it ends: the script waits on a pipe that only the kernel
 * closes. Returns a function that calls it off.
 */
export function afterExit(script: string, ...args: string[]): () => void {
  const watchdog = spawn('/bin/sh', ['-c', `read _; ${script}`, 'kubecred-lab-watchdog', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watchdog.unref();
  (watchdog.stdin as Socket).unref();
  return () => void watchdog.kill('SIGKILL');
}

/**
 * Starts a server that logs to `NAME.log` and cannot outlive this process. A `launcher` is a command that runs the
 * program as its only child, as nsenter and unshare do.
 */
export function startDaemon(
  scratch: Scratch,
  name: string,
  command: readonly string[],
  launcher: readonly string[] = [],
): Daemon {
  const [program = '', ...args] = [...launcher, ...command];
  const logFile = scratch.path(`${name}.log`);
  const output = openSync(logFile, 'w');
  const child = spawn(program, args, {
    cwd: scratch.dir,
    env: scratch.env,
    detached: true,
    stdio: ['ignore', output, output],
  });
  closeSync(output);
  child.on('error', () => {});
  const { pid } = child;
  if (pid === undefined) throw new Error(`Cannot run ${program}`);

  const callOff = afterExit('kill -s KILL -- "-$1"', String(pid));
  const log = (): string => readFileSync(logFile, 'utf8');
  const tail = (): string => log().slice(-2000);
  const exit = new AbortController();
  const closed = new Promise<void>((resolve) => {
    child.on('exit', () => {
      callOff();
      exit.abort(new Error(`${name} exited`));
      resolve();
    });
  });
  // Signalling the launcher would orphan the program, and nobody might reap it.
  const programPid = (): number =>
    (launcher.length > 0 && Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8'), 10)) || pid;
  const signal = (name: NodeJS.Signals): void => {
    if (exit.signal.aborted) return;
    const target = programPid();
    try {
      process.kill(target === pid && name === 'SIGKILL' ? -pid : target, name);
    } catch {
      // It has just ended by itself.
    }
  };

  return {
    get pid() {
      return programPid();
    },
    exited: exit.signal,
    log,
    async until(what, condition) {
      await until(condition, { what, timeoutMs: 150_000, signal: exit.signal }).catch((cause: Error) => {
        throw new Error(`${cause.message}. The end of ${name}'s log:\n${tail()}`, { cause });
      });
    },
    signal,
    async stop() {
      signal('SIGKILL');
      // nsenter stops itself when its child is stopped.
      child.kill('SIGCONT');
      await closed;
    },
  };
}
