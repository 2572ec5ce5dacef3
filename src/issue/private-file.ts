import { access, constants, mkdir, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { KubecredError, systemCode } from '../core/error.js';
import { MIB, readLimited, unwritable, writeAtomic } from '../core/files.js';

async function checkCreatable(directory: string): Promise<void> {
  await access(directory, constants.W_OK).catch((error: unknown) => {
    if (systemCode(error) !== 'ENOENT' || dirname(directory) === directory) throw error;
    return checkCreatable(dirname(directory));
  });
}

/**
 * What a write would replace: no bytes for a file that is absent. It fails where the write would, so that nothing
 * is issued that could not be saved.
 */
export async function loadReplaced(file: string): Promise<Buffer> {
  try {
    const stats = await stat(file).catch((error: unknown) => {
      if (systemCode(error) !== 'ENOENT') throw error;
    });
    // An atomic write would put a file in the place of a device or a pipe.
    if (stats && !stats.isFile()) {
      const kind = stats.isDirectory() ? 'a directory' : 'a device or a pipe';
      throw new KubecredError('file-unwritable', `cannot write ${file}: it is ${kind}`, {
        fix: 'Name an ordinary file. Without --out, a kubeconfig goes to standard output.',
      });
    }
    await checkCreatable(dirname(file));
    return stats ? await readLimited(file, 64 * MIB) : Buffer.alloc(0);
  } catch (error) {
    throw error instanceof KubecredError ? error : unwritable(file, error);
  }
}

export function isBlank(bytes: Buffer): boolean {
  return bytes.length < 64 && bytes.toString().trim() === '';
}

export function fileExistsError(file: string, reason: string, fix: string): KubecredError {
  return new KubecredError('file-exists', `${file} exists, and ${reason}`, { fix });
}

/** Refuses to go on if the file holds something that `isOurs` does not know from an earlier run. */
export async function checkReplaceable(
  file: string,
  force: boolean | undefined,
  isOurs: (text: string) => boolean,
): Promise<void> {
  const bytes = await loadReplaced(file);
  if (force || isBlank(bytes) || isOurs(bytes.toString())) return;
  throw fileExistsError(file, 'this command did not write it', 'Choose another path, or replace it with --force.');
}

export async function ensureDirectoryOf(file: string): Promise<void> {
  await mkdir(dirname(file), { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw unwritable(file, error);
  });
}

/** A file that says the same already is left alone, since some programs restart when theirs changes. */
export async function writePrivate(file: string, content: string | Buffer): Promise<void> {
  const same = (await loadReplaced(file)).equals(Buffer.from(content));
  if (same && ((await stat(file)).mode & 0o777) === 0o600) return;
  await ensureDirectoryOf(file);
  await writeAtomic(file, content, 0o600);
}
