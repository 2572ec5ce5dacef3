import { readSync } from 'node:fs';
import { basename } from 'node:path';
import { ifPossible, isFile, usingFile } from '../../core/files.js';

// What Linux reads of a #! line: BINPRM_BUF_SIZE.
const LINE_BYTES = 256;

/** The program on the file's #! line and, if that is env, the one that it starts. Nothing for any other file. */
export function interpretersOf(file: string): string[] {
  const start = Buffer.alloc(LINE_BYTES);
  if (isFile(file)) ifPossible(() => usingFile(file, 'r', (fd) => readSync(fd, start)));
  const [program, ...words] = /^#![ \t]*([^\n\0]+)/.exec(start.toString())?.[1]?.split(/[ \t]+/) ?? [];
  if (!program) return [];
  const started = basename(program) === 'env' && words.find((word) => !/^-|=/.test(word));
  return started ? [program, started] : [program];
}
