import { type ChildProcess, type IOType, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { constants } from 'node:os';
import type { Duplex } from 'node:stream';
import { ifPossible } from '../core/files.js';
import type { SandboxedCommand } from '../gateway/sandbox/plan.js';
import { canShareSession, ENV, formatTypingFilter, newSessionOptions } from '../gateway/sandbox/terminal.js';
import { checkCommand, type Ending, FORWARDED, FROM_KEYBOARD, isInForeground } from './child.js';

type Stdio = (IOType | 'ipc' | number)[];

const STATUS_FD = 3;
/** It carries the seccomp program, or the network's ports. No sandbox has both. */
const EXTRA_FD = 4;
const O_CLOEXEC = 0o2_000_000;

/** Node keeps a child from inheriting only the first descriptors, and a script's lock is often number 200. */
function inheritedDescriptors(): { fd: number; target: string }[] {
  return readdirSync('/proc/self/fd').flatMap((name) => {
    const flags = ifPossible(() => /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${name}`, 'latin1'))?.[1]);
    if (!flags || Number.parseInt(flags, 8) & O_CLOEXEC || Number(name) <= EXTRA_FD) return [];
    return { fd: Number(name), target: readlinkSync(`/proc/self/fd/${name}`).replace(/ \(deleted\)$/, '') };
  });
}

/** bubblewrap forwards no signal, and the command is killed when it gets one. So none must reach it. */
function commandLine({ file, options, command, network }: SandboxedCommand, sharesSession: boolean): string[] {
  const start = [file, '--json-status-fd', `${STATUS_FD}`];
  if (!sharesSession) {
    return [...start, ...options, ...newSessionOptions(), '--', ...(network?.wrap(command, EXTRA_FD) ?? command)];
  }
  const signals = FORWARDED.map((signal) => signal.slice(3)).join();
  // env would take such a command for a variable.
  const words = command[0]?.includes('=') ? ['/bin/sh', '-c', 'exec "$0" "$@"', ...command] : command;
  const inside = [ENV, `--default-signal=${signals}`, '--', ...words];
  return [ENV, `--ignore-signal=${signals}`, ...start, '--seccomp', `${EXTRA_FD}`, ...options, '--', ...inside];
}

function start(sandboxed: SandboxedCommand, sharesSession: boolean): ChildProcess {
  const { env, network, mayInherit } = sandboxed;
  const stdio: Stdio = ['inherit', 'inherit', 'inherit', 'pipe', network ? 'ipc' : sharesSession ? 'pipe' : 'ignore'];
  const nothing = openSync('/dev/null', 'r');
  // It is covered in the child, and not closed here, where it may hold a lock.
  for (const { fd, target } of inheritedDescriptors()) if (!mayInherit(target)) stdio[fd] = nothing;
  const [file = '', ...args] = commandLine(sandboxed, sharesSession);
  const child = spawn(file, args, {
    env,
    detached: !sharesSession,
    stdio: Array.from(stdio, (each) => each ?? 'ignore'),
  });
  closeSync(nothing);
  if (sharesSession) (child.stdio[EXTRA_FD] as Duplex).on('error', () => {}).end(formatTypingFilter());
  network?.serve(child);
  return child;
}

/** Runs a command in its sandbox, and forwards signals, as `runChild` does without one. */
export async function runSandboxed(sandboxed: SandboxedCommand): Promise<Ending> {
  const { kind, command, network, exposed } = sandboxed;
  checkCommand(command[0] ?? '');
  const sharesSession = kind === 'hide' && canShareSession();
  const child = start(sandboxed, sharesSession);
  let status = '';
  child.stdio[STATUS_FD]?.on('data', (chunk: Buffer) => (status += chunk.toString()));
  const received = new Set<NodeJS.Signals>();
  let cancelledBy: NodeJS.Signals | undefined;

  const forward = (signal: NodeJS.Signals): void => {
    received.add(signal);
    const fromTerminal = signal === 'SIGWINCH' || (FROM_KEYBOARD.includes(signal) && isInForeground());
    // The sandbox's first process, whose first child is the command.
    const leader = Number(/"child-pid": *(\d+)/.exec(status)?.[1]);
    const children = ifPossible(() => readFileSync(`/proc/${leader}/task/${leader}/children`, 'latin1'));
    if (!leader || children === '' || network?.isReady() === false) {
      if (signal !== 'SIGWINCH' && child.kill('SIGKILL')) cancelledBy = signal;
    } else if (!(fromTerminal && sharesSession)) {
      const toGroup = fromTerminal || kind === 'isolate' || !children;
      ifPossible(() => process.kill(toGroup ? -leader : Number.parseInt(children, 10), signal));
    }
  };
  for (const signal of [...FORWARDED, 'SIGWINCH'] as const) process.on(signal, () => forward(signal));
  // Ctrl-Z would stop only this process, and leave the command reading the terminal beside the shell.
  if (!sharesSession) process.on('SIGTSTP', () => {});
  exposed.addEventListener('abort', () => child.kill('SIGKILL'));

  const [code, killedBy] = await once(child, 'close').catch(() => Promise.reject(sandboxed.explainPluginFailure()));
  exposed.throwIfAborted();
  if (killedBy) return { signal: cancelledBy ?? killedBy };
  // It reports an exit code only for a command that has run.
  if (!status.includes('"exit-code"') || network?.isReady() === false) throw sandboxed.explainPluginFailure();
  // bubblewrap turns a signal into an exit code, and a shell's loop ends only for the signal itself.
  const signal = [...received].find((name) => code === 128 + constants.signals[name]);
  return signal ? { signal } : { code };
}
