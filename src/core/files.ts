import { closeSync, createReadStream, openSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { KubecredError, systemCode } from './error.js';
import { readUpTo } from './streams.js';
import { printable } from './text.js';

export const MIB = 1024 * 1024;

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'no such file',
  ENOTDIR: 'a part of its path is not a directory',
  EACCES: 'permission denied',
  EPERM: 'permission denied',
  EISDIR: 'it is a directory',
  ELOOP: 'its symbolic links form a loop',
  ENAMETOOLONG: 'the name is too long',
  EROFS: 'the file system is read-only',
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is used up',
  EFBIG: 'it is over the size limit',
};

/** Why a file operation failed, in a few plain words. */
export function fileProblem(error: unknown): string {
  const code = systemCode(error) ?? 'unknown error';
  return REASONS[code] ?? code;
}

// A second read of a pipe would find it empty, or never end, so what the first one gave is kept.
const pipes = new Map<string, ReturnType<typeof readUpTo>>();

/**
 * Reads a file, a pipe or a device, and fails with the code `EFBIG` as soon as it passes `limit` bytes.
 * An ordinary file is read synchronously: they are small or about to be parsed, and the thread pool costs more.
 */
export async function readLimited(file: string, limit: number): Promise<Buffer> {
  const tooLarge = (): Error => Object.assign(new Error('over the size limit'), { code: 'EFBIG' });
  const stats = statSync(file);
  if (stats.size > limit) throw tooLarge();
  if (stats.isFile()) return readFileSync(file);
  const identity = `${file} ${stats.ino} ${stats.birthtimeMs}`;
  try {
    const reading = pipes.get(identity) ?? drain(file, limit);
    pipes.set(identity, reading);
    const { bytes, complete } = await reading;
    if (!complete || bytes.length > limit) throw tooLarge();
    return bytes;
  } catch (error) {
    pipes.delete(identity);
    throw error;
  }
}

function drain(file: string, limit: number): ReturnType<typeof readUpTo> {
  const stream = createReadStream(file, { highWaterMark: MIB });
  return readUpTo(stream, limit).finally(() => stream.destroy());
}

export function unwritable(file: string, cause: unknown): KubecredError {
  const isFull = ['ENOSPC', 'EDQUOT'].includes(systemCode(cause) ?? '');
  return new KubecredError('file-unwritable', `cannot write ${file}: ${fileProblem(cause)}`, {
    fix: isFull
      ? 'Free some space on that disk, and try again.'
      : `Check that you are allowed to write to ${printable(file)} and to its directory.`,
    details: { file },
    cause,
  });
}

/** Runs a step of writing `file`, and reports a failure of the operating system as `file-unwritable`. */
export function writing<T>(file: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw error instanceof KubecredError ? error : unwritable(file, error);
  }
}

/** For a step whose failure is no reason to stop, such as cleaning up. */
export function ifPossible<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}

export function isFile(file: string): boolean {
  return ifPossible(() => statSync(file).isFile()) ?? false;
}

/** Returns nothing if the step fails because a file does not exist. */
export function unlessAbsent<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export function usingFile<T>(file: string, flags: string | number, work: (fd: number) => T): T {
  const fd = openSync(file, flags);
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

/** With links resolved as far as the path exists. */
export function realPath(path: string): string {
  if (path === dirname(path)) return path;
  return ifPossible(() => realpathSync.native(path)) ?? join(realPath(dirname(path)), basename(path));
}
