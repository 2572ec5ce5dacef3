import { closeSync, constants, fstatSync, openSync, writeSync } from 'node:fs';
import { KubecredError, systemCode } from '../../core/error.js';
import { fileProblem } from '../../core/files.js';

export interface AuditFile {
  /** Throws unless every earlier line is written, and the file still accepts writes. */
  check(): void;
  /** A line that cannot be written is kept, and `check` tries it again. */
  append(line: string): void;
  close(): void;
}

const { O_WRONLY, O_CREAT, O_APPEND, O_NOFOLLOW } = constants;

/** Whether the path names an open descriptor, as /dev/stderr and a shell's >(...) do. */
export function isStream(file: string): boolean {
  return /^\/(?:dev\/(?:stdout|stderr|fd\/\d+)|proc\/self\/fd\/\d+)$/.test(file);
}

/** A limited program may have left a symbolic link at the path, so none is followed. */
export function openOutput(file: string, flags = 0): number {
  return openSync(file, O_WRONLY | O_CREAT | flags | (isStream(file) ? 0 : O_NOFOLLOW), 0o600);
}

export function outputProblem(cause: unknown): string {
  return systemCode(cause) === 'ELOOP' ? 'it is a symbolic link' : fileProblem(cause);
}

function unwritableError(file: string, problem: string, cause?: unknown): KubecredError {
  return new KubecredError('audit-unwritable', `the audit file cannot be written: ${problem}`, {
    origin: { file },
    fix: 'No request is forwarded without its audit line. Free some disk space, or start again with an --audit file that you can write.',
    details: { file },
    cause,
  });
}

/** The file is opened once, so replacing it or its folder cannot redirect the lines. Writes are synchronous. */
export function createAuditFile(file: string): AuditFile {
  let fd: number | undefined;
  let isFile = false;
  let pending = Buffer.alloc(0);

  const flush = (): number => {
    try {
      fd ??= openOutput(file, O_APPEND);
      // Even an empty write reports a closed or failed device.
      do pending = pending.subarray(writeSync(fd, pending));
      while (pending.length > 0);
      return fd;
    } catch (cause) {
      throw unwritableError(file, outputProblem(cause), cause);
    }
  };
  return {
    check() {
      // An empty write to an ordinary file shows nothing.
      const stats = fstatSync(isFile && fd !== undefined && pending.length === 0 ? fd : flush());
      isFile = stats.isFile();
      if (isFile && stats.nlink === 0) throw unwritableError(file, 'it was deleted');
    },
    append(line) {
      pending = Buffer.concat([pending, Buffer.from(`${line}\n`)]);
      flush();
    },
    close() {
      if (fd !== undefined) closeSync(fd);
      fd = undefined;
    },
  };
}

/** Creates the file if it is absent, so that a bad path is reported before the command starts. */
export function checkAuditFile(file: string): void {
  const audit = createAuditFile(file);
  try {
    audit.check();
  } finally {
    audit.close();
  }
}
