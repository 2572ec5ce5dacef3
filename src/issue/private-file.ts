import { accessSync, constants, mkdirSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { KubecredError } from '../core/error.js';
import { MIB, readLimited, unlessAbsent, unwritable, writing } from '../core/files.js';
import { checkWritable, reserveWrite, writeAtomic } from '../core/write.js';

// A certificate with an RSA key, as base64.
const CREDENTIAL_BYTES = 8 * 1024;

/** The part of the path that a write would create first: the file, or the topmost directory that is absent. */
function firstToCreate(path: string): string {
  const parent = dirname(path);
  return parent === path || unlessAbsent(() => statSync(parent)) ? path : firstToCreate(parent);
}

/** Fails unless the disk has room for `bytes` and a credential, so that nothing is issued that could not be saved. */
export function checkSpace(file: string, bytes = 0): void {
  reserveWrite(firstToCreate(file), bytes + CREDENTIAL_BYTES).release();
}

/** What a write would replace: no bytes for a file that is absent. It fails where the write would not be allowed. */
export async function loadReplaced(file: string): Promise<Buffer> {
  if (checkWritable(file))
    return readLimited(file, 64 * MIB).catch((error: unknown) => Promise.reject(unwritable(file, error)));
  writing(file, () => accessSync(dirname(firstToCreate(file)), constants.W_OK));
  return Buffer.alloc(0);
}

export function isBlank(bytes: Buffer): boolean {
  return bytes.length < 64 && bytes.toString().trim() === '';
}

export function fileExistsError(file: string, reason: string, fix: string): KubecredError {
  return new KubecredError('file-exists', `${file} exists, and ${reason}`, { fix });
}

/** Refuses to go on if the file holds something that `isOurs` does not know from an earlier run, or has no room. */
export async function checkReplaceable(
  file: string,
  force: boolean | undefined,
  isOurs: (text: string) => boolean,
): Promise<void> {
  const bytes = await loadReplaced(file);
  if (force || isBlank(bytes) || isOurs(bytes.toString())) return checkSpace(file);
  throw fileExistsError(file, 'this command did not write it', 'Choose another path, or replace it with --force.');
}

export function ensureDirectoryOf(file: string): void {
  writing(file, () => mkdirSync(dirname(file), { recursive: true, mode: 0o700 }));
}

/** Writes a secret to a path that the user chose. An equal file is left alone: some programs restart at a change. */
export async function writeOutput(file: string, content: string | Buffer): Promise<void> {
  const same = (await loadReplaced(file)).equals(Buffer.from(content));
  if (same && (statSync(file).mode & 0o177) === 0) return;
  ensureDirectoryOf(file);
  writeAtomic(file, content, 0o600);
}
