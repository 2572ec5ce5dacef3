import { constants, fstatSync } from 'node:fs';
import { KubecredError } from '../../core/error.js';
import { describeOutputProblem, type OutputFile, openOutputFile, readPart, writeSome } from './output-file.js';

export interface AuditFile {
  /** Throws unless every earlier line is written, and the file still accepts writes. */
  check(): void;
  /** A line that cannot be written is kept, and `check` tries it again. */
  append(line: string): void;
  close(): void;
}

// The start of a line that kubecred or an API server wrote.
const AUDIT_LINE = /^\s*\{.*"apiVersion": ?"audit\.k8s\.io\//;
const START_BYTES = 4096;

function unwritableError(file: string, problem: string, cause?: unknown): KubecredError {
  return new KubecredError('audit-unwritable', `the audit file cannot be written: ${problem}`, {
    origin: { file },
    fix: 'No request is forwarded without its audit line. Free some disk space, or start again with an --audit file that you can write.',
    details: { file },
    cause,
  });
}

/** Refuses a file with other content. Returns what must precede the next line, which is a line break after a crash. */
function examine(file: string, size: number): string {
  if (size === 0) return '';
  const start = readPart(file, 0, START_BYTES).toString();
  if (AUDIT_LINE.test(start) || start.trim() === '') {
    return readPart(file, size - 1, 1).toString() === '\n' ? '' : '\n';
  }
  throw new KubecredError('audit-unwritable', 'the audit file holds something other than audit events', {
    origin: { file },
    fix: 'It was not changed. Name a new file, or one that --audit has written.',
    details: { file },
  });
}

/** The file is opened once, so replacing it or its folder cannot redirect the lines. Writes are synchronous. */
export function createAuditFile(file: string): AuditFile {
  let output: OutputFile | undefined;
  let pending = Buffer.alloc(0);

  const continueFile = (size: number): void => {
    pending = Buffer.concat([Buffer.from(examine(file, size)), pending]);
  };
  const flush = (): OutputFile => {
    try {
      output ??= openOutputFile(file, continueFile, constants.O_APPEND);
      // Even an empty write reports a closed or failed device.
      do pending = pending.subarray(writeSome(output.fd, pending));
      while (pending.length > 0);
      return output;
    } catch (cause) {
      throw cause instanceof KubecredError ? cause : unwritableError(file, describeOutputProblem(cause), cause);
    }
  };
  return {
    check() {
      // An empty write to an ordinary file shows nothing.
      const { fd, isPlain } = output?.isPlain && pending.length === 0 ? output : flush();
      if (isPlain && fstatSync(fd).nlink === 0) throw unwritableError(file, 'it was deleted');
    },
    append(line) {
      pending = Buffer.concat([pending, Buffer.from(`${line}\n`)]);
      flush();
    },
    close() {
      output?.close();
      output = undefined;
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
