import { constants, createReadStream, readFileSync, statSync } from 'node:fs';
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
  EFBIG: 'it is over the size limit',
};

/** Why a file operation failed, in a few plain words. */
export function fileProblem(error: unknown): string {
  const code = systemCode(error) ?? 'unknown error';
  return REASONS[code] ?? code;
}

// A second read of a pipe would find it empty, or wait for ever, so what the first one gave is kept.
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

/**
 * Replaces a file in one step, so a crash leaves the old one or the new one. A symbolic link is followed.
 * Without `mode`, an existing file keeps its mode and owner.
 */
export async function writeAtomic(file: string, content: string | Buffer, mode?: number): Promise<void> {
  const { default: write } = await import('write-file-atomic');
  const { chmod, stat, writeFile } = process.getBuiltinModule('node:fs/promises');
  // The library takes a short write for a whole one, so on a full disk it would put half a file in place.
  // It awaits this hook, although its types do not say so.
  const fill: (temporary: string) => unknown = async (temporary) => {
    await chmod(temporary, (await stat(temporary)).mode | constants.S_IWUSR);
    await writeFile(temporary, content);
  };
  await write(file, '', { mode, tmpfileCreated: fill }).catch((error: unknown) => {
    throw unwritable(file, error);
  });
}

export function unwritable(file: string, cause: unknown): KubecredError {
  return new KubecredError('file-unwritable', `cannot write ${file}: ${fileProblem(cause)}`, {
    fix: `Check that you may write to ${printable(file)} and to its directory.`,
    details: { file },
    cause,
  });
}
