import { type ChildProcess, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { KubecredError, systemCode } from '../core/error.js';
import { createHost } from '../core/host.js';
import { quote } from '../core/text.js';
import { planCommand } from '../credentials/exec/launch.js';
import { findCommand } from '../credentials/exec/find-command.js';
import { interpretersOf } from '../gateway/sandbox/scripts.js';

export type Ending = { readonly code: number } | { readonly signal: NodeJS.Signals };

export const FROM_KEYBOARD: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];
export const FORWARDED: readonly NodeJS.Signals[] = [...FROM_KEYBOARD, 'SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'];
// Any other would dump this process's memory, or mean something to Node.
const RERAISED: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL'];
const LAST_OUTPUT_MS = 500;

/** Whether Ctrl-C reaches the command by itself. Many programs take a second one as an order to skip their clean-up. */
export function isInForeground(): boolean {
  if (![0, 1, 2].some(isatty)) return false;
  try {
    const [, , group, , , foregroundGroup] = readFileSync('/proc/self/stat', 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return group === foregroundGroup;
  } catch {
    return true;
  }
}

function notFoundError(command: string): KubecredError {
  return new KubecredError('command-not-found', `the command ${quote(command.replace(/ .*/s, ' ...'))} was not found`, {
    fix: "Check its name and PATH. No shell is involved: for an alias or a pipeline, use sh -c '...'.",
  });
}

/** For a command that another program will start, whose own errors have no code. */
export function checkCommand(command: string): void {
  const host = createHost();
  const found = findCommand(command, host);
  if (!found) throw notFoundError(command);
  if (found.state === 'not-runnable') throw startError(command, { code: 'EACCES' });
  const [interpreter] = interpretersOf(found.file);
  if (interpreter && !findCommand(interpreter, host)) throw startError(command, { code: 'ENOENT' });
}

function startError(command: string, error: unknown): KubecredError {
  if (systemCode(error) === 'ENOENT' && !findCommand(command, createHost())) return notFoundError(command);
  return new KubecredError('command-not-executable', `${quote(command)} cannot be started (${systemCode(error)})`, {
    fix: 'Check that it is an executable file for this system, and that any interpreter on its #! line exists.',
  });
}

/**
 * Runs a command on this process's terminal, and forwards signals. They are still caught after it has ended, so that
 * none interrupts the clean-up: finish with {@link endAs}. With `onOutput`, its output goes there instead.
 */
export async function runChild(
  [command = '', ...args]: readonly string[],
  env: NodeJS.ProcessEnv,
  onOutput?: (chunk: Buffer) => void,
): Promise<Ending> {
  const { file, args: words, ...launch } = await planCommand(command, args, createHost());
  let child: ChildProcess | undefined;
  for (const signal of FORWARDED.filter((name) => name in constants.signals)) {
    process.on(signal, () => (FROM_KEYBOARD.includes(signal) && isInForeground()) || child?.kill(signal));
  }
  return new Promise<Ending>((resolve, reject) => {
    child = spawn(file, words, { ...launch, env, stdio: onOutput ? ['inherit', 'pipe', 'pipe'] : 'inherit' });
    const pipes = [child.stdout, child.stderr].flatMap((pipe) => (onOutput && pipe?.on('data', onOutput)) ?? []);
    child.on('error', (error) => child?.pid === undefined && reject(error));
    // A daemon that it started may hold the pipes open.
    child.on('exit', () => setTimeout(() => pipes.forEach((pipe) => pipe.destroy()), LAST_OUTPUT_MS).unref());
    child.on('close', (code, signal) => resolve(signal ? { signal } : { code: code ?? 1 }));
  }).catch((error: unknown) => Promise.reject(startError(command, error)));
}

/** Ends this process as the command ended, as far as a shell can tell. */
export function endAs(ending: Ending): void {
  process.exitCode = 'code' in ending ? ending.code : 128 + constants.signals[ending.signal];
  if ('code' in ending || !RERAISED.includes(ending.signal)) return;
  process.removeAllListeners(ending.signal).kill(process.pid, ending.signal);
}
