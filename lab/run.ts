import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { until } from './until.js';

export type Env = Readonly<Record<string, string | undefined>>;

export interface RunOptions {
  readonly env?: Env;
  readonly cwd?: string;
  /** Written to stdin, which is then closed. */
  readonly input?: string | Uint8Array;
  /** The program is killed after this long. Two minutes by default; 0 is no limit. */
  readonly timeoutMs?: number;
}

export interface RunResult {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Running {
  readonly child: ChildProcessWithoutNullStreams;
  readonly result: Promise<RunResult>;
  /** What it has printed so far. */
  output(): { stdout: string; stderr: string };
  /** Waits until stdout or stderr matches. */
  waitFor(pattern: RegExp): Promise<RegExpExecArray>;
  stop(signal?: NodeJS.Signals): Promise<RunResult>;
}

/** Each hears how every program ended. */
export const resultListeners = new Set<(result: RunResult) => void>();

/** Starts a program that the caller talks to while it runs. Its stdin stays open unless `input` is given. */
export function start(command: string, args: readonly string[], options: RunOptions = {}): Running {
  const { env, cwd, input, timeoutMs = 120_000 } = options;
  const child = spawn(command, args, { env, cwd });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  // A program may exit without reading its input.
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);

  const abandon = (): void => {
    child.kill('SIGKILL');
    // Its own children may still hold the pipes open.
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const timer = timeoutMs > 0 ? setTimeout(abandon, timeoutMs) : undefined;
  const result = new Promise<RunResult>((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      const ended = { code, signal, ...output };
      for (const listener of resultListeners) listener(ended);
      resolve(ended);
    });
  }).finally(() => clearTimeout(timer));

  return {
    child,
    result,
    output: () => ({ ...output }),
    waitFor: (pattern) =>
      until(() => pattern.exec(output.stdout) ?? pattern.exec(output.stderr)).catch(() => {
        throw new Error(`${command} never printed ${pattern}:\n${output.stdout}${output.stderr}`);
      }),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return result;
    },
  };
}

/** Runs a program to its end. A non-zero exit is a result, not an error. */
export function run(command: string, args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  return start(command, args, { ...options, input: options.input ?? '' }).result;
}

/** The stdout of a run that has to succeed. */
export async function stdoutOf(pending: Promise<RunResult>): Promise<string> {
  const { code, signal, stdout, stderr } = await pending;
  if (code !== 0) throw new Error(`Command ended with ${signal ?? code}: ${stderr || stdout}`);
  return stdout;
}
