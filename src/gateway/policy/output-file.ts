// Opens the file of `--audit` or `--learn`, which may also be one of this process's own streams.
import { closeSync, constants, fstatSync, openSync, readSync, type Stats, writeSync } from 'node:fs';
import { systemCode } from '../../core/error.js';
import { fileProblem } from '../../core/files.js';

export interface OutputFile {
  readonly fd: number;
  /** Whether it is an ordinary file that the command's own output does not go to. Only such a file is read or replaced. */
  readonly isPlain: boolean;
  close(): void;
}

const { O_RDONLY, O_WRONLY, O_CREAT, O_NOFOLLOW } = constants;
const STANDARD_STREAMS: Readonly<Record<string, number>> = { '/dev/stdout': 1, '/dev/stderr': 2 };
const FULL_PIPE_WAIT_MS = 5;

/** The open descriptor that a path names, as /dev/stderr and a shell's >(...) do. */
export function descriptorOf(file: string): number | undefined {
  const number = /^\/(?:dev|proc\/self)\/fd\/(\d{1,9})$/.exec(file)?.[1];
  return number ? Number(number) : STANDARD_STREAMS[file];
}

function isSameFile(first: Stats, second: Stats): boolean {
  return first.dev === second.dev && first.ino === second.ino;
}

/**
 * A stream is written through the descriptor that the command shares. Opened again, a file would get a position of its
 * own, so that each writer overwrote the other, and a socket cannot be opened at all. `examine` gets the size of a plain
 * file, and throws to refuse its content.
 */
export function openOutputFile(file: string, examine: (size: number) => void, flags = 0): OutputFile {
  const borrow = (fd: number): OutputFile => {
    // Even an empty write reports a descriptor that is closed, or open only for reading.
    writeSync(fd, '');
    return { fd, isPlain: false, close: () => {} };
  };
  const named = descriptorOf(file);
  if (named !== undefined) return borrow(named);
  // A limited program may have left a symbolic link at the path.
  const fd = openSync(file, O_WRONLY | O_CREAT | O_NOFOLLOW | flags, 0o600);
  const stats = fstatSync(fd);
  const shared = Object.values(STANDARD_STREAMS).find((each) => stats.isFile() && isSameFile(stats, fstatSync(each)));
  if (shared !== undefined) {
    closeSync(fd);
    return borrow(shared);
  }
  try {
    if (stats.isFile()) examine(stats.size);
  } catch (error) {
    closeSync(fd);
    throw error;
  }
  return { fd, isPlain: stats.isFile(), close: () => closeSync(fd) };
}

/** Returns how many bytes it wrote. Another process may have made a shared pipe non-blocking, so it waits for room. */
export function writeSome(fd: number, bytes: Buffer): number {
  for (;;) {
    try {
      return writeSync(fd, bytes);
    } catch (error) {
      if (systemCode(error) !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, FULL_PIPE_WAIT_MS);
    }
  }
}

export function readPart(file: string, start: number, length: number): Buffer {
  const fd = openSync(file, O_RDONLY | O_NOFOLLOW);
  try {
    const bytes = Buffer.alloc(length);
    return bytes.subarray(0, readSync(fd, bytes, 0, length, start));
  } finally {
    closeSync(fd);
  }
}

export function describeOutputProblem(cause: unknown): string {
  const code = systemCode(cause);
  if (code === 'EBADF') return 'that descriptor is not open for writing';
  return code === 'ELOOP' ? 'it is a symbolic link' : fileProblem(cause);
}
