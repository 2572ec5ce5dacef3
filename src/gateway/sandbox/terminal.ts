// How a sandbox gets the terminal, without being able to type into the user's shell.
import { spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { endianness } from 'node:os';
import { isatty } from 'node:tty';
import { ifPossible, realPath } from '../../core/files.js';

export const ENV = '/usr/bin/env';

// From linux/filter.h, linux/seccomp.h and asm-generic/ioctls.h.
const [LOAD, JUMP_IF_EQUAL, RETURN] = [0x20, 0x15, 0x06];
const [ALLOW, FAIL_WITH_EPERM] = [0x7f_ff_00_00, 0x05_00_01];
const [NUMBER_OFFSET, SECOND_ARGUMENT_OFFSET] = [0, 24];
const [TIOCSTI, TIOCLINUX] = [0x54_12, 0x54_1c];
/** The number of ioctl on x86-64, on x32, on arm64 and RISC-V, and on the rest. No other call takes such an argument. */
const IOCTL_NUMBERS = [16, 0x40_00_02_02, 29, 54];

/**
 * Whether the command can stay in the terminal's session, and so keep job control. bubblewrap must then ignore the
 * keyboard's signals while the command does not, which takes the env of coreutils 8.31 or later.
 */
export function canShareSession(): boolean {
  const hasTerminal = endianness() === 'LE' && ifPossible(() => closeSync(openSync('/dev/tty', 'r')) ?? true);
  return Boolean(hasTerminal) && spawnSync(ENV, ['--default-signal=INT'], { env: {}, stdio: 'ignore' }).status === 0;
}

/** A seccomp program that refuses the two requests that put input into a terminal. */
export function formatTypingFilter(): Buffer {
  const count = IOCTL_NUMBERS.length;
  // Each is a code, how many to skip if equal and if not, and a value.
  const instructions = [
    [LOAD, 0, 0, SECOND_ARGUMENT_OFFSET],
    [JUMP_IF_EQUAL, 1, 0, TIOCSTI],
    [JUMP_IF_EQUAL, 0, count + 1, TIOCLINUX],
    [LOAD, 0, 0, NUMBER_OFFSET],
    ...IOCTL_NUMBERS.map((number, index) => [JUMP_IF_EQUAL, count - index, 0, number] as const),
    [RETURN, 0, 0, ALLOW],
    [RETURN, 0, 0, FAIL_WITH_EPERM],
  ] as const;
  const words = instructions.flatMap(([code, ifEqual, ifNot, value]) => [
    code | (ifEqual << 16) | (ifNot << 24),
    value,
  ]);
  return Buffer.from(Uint32Array.from(words).buffer);
}

/** A new session has no controlling terminal, and full-screen programs open /dev/tty. */
export function newSessionOptions(): string[] {
  const fd = [0, 1, 2].find(isatty);
  return ['--new-session', ...(fd === undefined ? [] : ['--dev-bind', realPath(`/proc/self/fd/${fd}`), '/dev/tty'])];
}
